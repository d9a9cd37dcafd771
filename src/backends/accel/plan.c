/* Tiles a whole program: each layer alone, then again with the tensors that can stay on the chip.
 */
#include "backends/accel/plan.h"

/* Of the smallest tiles, with the depth cut or whole, those that overflow by less. */
static _Noreturn void refuse_layer(const NkTiler *t, const NkTiledLayer *layer) {
    const NkAccelerator *a = t->accelerator;
    NkTileSchedule *s = layer->schedule;
    int64_t needed[2][NK_MAX_SCRATCHPADS], over[2] = {0, 0};
    NkText text = nk_text(t->context);
    for (int whole = 0; whole < 2; whole++) {
        for (int loop = 0; loop < NK_LOOPS; loop++)
            s->tiling.tile[loop] =
                whole && loop == NK_LOOP_DEPTH ? s->extent[loop] : nk_least_tile(s, loop);
        nk_place_buffers(a, s, 0, layer->kept, needed[whole]);
        for (int i = 0; i < a->scratchpad_count; i++)
            over[whole] += nk_size_max(needed[whole][i] - a->scratchpads[i].bytes, 0);
    }
    const int64_t *least = needed[over[1] < over[0]];
    for (int i = 0; i < a->scratchpad_count; i++)
        if (least[i] > a->scratchpads[i].bytes)
            nk_print(&text, "%s scratchpad '%s' has %lld bytes and needs %lld",
                     text.length ? ", and" : "", a->scratchpads[i].name,
                     (long long)a->scratchpads[i].bytes, (long long)least[i]);
    nk_fail(t->context, NNKILN_UNSUPPORTED, "node '%s' does not fit even in its smallest tiles:%s",
            t->executable->facts[layer->layer].instruction->name, text.data);
}

static const bool *choose_layers(NkContext *context, const NkProgram *program,
                                 const NkAccelerator *a) {
    bool *chosen = NK_NEW(context, bool, program->body.count);
    for (int i = 0; i < program->symbols.count; i++)
        if (!program->symbols.items[i].is_state || program->tensor_bytes.in_slot)
            nk_fail(context, NNKILN_BAD_OPTION, "tiles need fixed sizes; give '%s' %s with --dim",
                    program->symbols.items[i].name,
                    program->symbols.items[i].is_state ? "a bound" : "one");
    for (int i = 0; i < program->body.count; i++)
        chosen[i] = nk_is_layer(&program->body.items[i]) && nk_can_tile(a, &program->body.items[i]);
    return chosen;
}

static void tile_layers(NkTiler *t, NkTileSchedule *schedules) {
    int64_t jobs = 0;
    for (int i = 0; i < t->executable->layer_count; i++) {
        t->stages[i].schedule = t->executable->facts[i].offloaded ? t->tiled_count : -1;
        if (!t->executable->facts[i].offloaded) continue;
        NkTiledLayer *layer = &t->tiled[t->tiled_count];
        *layer = (NkTiledLayer){i, .schedule = &schedules[t->tiled_count++]};
        *layer->schedule = nk_describe_operation(t->accelerator, t->executable, i);
        if (!nk_search_tiling(t, layer)) refuse_layer(t, layer);
        if ((jobs = nk_size_add(jobs, layer->costs.jobs)) > NNKILN_MAX_TILES)
            nk_fail(t->context, NNKILN_UNSUPPORTED,
                    "by node '%s' the model takes more than %d tiles, which is the limit; give the "
                    "accelerator larger scratchpads",
                    t->executable->facts[i].instruction->name, NNKILN_MAX_TILES);
    }
}

static void size_scratchpads(NkTiler *t) {
    int64_t used[NK_MAX_SCRATCHPADS] = {0};
    for (const NkTiledLayer *layer = t->tiled; layer < t->tiled + t->tiled_count; layer++) {
        for (int i = 0; i < NK_MAX_SCRATCHPADS; i++) used[i] = nk_size_max(used[i], layer->kept[i]);
        for (const NkTileStream *s = layer->schedule->streams;
             s < layer->schedule->streams + NK_TILE_OPERANDS; s++)
            used[s->scratchpad] =
                nk_size_max(used[s->scratchpad], s->start + s->buffers * s->buffer_bytes);
    }
    for (int i = 0; i < NK_MAX_SCRATCHPADS; i++)
        t->plan.scratchpad_starts[i + 1] = t->plan.scratchpad_starts[i] + (ptrdiff_t)used[i];
}

NkTiler *nk_tile_program(NkContext *context, const NkProgram *program, const NkTarget *host,
                         const nnkiln_accelerator_options *options) {
    const nnkiln_tiling goal = options->tiling;
    if (!options->name && !options->text)
        nk_fail(context, NNKILN_BAD_OPTION, "name an accelerator, or give its description");
    const NkAccelerator *accelerator = nk_duplicate(
        context,
        (NkAccelerator[]){nk_read_accelerator(context, options->name, options->text,
                                              options->changes, options->change_count)},
        sizeof *accelerator);
    if ((unsigned)goal > NNKILN_TILING_FIRST_FIT)
        nk_fail(context, NNKILN_BAD_OPTION, "there is no tiling %d", (int)goal);
    const NkExecutable *x =
        nk_prepare_except(context, program, host, choose_layers(context, program, accelerator));
    NkTileSchedule *schedules = NK_NEW(context, NkTileSchedule, x->layer_count);
    NkTiler *t = NK_NEW(context, NkTiler, 1);
    *t = (NkTiler){context,
                   accelerator,
                   goal,
                   x,
                   .stages = NK_NEW(context, NkTileStage, x->layer_count),
                   NK_NEW(context, NkTiledLayer, x->layer_count),
                   .base_count = nk_first_heap_base(program),
                   NK_NEW(context, NkCrossing, x->layer_count)};
    t->plan.schedules = schedules, t->plan.stages = t->stages;
    tile_layers(t, schedules);
    const NkTensors tensors = nk_list_tensors(t);
    nk_plan_crossings(t, tensors), nk_keep_tensors(t, tensors);
    nk_place_tiled_weights(t), size_scratchpads(t);
    return t;
}
