/* The options of every subcommand. */
#include "cli/cli.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    OUTPUT = 'o',
    HELP = 'h',
    NAME = 256,
    ENGINE,
    DEVICE,
    TUNE,
    TARGET,
    CPU,
    TIMEOUT,
    SHAPE,
    DIM,
    PIN,
    STATE,
    PRECISION,
    TOLERANCE,
    WEIGHTS,
    THREADS,
    RUNS,
    PROFILE,
    GRAPH,
    BYTECODE,
    NO_OPTIMIZE,
    JSON,
    QUANT,
    SIGNATURE,
    IO,
    RAM_LIMIT,
    OPTIMIZE,
    SECTION,
    KERNELS,
    HTML,
    CLASS_NAMES,
    TOP,
    FRAME,
    HOP,
    RATE,
    ACCELERATOR,
    SET,
    TILING,
    NO_FUSION,
    EXECUTE,
    TIMELINE,
    SWEEP,
    CSV,
    PLOT,
    PARETO,
    DATA,
    SAMPLES,
    SCALE,
    MEAN,
    STD,
    BGR,
    RESIZE,
    WEIGHT_TYPE,
    ACTIVATIONS,
    BLOCK,
    RANGES,
    PERCENTILE,
    NO_EQUALIZATION,
    NO_COMPENSATION,
    NO_BIAS_CORRECTION,
    NO_FLOAT_LAYERS,
    AGREEMENT,
    ACCURACY,
    LABELS
};

typedef struct Option {
    const char *name, *value;
    int code;
    const char *commands; /* NULL for all */
    const char *help;
} Option;

static const char compiling[] = "compile run bench inspect verify runtime simulate",
                  tiling[] = "compile simulate",
                  reading[] = "run bench verify quantize simulate inspect",
                  hearing[] = "run bench verify simulate";

