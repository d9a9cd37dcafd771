/* Prints a tiled plan as constants, beside the code that walks it. */
#include "backends/accel/emit.h"

#define STAGE_SIGNATURE                                                                            \
    "void $_stage(char *arena, const void *hooks, char *const *bases, int index, const NkLayer "   \
    "*layer, const NkAxis *geometry)"

static int64_t halves_offset(const NkEmitter *e) {
    const NkExecutable *x = e->executable;
    return nk_round_up(
        (ptrdiff_t)(nk_header_bytes(x) + nk_arena_bytes(x, x->typical_slots, e->threads)), 8);
}

int64_t nk_tiled_arena_bytes(const NkEmitter *e, bool with_scratchpads) {
    const NkTiler *t = e->tiler;
    return halves_offset(e) + t->halves_bytes +
           with_scratchpads * t->accelerator->count * t->plan.scratchpad_starts[NK_MAX_SCRATCHPADS];
}

void nk_declare_tiled_memory(const NkEmitter *e, NkText *text) {
    const NkAccelerator *a = e->tiler->accelerator;
    const ptrdiff_t *starts = e->tiler->plan.scratchpad_starts;
    nk_code(e, text,
            "/* It holds the scratchpads too, unless you define this and give the hook for them. "
            "*/\n#ifdef @_OWN_SCRATCHPADS\n#define @_ARENA_BYTES %lld\n"
            "#else\n#define @_ARENA_BYTES %lld\n#endif\n\n/* How many accelerators there are, and "
            "what each uses of its scratchpads. */\n#define @_UNITS %lld\n",
            (long long)nk_tiled_arena_bytes(e, false), (long long)nk_tiled_arena_bytes(e, true),
            (long long)a->count);
    for (int i = 0; i < a->scratchpad_count; i++)
        nk_code(e, text, "#define @_SCRATCHPAD%d_BYTES %td /* \"%s\" */\n", i,
                starts[i + 1] - starts[i], nk_c_comment(e->context, a->scratchpads[i].name));
    nk_code(e, text,
            "/* After $_init. $_hooks.h defines them, and they must outlive the runs. */\nstruct "
            "NkTileHooks;\n"
            "void $_set_hooks(void *arena, const struct NkTileHooks *hooks);\n/* The default "
            "hooks, for yours to call. */\nstruct NkTileCopy;\nstruct NkTileJob;\n"
            "void $_copy_tile(const struct NkTileCopy *copy);\nvoid $_compute_tile(const struct "
            "NkTileJob *job);\n");
}

void nk_print_tile_functions(const NkEmitter *e, NkText *text) {
    nk_code(e, text,
            STAGE_SIGNATURE ";\n\nvoid $_set_hooks(void *arena, const struct NkTileHooks *hooks) { "
                            "((NkState *)arena)->hooks = hooks; }\n\n");
}

void nk_print_stage(const NkEmitter *e, NkText *text, int layer) {
    if (layer < 0 ? !e->tiler->plan.intakes->count
                  : e->tiler->stages[layer].schedule < 0 && !e->tiler->stages[layer].conversion)
        return;
    nk_code(e, text,
            "    $_stage(arena, state->hooks, bases, %d, nk_layers + %d, frame.geometry);\n", layer,
            (int)nk_max(layer, 0));
}

void nk_emit_tile_hooks(NkEmitter *e) {
    nk_new_source(e, "_hooks.h");
    e->runtime = e->files.items[e->files.count - 1];
    nk_include_source(e, "backends/accel/runtime/hooks.h");
}

static const char *list_of(NkContext *context, const ptrdiff_t *values, int count) {
    NkText text = nk_text(context);
    for (int i = 0; i < count; i++) nk_print(&text, "%s%td", i ? ", " : "{", values[i]);
    return nk_print(&text, "}"), text.data;
}

static void print_steps(NkText *text, int index, NkExpression expression) {
    if (!expression.count) return;
    nk_print(text, "static const NkStep nk_steps%d[] = {", index);
    for (const NkStep *step = expression.steps; step < expression.steps + expression.count; step++)
        nk_print(text, "{NK_FN_%s, {%d, %d, %d}, %s}, ", nk_functions[step->function].name,
                 step->arguments[0], step->arguments[1], step->arguments[2],
                 nk_c_float(text->context, step->value));
    nk_print(text, "};\n");
}

