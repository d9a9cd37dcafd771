/* A simulation as a table and as JSON. */
#include "cli/simulate.h"

static void free_schedule(void *schedule) { nnkiln_schedule_free(*(nnkiln_schedule **)schedule); }

const nnkiln_schedule *make_schedule(NkContext *context, const nnkiln_module *module,
                                     const nnkiln_accelerator_options *options,
                                     const char *timeline_path) {
    nnkiln_schedule **schedule = NK_NEW(context, nnkiln_schedule *, 1);
    Timeline *timeline = new_timeline(context);
    nk_defer(context, free_schedule, schedule);
    nk_check(context,
             nnkiln_schedule_create(module, options, timeline_path ? add_to_timeline : NULL,
                                    timeline, schedule, context->error));
    if (timeline_path)
        write_timeline(timeline, timeline_path, nnkiln_schedule_simulation(*schedule)->clock_mhz);
    return *schedule;
}

static void add_costs(cJSON *entry, const nnkiln_simulated_costs *c, const char *cycles) {
    cJSON_AddNumberToObject(entry, cycles, (double)c->cycles);
#define ADD(field) cJSON_AddNumberToObject(entry, #field, (double)c->field)
    ADD(compute_cycles), ADD(stall_cycles), ADD(host_cycles), ADD(tiles), ADD(dram_bytes),
        ADD(dma_bytes), ADD(compulsory_bytes), ADD(multiply_adds), ADD(utilization), ADD(energy_pj);
#undef ADD
}

static void add_roles(cJSON *entry, const char *key, int roles) {
    static const char *const names[] = {"input", "weights", "output"};
    cJSON *array = cJSON_AddArrayToObject(entry, key);
    for (int i = 0; i < NK_COUNT(names); i++)
        if (roles >> i & 1) cJSON_AddItemToArray(array, cJSON_CreateString(names[i]));
}

static void add_sizes(cJSON *entry, const char *key, const int64_t *sizes) {
    cJSON *array = cJSON_AddArrayToObject(entry, key);
    for (int i = 0; i < 5; i++) cJSON_AddItemToArray(array, cJSON_CreateNumber((double)sizes[i]));
}

const char *simulation_notes(NkContext *context, const nnkiln_simulation *s) {
    NkText notes = nk_text(context);
    int untyped = 0, uncertain = 0;
    for (int i = 0; i < s->layer_count; i++)
        untyped += s->layers[i].lacks_type, uncertain += s->layers[i].depends_on_data;
    if (untyped)
        nk_print(&notes,
                 "%d of the %d layers run on the host because the accelerator lacks their type; "
                 "see 'types'\n",
                 untyped, s->layer_count);
    if (uncertain)
        nk_print(&notes,
                 "%d of the %d layers lie in loops or branches, or have sizes that depend on data; "
                 "each is counted once\n",
                 uncertain, s->layer_count);
    return notes.data;
}

void add_simulation(NkContext *context, cJSON *report, const nnkiln_simulation *s) {
    add_costs(report, &s->total, "total_cycles");
    cJSON_AddNumberToObject(report, "milliseconds", (double)s->total.cycles / s->clock_mhz / 1e3);
    cJSON_AddNumberToObject(report, "least_bytes", (double)s->least_bytes);
    cJSON_AddNumberToObject(report, "multipliers", (double)s->multipliers);
    cJSON_AddNumberToObject(report, "scratchpad_bytes", (double)s->scratchpad_bytes);
    cJSON *array = cJSON_AddArrayToObject(report, "layers");
    for (const nnkiln_layer_simulation *layer = s->layers; layer < s->layers + s->layer_count;
         layer++) {
        cJSON *entry = add_entry(array);
        add_text(context, entry, "name", layer->name),
            add_text(context, entry, "kind", layer->kind);
        add_text(context, entry, "runs_on", layer->on_accelerator ? "accelerator" : "host");
        add_costs(entry, &layer->costs, "cycles");
        cJSON_AddBoolToObject(entry, "depends_on_data", layer->depends_on_data);
        if (!layer->on_accelerator) cJSON_AddBoolToObject(entry, "lacks_type", layer->lacks_type);
        if (!layer->on_accelerator) continue;
        add_sizes(entry, "extent", layer->extent), add_sizes(entry, "tile", layer->tile);
        add_text(context, entry, "outer_loop", layer->channels_outside ? "channels" : "pixels");
        cJSON_AddNumberToObject(entry, "accelerators", layer->accelerators);
        add_roles(entry, "double_buffered", layer->double_buffered),
            add_roles(entry, "on_chip", layer->on_chip);
    }
}

static void print_costs(const nnkiln_simulated_costs *c) {
    printf("%7lld %11lld %11lld %10lld %9lld %5.1f%% %9.1f", (long long)c->tiles,
           (long long)c->dram_bytes, (long long)c->compute_cycles, (long long)c->stall_cycles,
           (long long)c->host_cycles, 100 * c->utilization, c->energy_pj / 1e6);
}

void print_simulation(NkContext *context, const nnkiln_simulation *s) {
    printf("%7s %11s %11s %10s %9s %6s %9s  %-12s %-22s %s\n", "tiles", "bytes", "compute", "stall",
           "host", "use", "uJ", "kind", "tile", "layer");
    for (const nnkiln_layer_simulation *layer = s->layers; layer < s->layers + s->layer_count;
         layer++) {
        print_costs(&layer->costs);
        printf("  %-12s %-22s %s\n", layer->kind,
               layer->on_accelerator ? nk_sizes_text(context, layer->tile, 5) : "host",
               nk_printable(context, layer->name));
    }
    print_costs(&s->total);
    printf("  in all\n\ntime     %lld cycles, or %.4g ms at %g MHz\n", (long long)s->total.cycles,
           (double)s->total.cycles / s->clock_mhz / 1e3, s->clock_mhz);
    printf("traffic  %s; each layer's operands once are %s, and the weights and ports %s\n",
           bytes_text(context, (size_t)s->total.dram_bytes),
           bytes_text(context, (size_t)s->total.compulsory_bytes),
           bytes_text(context, (size_t)s->least_bytes));
}