static const Option options[] = {
    {"output", "PATH", OUTPUT, "compile run quantize runtime simulate",
     "the folder or file to write (-o)"},
    {"name", "NAME", NAME, "compile",
     "the prefix of the C files and symbols (default: the model's file name)"},
    {"engine", "vm|c|opencl", ENGINE, "run bench verify inspect",
     "vm (default) needs no C compiler; c builds the generated C; opencl is for GPUs"},
    {"device", "NUMBER|NAME", DEVICE, "run bench verify",
     "from 'nnkiln devices' (default: the first GPU)"},
    {"tune", NULL, TUNE, "bench",
     "first search for the OpenCL device's best tiles, and cache them"},
    {"target", "TARGET", TARGET, compiling,
     "such as native, aarch64, cortex-m4, wasm32 or opencl; a wrong name lists them all"},
    {"cpu", "CPU", CPU, "run bench verify",
     "emulate this CPU, such as cortex-a53; a wrong name lists them all"},
    {"timeout", "SECONDS", TIMEOUT, "run bench verify",
     "when an emulated run has hung (default: 20, and more for large models)"},
    {"shape", "INPUT=1x3x224x224", SHAPE, NULL, "fix an input's shape"},
    {"dim", "NAME=N|LOW..HIGH|any", DIM, NULL,
     "fix, bound or free a dimension; an unnamed one is INPUT.AXIS"},
    {"pin", "INPUT=VALUES|FILE", PIN, NULL,
     "make an input a constant: a number, a list such as 2,3, or a file"},
    {"state", "OUTPUT=INPUT", STATE, "compile run bench inspect runtime simulate",
     "keep an output inside the model, and feed it back on the next call"},
    {"signature", "NAME", SIGNATURE, NULL, "which of a TFLite model's signatures to use"},
    {"precision", "f32|bf16|f16", PRECISION, compiling,
     "halve the weights, and multiply in that type where the CPU can"},
    {"quant", "SCHEME.json", QUANT, compiling, "apply a scheme from 'nnkiln quantize'"},
    {"io", "caller|arena", IO, compiling,
     "where inputs and outputs live; the arena needs less RAM"},
    {"ram-limit", "BYTES[K|M]", RAM_LIMIT, compiling,
     "take the fastest plan that fits in this much RAM"},
    {"optimize", "speed|size", OPTIMIZE, compiling, "size favours small code and weights"},
    {"section", "NAME", SECTION, "compile", "the linker's section for the weights"},
    {"kernels", "NAME,...", KERNELS, "runtime",
     "more kernels, or the sets bytes, integers and all; a wrong name lists them"},
    {"accelerator", "NAME|FILE", ACCELERATOR, tiling,
     "a description in JSON, or a preset: edge, server, smv or sram"},
    {"set", "KEY=VALUE", SET, tiling, "change the description, as in array.rows=64"},
    {"tiling", "time|traffic|first-fit", TILING, tiling,
     "what tiles are chosen for (default: the least time)"},
    {"no-fusion", NULL, NO_FUSION, tiling, "keep elementwise layers apart"},
    {"execute", NULL, EXECUTE, "simulate",
     "run the schedule on real data, and compare with the CPU"},
    {"timeline", "FILE", TIMELINE, "simulate", "write a trace that Perfetto opens"},
    {"sweep", "KEY=A,B,...", SWEEP, "simulate", "try each value, with each of every other --sweep"},
    {"csv", "FILE", CSV, "simulate", "write the sweep's results"},
    {"plot", "FILE.svg", PLOT, "simulate", "draw the sweep's Pareto front"},
    {"pareto", "X,Y", PARETO, "simulate",
     "the front's two columns (default: total_cycles,energy_pj)"},
    {"data", "PATH", DATA, "quantize inspect",
     "a folder of images, .npy or .npz files, or one such file"},
    {"samples", "N", SAMPLES, "quantize inspect",
     "use at most this many, evenly spread (default: all)"},
    {"scale", "X|R,G,B", SCALE, reading,
     "an image's input is (pixel * scale - mean) / std (default: 1/255)"},
    {"mean", "X|R,G,B", MEAN, reading, "default: 0, or ImageNet's if none of the three is given"},
    {"std", "X|R,G,B", STD, reading, "default: 1, or ImageNet's if none of the three is given"},
    {"bgr", NULL, BGR, reading, "feed blue first; --mean and --std then follow that order"},
    {"resize", "crop|stretch", RESIZE, reading, "how an image fits the input (default: crop)"},
    {"frame", "SAMPLES", FRAME, hearing,
     "of a WAV file, for each run (default: the input's length, or all)"},
    {"hop", "SAMPLES", HOP, hearing, "that are new in each frame (default: all)"},
    {"rate", "HERTZ", RATE, hearing, "refuse a WAV file of any other rate"},
    {"labels", "FILE", CLASS_NAMES, "run", "print the top classes by these names, one to a line"},
    {"top", "N", TOP, "run", "how many classes to print (default: 5)"},
    {"weights", "int8|int4", WEIGHT_TYPE, "quantize", "the type of weights (default: int8)"},
    {"activations", "uint8|int8|int16|float32", ACTIVATIONS, "quantize",
     "default: uint8, or with int4 weights float32"},
    {"block", "N", BLOCK, "quantize", "input channels to a scale (default: all, or 32 for int4)"},
    {"ranges", "least-squares|min-max|percentile|kl", RANGES, "quantize",
     "how ranges are chosen (default: the first)"},
    {"percentile", "P", PERCENTILE, "quantize",
     "choose ranges by this percentile (default: 99.99)"},
    {"no-equalization", NULL, NO_EQUALIZATION, "quantize",
     "leave the channels' scales as they are"},
    {"no-compensation", NULL, NO_COMPENSATION, "quantize", "round each weight to nearest"},
    {"no-bias-correction", NULL, NO_BIAS_CORRECTION, "quantize", "leave the biases as they are"},
    {"no-float-layers", NULL, NO_FLOAT_LAYERS, "quantize",
     "quantise even the small layers that do much harm"},
    {"agreement", "SHARE", AGREEMENT, "quantize",
     "keep layers in float until the top class matches float's this often"},
    {"accuracy", "SHARE", ACCURACY, "quantize", "the same, until it matches the labels this often"},
    {"labels", "FILE", LABELS, "quantize", "the samples' classes (default: from subfolders)"},
    {"tolerance", "SHARE", TOLERANCE, "verify simulate",
     "the error allowed, as a share of the largest value (default: 1e-4 in f32)"},
    {"weights", "c|incbin|file", WEIGHTS, "compile",
     "how C gets its weights (default: c up to 8 MB, then incbin)"},
    {"threads", "N", THREADS, NULL, "the most threads to use (default: 1)"},
    {"runs", "N", RUNS, "bench", "how many runs to time (default: about a second's worth)"},
    {"profile", NULL, PROFILE, "bench", "time each layer, or count each function in an emulator"},
    {"graph", NULL, GRAPH, "inspect", "print the optimised graph"},
    {"bytecode", NULL, BYTECODE, "inspect", "disassemble the program"},
    {"html", "FILE", HTML, "inspect",
     "write a page with the arena, the times, any errors from --data, and the graph"},
    {"no-optimize", NULL, NO_OPTIMIZE, compiling, "skip every optional rewrite"},
    {"json", NULL, JSON, NULL, "print one JSON document"},
    {"help", NULL, HELP, NULL, "show this text"},
};