static void print_schedule(const NkEmitter *e, NkText *text, int index) {
    NkContext *c = e->context;
    const NkTileSchedule *s = e->tiler->tiled[index].schedule;
    NkInstruction instruction = *e->executable->facts[e->tiler->tiled[index].layer].instruction;
    instruction.attributes = s->layer.attributes;
    if (!s->layer.of_bytes && s->layer.kind <= NK_TILE_POOL)
        instruction.op = s->layer.kind == NK_TILE_POOL ? NK_OP_pool : NK_OP_conv;
    nk_print(text, "    /* \"%s\" */\n    {{%d, %d, %d, %d, .input_size = %s",
             nk_c_comment(c, instruction.name), s->layer.kind, s->layer.of_bytes,
             s->layer.operand_count, s->layer.line_axis, list_of(c, s->layer.input_size, 2));
    nk_print_attribute_fields(e, text, &instruction);
    if (s->layer.expression.count)
        nk_print(text, ", .expression = {nk_steps%d, %d}", index, s->layer.expression.count);
    nk_print(text, "},\n     %s, %d, %d, %d, {%s, %d, %d}, {", list_of(c, s->extent, NK_LOOPS),
             s->groups, s->units, s->alignment, list_of(c, s->tiling.tile, NK_LOOPS),
             s->tiling.channels_outside, s->tiling.turns);
    for (const NkTileStream *m = s->streams; m < s->streams + s->layer.operand_count; m++)
        nk_print(text, "\n      {%d, %d, %d, %td, {%d, %d, %d, %d}, %s, %s, %d, %d, %td, %td},",
                 m->home, m->base, m->element, m->offset, m->follows[0], m->follows[1],
                 m->follows[2], m->follows[3], list_of(c, m->size, NK_TILE_AXES),
                 list_of(c, m->stride, NK_TILE_AXES), m->scratchpad, m->buffers, m->start,
                 m->buffer_bytes);
    nk_print(text, "}},\n");
}

static void print_plan(const NkEmitter *e, NkText *text) {
    const NkTiler *t = e->tiler;
    for (int i = 0; i < t->tiled_count; i++)
        print_steps(text, i, t->tiled[i].schedule->layer.expression);
    if (t->tiled_count) nk_print(text, "\nstatic const NkTileSchedule nk_schedules[] = {\n");
    for (int i = 0; i < t->tiled_count; i++) print_schedule(e, text, i);
    nk_print(text, "%s\nstatic const NkTileStage nk_stages[] = {",
             t->tiled_count ? "};\n" : "#define nk_schedules NULL");
    for (int i = 0; i < e->executable->layer_count; i++)
        nk_print(text, "%s{%d, %d},", i % 10 ? " " : "\n    ", t->stages[i].schedule,
                 t->stages[i].conversion);
    nk_print(text, " {0, 0}};\nstatic const NkTileIntake nk_intakes[] = {");
    for (const NkTileIntake *intake = t->plan.intakes; intake->count; intake++)
        nk_print(text, "{%d, %td}, ", intake->base, intake->count);
    nk_print(text,
             "{0, 0}};\nstatic const ptrdiff_t nk_halves_at[] = %s;\nstatic const NkTilePlan "
             "nk_plan = {nk_schedules, nk_stages, nk_intakes, nk_halves_at, %s};\n\n",
             list_of(e->context, t->plan.halves_at, t->base_count),
             list_of(e->context, t->plan.scratchpad_starts, NK_MAX_SCRATCHPADS + 1));
}

void nk_emit_tiles(NkEmitter *e) {
    NkText *text = nk_new_source(e, "_tiles.c");
    nk_code(e, text, "#include \"$.h\"\n#include \"$_runtime.h\"\n#include \"$_hooks.h\"\n\n");
    nk_include_source(e, "backends/accel/runtime/run.h");
    print_plan(e, text);
    nk_code(e, text,
            "void $_copy_tile(const NkTileCopy *copy) { nk_copy_tile(copy); }\nvoid "
            "$_compute_tile(const NkTileJob *job) { nk_compute_job(job); }\n\n" STAGE_SIGNATURE
            " {\n"
            "    NkTileRun run = {&nk_plan, {0}, {bases, nk_halves_at, arena + %lld, "
            "bases[NK_BASE_WEIGHTS] + %td}, arena + %lld, NULL};\n"
            "    if (hooks) run.hooks = *(const NkTileHooks *)hooks;\n    if (index < 0)\n        "
            "nk_start_tiled_run(&run);\n    else\n        nk_run_stage(&run, index, layer, "
            "geometry);\n}\n",
            (long long)halves_offset(e), nk_device_weights_offset(e),
            (long long)nk_tiled_arena_bytes(e, false));
}
