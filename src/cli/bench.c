/* nnkiln bench */
#include "cli/cli.h"
#include "nnkiln/opencl.h"
#include "vm/objects.h"

#include <stdlib.h>
#include <sys/resource.h>

enum { MIN_RUNS = 5, MAX_DEFAULT_RUNS = 100000 };

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double median(double *values, int count) {
    qsort(values, (size_t)count, sizeof *values, by_value);
    return values[count / 2];
}

double time_run(NkContext *context, const Session *session) {
    if (nnkiln_is_stateful(session->module))
        nnkiln_reset(session->instance); // or a cache would fill up
    double start = nk_seconds();
    nk_check(context,
             nnkiln_run(session->instance, session->inputs, session->outputs, context->error));
    return nk_seconds() - start;
}

static void measure_latency(const Arguments *arguments, const Session *session, cJSON *report) {
    NkContext *context = arguments->context;
    double first = time_run(context, session), warm = time_run(context, session);
    int runs =
        arguments->runs ? arguments->runs : (int)fmin(fmax(1 / warm, MIN_RUNS), MAX_DEFAULT_RUNS);
    double *times = NK_NEW(context, double, runs);
    for (int i = 0; i < runs; i++) times[i] = time_run(context, session);
    double middle = median(times, runs), slow = times[(int64_t)runs * 9 / 10];
    cJSON_AddNumberToObject(report, "runs", runs);
    cJSON_AddNumberToObject(report, "median_ms", middle * 1e3);
    cJSON_AddNumberToObject(report, "min_ms", times[0] * 1e3);
    cJSON_AddNumberToObject(report, "p90_ms", slow * 1e3);
    cJSON_AddNumberToObject(report, "first_run_ms", first * 1e3);
    if (!arguments->json)
        printf("latency  %.4g ms median, %.4g min, %.4g p90, over %d runs; the first took %.4g\n",
               middle * 1e3, times[0] * 1e3, slow * 1e3, runs, first * 1e3);
}

static void report_memory(const Arguments *arguments, const Session *session, cJSON *report) {
    NkContext *context = arguments->context;
    size_t weights = nnkiln_model_weight_bytes(session->model),
           arena = nnkiln_instance_arena_bytes(session->instance);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    size_t peak = (size_t)usage.ru_maxrss * 1024;
    cJSON_AddNumberToObject(report, "weight_bytes", (double)weights);
    cJSON_AddNumberToObject(report, "arena_bytes", (double)arena);
    cJSON_AddNumberToObject(report, "peak_process_bytes", (double)peak);
    if (!arguments->json)
        printf("memory   %s of weights, %s of arena; the process peaked at %s\n",
               bytes_text(context, weights), bytes_text(context, arena), bytes_text(context, peak));
}

static void report_inputs(const Arguments *arguments, const Session *session, cJSON *report) {
    NkContext *context = arguments->context;
    cJSON *inputs = cJSON_AddArrayToObject(report, "inputs");
    for (int i = 0; i < session->input_count; i++) {
        const nnkiln_tensor *input = &session->inputs[i];
        const char *name = nnkiln_input(session->module, i)->name;
        cJSON *entry = add_entry(inputs);
        add_text(context, entry, "name", name);
        add_shape(entry, input->shape, input->rank);
        if (!arguments->json)
            printf("input    %s %s\n", nk_printable(context, name),
                   nk_sizes_text(context, input->shape, input->rank));
    }
}

static void report_origin(const Arguments *arguments, const Session *session, double load_seconds,
                          cJSON *report) {
    const nnkiln_opencl_origin origin = nnkiln_opencl_model_origin(session->model);
    const bool is_tuned = origin.is_tuned || arguments->tune;
    cJSON_AddBoolToObject(report, "built", origin.was_built),
        cJSON_AddBoolToObject(report, "tuned", is_tuned);
    if (!arguments->json)
        printf("engine   opencl on %s, %s, %s in %.4g ms\n",
               nk_printable(arguments->context, nnkiln_model_instruction_set(session->model)),
               is_tuned ? "tuned" : "not tuned",
               origin.was_built ? "built" : "loaded from the cache", load_seconds * 1e3);
}

static void report_engine(const Arguments *arguments, const Session *session, double load_seconds,
                          cJSON *report) {
    NkContext *context = arguments->context;
    static const char *const engines[] = {"vm", "c", "opencl"};
    const char *engine = engines[arguments->engine],
               *instruction_set = nnkiln_model_instruction_set(session->model);
    add_text(context, report, "engine", engine);
    add_text(context, report, "instruction_set", instruction_set);
    cJSON_AddNumberToObject(report, "threads", arguments->threads);
    cJSON_AddNumberToObject(report, "load_ms", load_seconds * 1e3);
    if (arguments->engine == NK_ENGINE_OPENCL)
        report_origin(arguments, session, load_seconds, report);
    else if (!arguments->json)
        printf("engine   %s on %s, %d thread%s, loaded in %.4g ms\n", engine, instruction_set,
               arguments->threads, arguments->threads > 1 ? "s" : "", load_seconds * 1e3);
}

void command_bench(Arguments *arguments) {
    NkContext *context = arguments->context;
    double start = nk_seconds();
    nnkiln_options options;
    Session *session = open_with_inputs(arguments, &options);
    if (arguments->profile && arguments->engine == NK_ENGINE_C && !arguments->cpu)
        fail_usage(arguments,
                   "--profile times layers on the VM, which has the same kernels; drop --engine c");
    if (arguments->tune && arguments->engine != NK_ENGINE_OPENCL)
        fail_usage(arguments, "--tune is for --engine opencl");
    start_engine(arguments, session);
    double load_seconds = nk_seconds() - start;
    invent_missing_inputs(context, session);
    allocate_outputs(arguments, session);
    if (arguments->tune)
        nk_check(context, nnkiln_opencl_tune(session->instance, session->inputs, session->outputs,
                                             context->error));
    cJSON *report = new_report(context);
    report_inputs(arguments, session, report);
    if (arguments->cpu) {
        time_run(context, session); // an emulator's time says nothing of the CPU's
        report_costs(arguments, session, report);
    } else {
        report_engine(arguments, session, load_seconds, report);
        measure_latency(arguments, session, report);
        report_memory(arguments, session, report);
        if (arguments->profile) report_profile(arguments, session, report);
    }
    if (arguments->json) print_report(context, report);
}