static bool applies(const Option *option, const char *command) {
    const char *found = option->commands ? strstr(option->commands, command) : NULL;
    if (!strcmp(command, "devices")) return option->code == JSON || option->code == HELP;
    return !option->commands || (found && !isalpha((unsigned char)found[strlen(command)]));
}

void print_options(const char *command) {
    enum { COLUMN = 32 };
    for (const Option *option = options; option < options + NK_COUNT(options); option++) {
        if (!applies(option, command)) continue;
        int width = printf("  --%s %s", option->name, option->value ? option->value : "");
        if (width >= COLUMN) putchar('\n'), width = 0;
        printf("%*s%s\n", COLUMN - width, "", option->help);
    }
}

void fail_usage(Arguments *arguments, const char *format, ...) {
    NkText text = nk_text(arguments->context);
    va_list values;
    va_start(values, format);
    nk_print_arguments(&text, format, values);
    va_end(values);
    arguments->bad_usage = true;
    nk_fail(arguments->context, NNKILN_BAD_OPTION, "%s", text.data);
}

static _Noreturn void bad_value(Arguments *arguments, const Option *option) {
    fail_usage(arguments, "--%s takes %s, not '%s'", option->name, option->value, optarg);
}

static int64_t take_count(Arguments *arguments, const Option *option, const char **text) {
    char *end;
    errno = 0;
    long long value = strtoll(*text, &end, 10);
    if (**text < '0' || **text > '9' || errno) bad_value(arguments, option);
    *text = end;
    return value;
}

static int positive_number(Arguments *arguments, const Option *option, int limit) {
    const char *text = optarg;
    int64_t value = take_count(arguments, option, &text);
    if (*text || value < 1 || value > limit)
        fail_usage(arguments, "--%s takes a number from 1 to %d", option->name, limit);
    return (int)value;
}

/* K and M count in 1024s, as in linker scripts. */
static size_t byte_count(Arguments *arguments, const Option *option) {
    const char *text = optarg;
    const int64_t count = take_count(arguments, option, &text);
    const int shift = toupper((unsigned char)*text) == 'K'   ? 10
                      : toupper((unsigned char)*text) == 'M' ? 20
                                                             : 0;
    if (shift) text += 1 + (text[1] == 'i');
    text += toupper((unsigned char)*text) == 'B';
    if (*text || !count || count > INT64_MAX >> shift) bad_value(arguments, option);
    return (size_t)count << shift;
}

/* Names from models may hold '=', and these values never do. */
static const char *take_name(Arguments *arguments, const Option *option, const char **value) {
    const char *equals = strrchr(optarg, '=');
    if (!equals || equals == optarg) bad_value(arguments, option);
    *value = equals + 1;
    return nk_format(arguments->context, "%.*s", (int)(equals - optarg), optarg);
}

