/* nnkiln bench --profile */
#include "cli/cli.h"
#include "vm/objects.h"

enum { PROFILE_RUNS = 51 };

static nnkiln_layer_profile *median_profile(NkContext *context, const Session *session, int count,
                                            int runs) {
    nnkiln_layer_profile *layers = NK_NEW(context, nnkiln_layer_profile, count);
    double *times = NK_NEW(context, double, (int64_t)count *runs);
    for (int run = 0; run < runs; run++) {
        nnkiln_reset(session->instance);
        nk_check(context, nnkiln_profile(session->instance, session->inputs, session->outputs,
                                         layers, context->error));
        for (int i = 0; i < count; i++) times[(int64_t)i * runs + run] = layers[i].seconds;
    }
    for (int i = 0; i < count; i++) layers[i].seconds = median(times + (int64_t)i * runs, runs);
    return layers;
}

static void report_limits(const Arguments *arguments, const Limits *limits, cJSON *report) {
    cJSON *entry = cJSON_AddObjectToObject(report, "limits"),
          *reads = cJSON_AddArrayToObject(entry, "reads");
    NkText text = nk_text(arguments->context);
    cJSON_AddNumberToObject(entry, "flops", limits->flops);
    cJSON_AddNumberToObject(entry, "int8_ops", limits->byte_ops);
    for (const Bandwidth *read = limits->reads.items;
         read < limits->reads.items + limits->reads.count; read++) {
        cJSON *item = add_entry(reads);
        cJSON_AddNumberToObject(item, "footprint_bytes", read->footprint);
        cJSON_AddNumberToObject(item, "bytes_per_second", read->bytes_per_second);
        nk_print(&text, "%s %.0f GB/s within %.3g MB", text.length ? "," : "",
                 read->bytes_per_second / 1e9, read->footprint / 1e6);
    }
    if (!arguments->json)
        printf("limits   %.0f GFLOP/s, %.0f in int8; reads%s\n", limits->flops / 1e9,
               limits->byte_ops / 1e9, text.data);
}

/* A layer's time as a share of the total, and the share of it that each limit accounts for. */
typedef struct Shares {
    double of_total, compute, memory;
} Shares;

static void print_names(NkContext *context, const nnkiln_layer_profile *layer) {
    printf("  %-14s %-20s %s\n", layer->kernel,
           nk_sizes_text(context, layer->output.shape, layer->output.rank),
           nk_printable(context, layer->name));
}

static void print_layer(NkContext *context, const nnkiln_layer_profile *layer, Shares shares) {
    if (layer->chained)
        printf("%10s %32s", "chained", "");
    else if (layer->multiply_adds > 0)
        printf("%10.2f %6.1f %8.0f %7.0f%% %6.0f%%", layer->seconds * 1e6, 100 * shares.of_total,
               2e-9 * layer->multiply_adds / layer->seconds, 100 * shares.compute,
               100 * shares.memory);
    else
        printf("%10.2f %6.1f %17s %6.0f%%", layer->seconds * 1e6, 100 * shares.of_total, "",
               100 * shares.memory);
    print_names(context, layer);
}

static cJSON *add_layer(NkContext *context, cJSON *array, const nnkiln_layer_profile *layer) {
    cJSON *entry = add_entry(array);
    add_text(context, entry, "name", layer->name);
    add_text(context, entry, "kernel", layer->kernel);
    add_shape(entry, layer->output.shape, layer->output.rank);
    cJSON_AddNumberToObject(entry, "ms", layer->seconds * 1e3);
    cJSON_AddNumberToObject(entry, "multiply_adds", layer->multiply_adds);
    cJSON_AddNumberToObject(entry, "bytes", layer->weight_bytes + layer->tensor_bytes);
    cJSON_AddBoolToObject(entry, "chained", layer->chained);
    return entry;
}

/* The CPU's limits say nothing of another device. */
static void report_times(const Arguments *arguments, const nnkiln_layer_profile *layers, int count,
                         double total, cJSON *report) {
    NkContext *context = arguments->context;
    cJSON *array = cJSON_AddArrayToObject(report, "layers");
    if (!arguments->json)
        printf("\n%10s %6s %8s  %-14s %-20s %s\n", "us", "%", "GFLOP/s", "kernel", "output",
               "layer");
    for (const nnkiln_layer_profile *layer = layers; layer < layers + count; layer++) {
        const double seconds = fmax(layer->seconds, 1e-12);
        add_layer(context, array, layer);
        if (arguments->json) continue;
        printf("%10.2f %6.1f %8.0f", layer->seconds * 1e6, 100 * seconds / fmax(total, seconds),
               2e-9 * layer->multiply_adds / seconds);
        print_names(context, layer);
    }
}

/* Weights come from wherever the whole model fits, and tensors from wherever the layer's own do. */
void report_profile(const Arguments *arguments, const Session *session, cJSON *report) {
    NkContext *context = arguments->context;
    int count = nnkiln_layer_count(session->model);
    int runs = (int)fmin(cJSON_GetObjectItem(report, "runs")->valuedouble, PROFILE_RUNS);
    const nnkiln_layer_profile *layers = median_profile(context, session, count, runs);
    double total = 0, weights = 0, tensors = 0;
    for (int i = 0; i < count; i++)
        total += layers[i].seconds, weights += layers[i].weight_bytes,
            tensors = fmax(tensors, layers[i].tensor_bytes);
    if (arguments->engine == NK_ENGINE_OPENCL) {
        report_times(arguments, layers, count, total, report);
        return;
    }
    Limits limits = measure_limits(arguments, weights + tensors);
    report_limits(arguments, &limits, report);
    cJSON *array = cJSON_AddArrayToObject(report, "layers");
    if (!arguments->json)
        printf("\n%10s %6s %8s %8s %7s  %-14s %-20s %s\n", "us", "%", "GFLOP/s", "compute",
               "memory", "kernel", "output", "layer");
    for (const nnkiln_layer_profile *layer = layers; layer < layers + count; layer++) {
        double moving = layer->weight_bytes / bandwidth_within(&limits, weights + tensors) +
                        layer->tensor_bytes / bandwidth_within(&limits, layer->tensor_bytes);
        double peak = strncmp(layer->kernel, "byte_", 5) ? limits.flops : limits.byte_ops;
        Shares shares = {0};
        if (layer->seconds > 0)
            shares =
                (Shares){layer->seconds / total, 2 * layer->multiply_adds / peak / layer->seconds,
                         moving / layer->seconds};
        cJSON *entry = add_layer(context, array, layer);
        cJSON_AddNumberToObject(entry, "of_compute_limit", shares.compute);
        cJSON_AddNumberToObject(entry, "of_memory_limit", shares.memory);
        if (!arguments->json) print_layer(context, layer, shares);
    }
}
