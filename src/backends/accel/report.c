/* Adds up a plan's time, traffic and energy. Layers run one after another. */
#include "backends/accel/plan.h"

typedef struct Reporter {
    const NkTiler *tiler;
    nnkiln_timeline timeline;
    void *data;
    nnkiln_layer_simulation *layer;
    double now;
} Reporter;

static void add_event(void *data, nnkiln_activity activity, int unit, double start, double cycles,
                      int64_t bytes) {
    const Reporter *r = data;
    if (r->timeline && cycles > 0)
        r->timeline(r->data,
                    &(nnkiln_event){activity, r->layer->name, unit, r->now + start, cycles, bytes});
}

/* Each element of each operand, once. */
static int64_t compulsory_bytes(const NkTileSchedule *s, bool constants_only) {
    int64_t bytes = 0;
    for (const NkTileStream *stream = s->streams; stream < s->streams + NK_TILE_OPERANDS; stream++)
        if (!constants_only || stream->home == NK_HOME_WEIGHTS || stream->home == NK_HOME_TILES)
            bytes += (int64_t)stream->size[0] * stream->size[1] * stream->size[2] *
                     stream->size[3] * nk_element_bytes(stream->element);
    return bytes;
}

static void describe_tiles(const NkTileSchedule *s, nnkiln_layer_simulation *layer) {
    static const char *const kinds[] = {"product", "depthwise", "pool",  "elementwise",
                                        "softmax", "normalize", "reduce"};
    layer->kind = kinds[s->layer.kind], layer->on_accelerator = true,
    layer->accelerators = s->units;
    layer->channels_outside = s->tiling.channels_outside;
    for (int loop = 0; loop < NK_LOOPS; loop++)
        layer->extent[loop] = s->extent[loop], layer->tile[loop] = s->tiling.tile[loop];
    for (int i = 0; i < s->layer.operand_count; i++) {
        if (s->streams[i].buffers == 2) layer->double_buffered |= 1 << nk_role_of(s, i);
        if (s->streams[i].home == NK_HOME_CHIP) layer->on_chip |= 1 << nk_role_of(s, i);
    }
}

static void simulate_tiles(Reporter *r, const NkTiledLayer *tiled) {
    const NkAccelerator *a = r->tiler->accelerator;
    const NkTileSchedule *s = tiled->schedule;
    const NkTileCosts costs =
        r->timeline ? nk_time_schedule(a, s, &(NkTimeline){add_event, r}) : tiled->costs;
    const double ideal = nk_layer_cycles(a, s),
                 counted = s->groups * nk_job_cycles(a, s, s->extent) - ideal;
    const double each = s->layer.of_bytes   ? a->energy.int8
                        : a->real == NK_F16 ? a->energy.f16
                                            : a->energy.f32;
    nnkiln_simulated_costs *c = &r->layer->costs;
    describe_tiles(s, r->layer);
    c->tiles = costs.jobs, c->compute_cycles = (int64_t)(ideal / s->units);
    c->stall_cycles = nk_size_max((int64_t)llround(costs.cycles - counted) - c->compute_cycles, 0);
    c->dma_bytes = c->dram_bytes = costs.loaded_bytes + costs.stored_bytes,
    c->compulsory_bytes = compulsory_bytes(s, false);
    c->multiply_adds = nk_multiply_adds_of(s);
    c->energy_pj = c->multiply_adds * each +
                   nk_vector_operations_of(s) * a->energy.vector_operation +
                   (costs.scratchpad_bytes + (double)c->dma_bytes) * a->energy.scratchpad_byte;
}

/* The slower of its arithmetic and its memory. */
static double simulate_on_host(const NkTiler *t, int index, nnkiln_layer_simulation *layer,
                               int64_t *constant_bytes) {
    const NkInstruction *instruction = t->executable->facts[index].instruction;
    const NkCall call = nk_call_of(t, index);
    const double elements = (double)nk_count(call.axes[0], nk_rank(&call, 0));
    layer->kind = nk_op_info(instruction->op)->name;
    layer->lacks_type =
        nk_can_tile(NULL, instruction) && nk_lacks_type(t->accelerator, instruction);
    for (int i = 0; i < instruction->operand_count; i++) {
        const int64_t bytes = (int64_t)nk_touched_bytes(instruction->op, &call, i);
        layer->costs.dram_bytes += bytes,
            *constant_bytes += instruction->operands[i].space == NK_IN_CONSTANT ? bytes : 0;
    }
    layer->costs.compulsory_bytes = layer->costs.dram_bytes;
    const double operations = fmax(nk_direct_multiply_adds(instruction->op, &call),
                                   elements * (1 + instruction->expression.count));
    return fmax(operations / t->accelerator->host_operations,
                (double)layer->costs.dram_bytes / t->accelerator->host_bandwidth);
}