static void add_shape_option(Arguments *arguments, const Option *option) {
    const char *text;
    nnkiln_shape_option shape = {.input = take_name(arguments, option, &text)};
    for (bool more = *text; more; text += more) {
        if (shape.rank == NNKILN_MAX_RANK) bad_value(arguments, option);
        shape.shape[shape.rank++] = take_count(arguments, option, &text);
        more = *text == 'x' || *text == ',';
    }
    if (*text) bad_value(arguments, option);
    NK_PUSH(arguments->context, arguments->shapes, shape);
}

static void add_dimension_option(Arguments *arguments, const Option *option) {
    const char *text;
    nnkiln_dimension_option dimension = {.name = take_name(arguments, option, &text)};
    if (strcmp(text, "any") != 0) {
        dimension.low = dimension.high = take_count(arguments, option, &text);
        if (!strncmp(text, "..", 2))
            text += 2, dimension.high = take_count(arguments, option, &text);
        if (*text || !dimension.high) bad_value(arguments, option);
    }
    NK_PUSH(arguments->context, arguments->dimensions, dimension);
}

/* One number is a scalar, and several are a vector. Returns false for anything else. */
static bool parse_numbers(NkContext *context, const char *text, nnkiln_tensor *tensor) {
    NK_LIST(double) reals = {0};
    NK_LIST(int64_t) integers = {0};
    if (!strcmp(text, "true") || !strcmp(text, "false")) text = *text == 't' ? "1" : "0";
    bool whole = true;
    for (char *end = NULL; !end || *end; text = end + 1) {
        char *integer_end;
        NK_PUSH(context, integers, strtoll(text, &integer_end, 10));
        NK_PUSH(context, reals, strtod(text, &end));
        if (end == text || (*end && *end != ',')) return false;
        whole &= end == integer_end;
    }
    *tensor = (nnkiln_tensor){whole ? NNKILN_I64 : NNKILN_F64,
                              reals.count > 1,
                              {reals.count},
                              whole ? (void *)integers.items : reals.items};
    return true;
}

static void add_pin_option(Arguments *arguments, const Option *option) {
    const char *text = strchr(optarg, '=');
    if (!text || text == optarg) bad_value(arguments, option);
    nnkiln_pin_option pin = {
        .input = nk_format(arguments->context, "%.*s", (int)(text - optarg), optarg)};
    if (!parse_numbers(arguments->context, ++text, &pin.value)) {
        NamedTensors tensors = read_tensors(arguments->context, text);
        if (tensors.count != 1) fail_usage(arguments, "--pin needs a file with one tensor");
        pin.value = tensors.items[0].value;
    }
    NK_PUSH(arguments->context, arguments->pins, pin);
}

static void add_state_option(Arguments *arguments, const Option *option) {
    nnkiln_state_option state;
    state.output = take_name(arguments, option, &state.input);
    NK_PUSH(arguments->context, arguments->states, state);
}

static double share(Arguments *arguments, const Option *option) {
    char *end;
    double value = strtod(optarg, &end);
    if (end == optarg || *end || !(value >= 0)) bad_value(arguments, option);
    return value;
}

/* The position of the value among the option's choices. */
static int choice(Arguments *arguments, const Option *option) {
    int position = 0;
    for (const char *word = option->value; *word; position++) {
        size_t length = strcspn(word, "|");
        if (length == strlen(optarg) && !strncmp(word, optarg, length)) return position;
        word += length + (word[length] == '|');
    }
    bad_value(arguments, option);
}

/* Each may be a fraction, such as 1/255. */
static ChannelValues channel_values(Arguments *arguments, const Option *option) {
    ChannelValues list = {0};
    char *end = NULL;
    for (const char *text = optarg; !end || *end; text = end + 1) {
        double value = strtod(text, &end);
        if (end != text && *end == '/') text = end + 1, value /= strtod(text, &end);
        if (end == text || (*end && *end != ',') || list.count == 3 || !isfinite(value))
            bad_value(arguments, option);
        list.values[list.count++] = value;
    }
    return list;
}

