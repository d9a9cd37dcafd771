/* The nnkiln command. A subcommand runs in one context, and fails by unwinding to main. */
#ifndef NK_CLI_CLI_H
#define NK_CLI_CLI_H

#include "api/engines.h"
#include "cli/data.h"
#include "nnkiln/accelerator.h"
#include "program/code.h"

#include <cjson/cJSON.h>
#include <stdio.h>

#define F16_TOLERANCE 0.02

typedef struct SimulationOptions {
    bool executes, unfused;
    const char *timeline, *csv, *plot, *pareto;
    NK_LIST(const char *) changes, sweeps;
} SimulationOptions;

/* In samples. Zero takes what the model or the file has. */
typedef struct AudioOptions {
    int frame, hop, rate;
} AudioOptions;

typedef struct Arguments {
    NkContext *context;
    const char *command;
    NK_LIST(const char *) files;
    NK_LIST(nnkiln_shape_option) shapes;
    NK_LIST(nnkiln_dimension_option) dimensions;
    NK_LIST(nnkiln_pin_option) pins;
    NK_LIST(nnkiln_state_option) states;
    double tolerance, timeout;
    const char *output, *name, *target, *scheme, *signature, *section, *kernels;
    const char *device, *html, *class_names;
    NkEngine engine;
    const char *cpu; /* to emulate, or NULL */
    bool on_board;   /* it is a microcontroller */
    size_t ram_limit;
    nnkiln_quantize_options quantize;
    DataOptions data;
    AudioOptions audio;
    nnkiln_accelerator_options accelerator;
    SimulationOptions simulation;
    int threads, runs, top;
    nnkiln_weights weights;
    nnkiln_precision precision;
    bool tune, json, profile, graph, bytecode, unoptimized, io_in_arena, optimize_size, help;
    bool has_tolerance, bad_usage;
} Arguments;

/* arguments.c */
void parse_arguments(Arguments *arguments, int count, char **values);
void print_options(const char *command);
_Noreturn void fail_usage(Arguments *arguments, const char *format, ...) NK_PRINTF(2, 3);

/* session.c */
typedef struct Recording Recording;
typedef struct Session {
    nnkiln_module *module;
    nnkiln_model *model;
    nnkiln_instance *instance;
    nnkiln_tensor *inputs, *outputs;
    int input_count, output_count;
    Recording *recording; /* that one of the inputs is a frame of, or NULL */
} Session;

/* What the command line says about compiling. */
nnkiln_options options_of(const Arguments *arguments);
Session *new_session(NkContext *context);
void make_room_for_ports(NkContext *context, Session *session);
Session *open_model(NkContext *context, const char *path, const nnkiln_options *options);
/* Opens the first file, takes inputs from the others, and specialises on them if the model needs
 * that. An input that none supplies keeps NULL data. `options` is filled in to do the same again.
 */
Session *open_with_inputs(Arguments *arguments, nnkiln_options *options);
/* Gives a session the inputs of another one, by name. */
void share_inputs(Session *session, const Session *from);
void invent_missing_inputs(NkContext *context, Session *session);
void start_engine(const Arguments *arguments, Session *session);
void allocate_outputs(const Arguments *arguments, Session *session);
/* Allocates the outputs too. */
void run_once(const Arguments *arguments, Session *session);

/* audio.c */
bool is_audio(NkBytes bytes);
Recording *open_recording(const Arguments *arguments, const char *path, const nnkiln_port *port);
/* The same memory holds each frame in turn. */
nnkiln_tensor frame_of(const Recording *recording);
/* Leaves the outputs of all the frames, along a new first axis. */
void run_recording(const Arguments *arguments, Session *session);

/* classes.c */
typedef NK_LIST(const char *) Names;
Names read_class_names(NkContext *context, const char *path);
/* The first output that has a score for each name. */
int find_scores(NkContext *context, const Session *session, Names names);
void report_classes(const Arguments *arguments, const nnkiln_port *port,
                    const nnkiln_tensor *scores, Names names, cJSON *report);

/* quantize.c: on the samples of --data. The scheme lasts as long as the context. */
const nnkiln_scheme *calibrate(Arguments *arguments, int64_t *sample_count);