static void finish_costs(const NkAccelerator *a, nnkiln_simulated_costs *c) {
    c->cycles = c->compute_cycles + c->stall_cycles + c->host_cycles;
    c->utilization = c->cycles ? c->multiply_adds /
                                     ((double)c->cycles * (double)(a->rows * a->columns * a->count))
                               : 0;
}

static void simulate_layer(Reporter *r, int index, int64_t *constant_bytes) {
    enum { CONVERTED_BYTES = 6 };
    const NkTiler *t = r->tiler;
    const NkAccelerator *a = t->accelerator;
    const NkCrossing crossing = t->crossings[index];
    nnkiln_simulated_costs *c = &r->layer->costs;
    const int schedule = t->stages[index].schedule;
    double host = a->host_layer_cycles +
                  (double)crossing.converted * CONVERTED_BYTES / a->host_bandwidth +
                  (a->is_coherent ? 0 : (double)crossing.flushed * a->host_flush_cycles);
    r->layer->name = t->executable->facts[index].instruction->name;
    r->layer->depends_on_data = t->executable->facts[index].late;
    if (schedule >= 0)
        simulate_tiles(r, &t->tiled[schedule]),
            *constant_bytes += compulsory_bytes(t->tiled[schedule].schedule, true);
    else
        host += simulate_on_host(t, index, r->layer, constant_bytes);
    c->host_cycles = llround(fmin(host, 0x1p52)),
    c->dram_bytes += crossing.converted * CONVERTED_BYTES;
    c->energy_pj += (double)c->dram_bytes * a->energy.memory_byte +
                    (double)c->host_cycles * a->energy.host_cycle;
    finish_costs(a, c);
    add_event(r, NNKILN_HOST, 0, (double)(c->cycles - c->host_cycles), (double)c->host_cycles,
              c->dram_bytes - c->dma_bytes);
    add_event(r, NNKILN_LAYER, 0, 0, (double)c->cycles, c->dram_bytes);
    r->now += (double)c->cycles;
}

nnkiln_simulation nk_simulate(const NkTiler *t, nnkiln_timeline timeline, void *data) {
    const NkProgram *program = t->executable->program;
    const NkAccelerator *a = t->accelerator;
    nnkiln_layer_simulation *layers =
        NK_NEW(t->context, nnkiln_layer_simulation, t->executable->layer_count);
    nnkiln_simulation s = {layers, t->executable->layer_count, .clock_mhz = a->clock_mhz,
                           .multipliers = a->rows * a->columns * a->count,
                           .rounds_to_f16 = t->halves_bytes > 0};
    Reporter r = {t, timeline, data, layers, 0};
    for (; r.layer < layers + s.layer_count; r.layer++) {
        const nnkiln_simulated_costs *c = &r.layer->costs;
        simulate_layer(&r, (int)(r.layer - layers), &s.least_bytes);
#define ADD(field) (s.total.field += c->field)
        ADD(compute_cycles), ADD(stall_cycles), ADD(host_cycles), ADD(tiles), ADD(dram_bytes),
            ADD(dma_bytes), ADD(compulsory_bytes), ADD(multiply_adds), ADD(energy_pj);
#undef ADD
    }
    finish_costs(a, &s.total);
    for (int i = 0; i < a->scratchpad_count; i++)
        s.scratchpad_bytes += a->scratchpads[i].bytes * a->count;
    for (int i = 0; i < program->inputs.count; i++)
        s.least_bytes += nk_port_bytes(&program->inputs.items[i], t->executable->typical_slots);
    for (int i = 0; i < program->outputs.count; i++)
        s.least_bytes += nk_port_bytes(&program->outputs.items[i], t->executable->typical_slots);
    return s;
}