static void apply_to_data(Arguments *arguments, const Option *option) {
    DataOptions *data = &arguments->data;
    switch (option->code) {
    case DATA: data->path = optarg; break;
    case SAMPLES: data->limit = positive_number(arguments, option, INT_MAX); break;
    case LABELS: data->labels = optarg; break;
    case SCALE: data->image.scale = channel_values(arguments, option); break;
    case MEAN: data->image.mean = channel_values(arguments, option); break;
    case STD: data->image.std = channel_values(arguments, option); break;
    case FRAME: arguments->audio.frame = positive_number(arguments, option, INT_MAX); break;
    case HOP: arguments->audio.hop = positive_number(arguments, option, INT_MAX); break;
    case RATE: arguments->audio.rate = positive_number(arguments, option, INT_MAX); break;
    case BGR: data->image.bgr = true; break;
    default: data->image.stretch = choice(arguments, option); break;
    }
}

static void apply_to_quantizer(Arguments *arguments, const Option *option) {
    static const nnkiln_element activations[] = {NNKILN_U8, NNKILN_I8, NNKILN_I16, NNKILN_F32};
    nnkiln_quantize_options *how = &arguments->quantize;
    switch (option->code) {
    case WEIGHT_TYPE: how->weights = choice(arguments, option) ? NNKILN_I4 : NNKILN_I8; break;
    case ACTIVATIONS: how->activations = activations[choice(arguments, option)]; break;
    case BLOCK: how->block = positive_number(arguments, option, INT_MAX); break;
    case RANGES: how->ranges = (nnkiln_ranges)choice(arguments, option); break;
    case PERCENTILE:
        how->percentile = share(arguments, option), how->ranges = NNKILN_RANGES_PERCENTILE;
        break;
    case NO_EQUALIZATION: how->no_equalization = true; break;
    case NO_COMPENSATION: how->no_compensation = true; break;
    case NO_BIAS_CORRECTION: how->no_bias_correction = true; break;
    case NO_FLOAT_LAYERS: how->no_float_layers = true; break;
    case AGREEMENT: how->agreement = share(arguments, option); break;
    case ACCURACY: how->accuracy = share(arguments, option); break;
    default: apply_to_data(arguments, option); break;
    }
}

static void apply_to_simulator(Arguments *arguments, const Option *option) {
    SimulationOptions *o = &arguments->simulation;
    switch (option->code) {
    case ACCELERATOR: arguments->accelerator.name = optarg; break;
    case SET:
        NK_PUSH(arguments->context, o->changes, optarg);
        arguments->accelerator.changes = o->changes.items,
        arguments->accelerator.change_count = o->changes.count;
        break;
    case TILING: arguments->accelerator.tiling = (nnkiln_tiling)choice(arguments, option); break;
    case NO_FUSION: o->unfused = true; break;
    case EXECUTE: o->executes = true; break;
    case TIMELINE: o->timeline = optarg; break;
    case SWEEP: NK_PUSH(arguments->context, o->sweeps, optarg); break;
    case CSV: o->csv = optarg; break;
    case PLOT: o->plot = optarg; break;
    case PARETO: o->pareto = optarg; break;
    default: apply_to_quantizer(arguments, option); break;
    }
}