/* emulation.c */
/* Fills in `cpu` and `target` if the command is to run under an emulator. */
void choose_emulator(Arguments *arguments);
/* Adds what the last run took, if it was emulated. */
void report_costs(const Arguments *arguments, const Session *session, cJSON *report);

/* split.c */
void report_split(const Arguments *arguments, const NkProgram *program, const NkTarget *target,
                  cJSON *report);

/* bench.c, profile.c, limits.c */
typedef struct Bandwidth {
    double footprint, bytes_per_second;
} Bandwidth;

typedef struct Limits {
    double flops, byte_ops;
    NK_LIST(Bandwidth) reads;
} Limits;

/* Sorts the values. */
double median(double *values, int count);
double time_run(NkContext *context, const Session *session);
void report_profile(const Arguments *arguments, const Session *session, cJSON *report);
Limits measure_limits(const Arguments *arguments, double footprint);
double bandwidth_within(const Limits *limits, double footprint);

/* tensor_files.c */
typedef struct NamedTensor {
    const char *name; /* NULL or empty if the file has none */
    nnkiln_tensor value;
} NamedTensor;
typedef NK_LIST(NamedTensor) NamedTensors;

typedef struct NamedArray {
    const char *name; /* empty if the file has none */
    NkBytes npy;
} NamedArray;
typedef NK_LIST(NamedArray) NamedArrays;

/* The arrays of an .npy or .npz, unparsed. Large ones are mapped, and take no memory until read. */
NamedArrays read_arrays(NkContext *context, const char *path);
/* Gives back the memory that reading such an array has taken. */
void forget_pages(NkBytes npy);
/* .npy, .npz or ONNX's .pb, recognised by content. */
NamedTensors read_tensors(NkContext *context, const char *path);
/* npy.c */
bool is_npy(NkBytes bytes);
nnkiln_tensor parse_npy(NkContext *context, NkBytes bytes);
/* With no data. */
nnkiln_tensor npy_shape(NkContext *context, NkBytes bytes);
/* A copy of one of the equal parts, each shaped like `part`, that make up the array. */
nnkiln_tensor npy_part(NkContext *context, NkBytes bytes, nnkiln_tensor part, int64_t index);
void write_npy(NkContext *context, NkOutput *output, nnkiln_tensor tensor);
/* convert.c: floating-point values round, and any other change of value is an error. */
nnkiln_tensor convert_tensor(NkContext *context, nnkiln_tensor tensor, nnkiln_element element);
double element_at(const nnkiln_tensor *tensor, int64_t index);
int64_t element_count(const nnkiln_tensor *tensor);

/* verify.c: the largest difference, as a share of the reference's largest finite value. */
double distance(const nnkiln_tensor *actual, const nnkiln_tensor *expected);
/* run.c: returns the paths. */
const char **save_outputs(NkContext *context, const Session *session, const char *folder);

/* labels.c */
/* A copy, without any byte-order mark. */
char *text_of(NkContext *context, NkBytes bytes);
char *trim_end(char *text, const char *blanks);

/* report.c */
/* Fit for HTML and SVG. */
const char *as_markup(NkContext *context, const char *text);
/* Complete, but not yet published. */
NkOutput *write_file(NkContext *context, const char *path, const char *text);
cJSON *new_report(NkContext *context);
void add_text(NkContext *context, cJSON *object, const char *key, const char *text);
cJSON *add_entry(cJSON *array);
void add_shape(cJSON *object, const int64_t *shape, int rank);
void print_report(NkContext *context, const cJSON *report);
const char *bytes_text(NkContext *context, size_t bytes);

/* compile.c: a batch stays free in a module, unless another option needs it to have a bound. */
nnkiln_options module_options_of(const Arguments *arguments);

void command_compile(Arguments *arguments);
void command_run(Arguments *arguments);
void command_bench(Arguments *arguments);
void command_verify(Arguments *arguments);
void command_inspect(Arguments *arguments);
void command_quantize(Arguments *arguments);
void command_simulate(Arguments *arguments);
void command_runtime(Arguments *arguments);
void command_devices(Arguments *arguments);

#endif