static void apply(Arguments *arguments, const Option *option) {
    enum { MAX_RUNS = 10000000, MOST_CLASSES = 10000 };
    if (!applies(option, arguments->command))
        fail_usage(arguments, "--%s is not an option of %s", option->name, arguments->command);
    switch (option->code) {
    case OUTPUT: arguments->output = optarg; break;
    case NAME: arguments->name = optarg; break;
    case ENGINE: arguments->engine = (NkEngine)choice(arguments, option); break;
    case DEVICE: arguments->device = optarg; break;
    case TUNE: arguments->tune = true; break;
    case TARGET: arguments->target = optarg; break;
    case CPU: arguments->cpu = optarg; break;
    case TIMEOUT: arguments->timeout = share(arguments, option); break;
    case SHAPE: add_shape_option(arguments, option); break;
    case DIM: add_dimension_option(arguments, option); break;
    case PIN: add_pin_option(arguments, option); break;
    case STATE: add_state_option(arguments, option); break;
    case PRECISION:
        arguments->precision = (nnkiln_precision)(NNKILN_PRECISION_F32 + choice(arguments, option));
        break;
    case TOLERANCE: arguments->tolerance = share(arguments, option); break;
    case WEIGHTS:
        arguments->weights = (nnkiln_weights)(NNKILN_WEIGHTS_C + choice(arguments, option));
        break;
    case THREADS:
        arguments->threads = positive_number(arguments, option, NNKILN_MAX_THREADS);
        break;
    case RUNS: arguments->runs = positive_number(arguments, option, MAX_RUNS); break;
    case PROFILE: arguments->profile = true; break;
    case HTML: arguments->html = optarg; break;
    case CLASS_NAMES: arguments->class_names = optarg; break;
    case TOP: arguments->top = positive_number(arguments, option, MOST_CLASSES); break;
    case GRAPH: arguments->graph = true; break;
    case BYTECODE: arguments->bytecode = true; break;
    case NO_OPTIMIZE: arguments->unoptimized = true; break;
    case JSON: arguments->json = true; break;
    case SIGNATURE: arguments->signature = optarg; break;
    case IO: arguments->io_in_arena = choice(arguments, option); break;
    case RAM_LIMIT: arguments->ram_limit = byte_count(arguments, option); break;
    case OPTIMIZE: arguments->optimize_size = choice(arguments, option); break;
    case SECTION: arguments->section = optarg; break;
    case KERNELS: arguments->kernels = optarg; break;
    case QUANT: arguments->scheme = optarg; break;
    case HELP: arguments->help = true; break;
    default: apply_to_simulator(arguments, option); break;
    }
}

void parse_arguments(Arguments *arguments, int count, char **values) {
    struct option table[NK_COUNT(options) + 1] = {0};
    // Two commands may give one name different meanings, and getopt takes the first.
    for (int own = 1, n = 0; own >= 0; own--)
        for (const Option *o = options; o < options + NK_COUNT(options); o++)
            if (applies(o, arguments->command) == own)
                table[n++] = (struct option){o->name, o->value != NULL, NULL, o->code};
    arguments->threads = 1, arguments->tolerance = -1;
    opterr = 0;
    for (int code; (code = getopt_long(count, values, ":o:h", table, NULL)) != -1;) {
        if (code == '?' || code == ':')
            fail_usage(arguments, code == '?' ? "unknown option '%s'" : "'%s' needs a value",
                       values[optind - 1]);
        for (const Option *option = options; option < options + NK_COUNT(options); option++)
            if (option->code == code) apply(arguments, option);
    }
    if (arguments->engine == NK_ENGINE_OPENCL && !arguments->target) arguments->target = "opencl";
    if (arguments->engine == NK_ENGINE_VM && arguments->target &&
        !strcmp(arguments->target, "opencl"))
        arguments->engine = NK_ENGINE_OPENCL;
    if (!arguments->accelerator.name &&
        (arguments->accelerator.change_count || arguments->accelerator.tiling))
        fail_usage(arguments, "--set and --tiling need --accelerator");
    static const double tolerances[] = {
        1e-4, 1e-4, [NNKILN_PRECISION_BF16] = 0.1, [NNKILN_PRECISION_F16] = F16_TOLERANCE};
    arguments->has_tolerance = arguments->tolerance >= 0;
    // The least difference can round a value to the next level, and later layers pass that on.
    if (arguments->tolerance < 0)
        arguments->tolerance = arguments->scheme ? 0.1 : tolerances[arguments->precision];
    for (int i = optind; i < count; i++) NK_PUSH(arguments->context, arguments->files, values[i]);
}
