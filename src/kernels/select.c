#include "kernels/select.h"

#include "kernels/attention_shape.h"
#include "kernels/planar.h"

/* `work` is in vector operations for each output element, or in scalar ones for scalar kernels. */
#define CHOOSE(s, id, work, vectorised)                                                            \
    ((s)->plan.kernel = (id),                                                                      \
     NK_SET_COST(s, (double)(work) / ((vectorised) ? nk_target_lanes((s)->target) : 1)))

static bool is_float(const NkSelection *s) { return NK_REALS && nk_element(s->call, 0) == NK_F32; }

void nk_select_copy(NkSelection *s) {
    CHOOSE(s, NK_KERNEL_copy, 3, true);
    if (s->target->core) nk_select_micro_copy(s);
}

void nk_select_cast(NkSelection *s) { CHOOSE(s, NK_KERNEL_cast, 8, true); }
void nk_select_iota(NkSelection *s) { CHOOSE(s, NK_KERNEL_iota, 1, false); }
void nk_select_accumulate(NkSelection *s) { CHOOSE(s, NK_KERNEL_accumulate, 8, false); }
void nk_select_sort(NkSelection *s) { CHOOSE(s, NK_KERNEL_sort, 200, false); }
void nk_select_suppress(NkSelection *s) { CHOOSE(s, NK_KERNEL_suppress, 200, false); }
void nk_select_softmax(NkSelection *s) { CHOOSE(s, NK_KERNEL_softmax, 10, true); }
void nk_select_normalize(NkSelection *s) { CHOOSE(s, NK_KERNEL_normalize, 6, true); }
void nk_select_gather(NkSelection *s) { CHOOSE(s, NK_KERNEL_gather, 4, true); }
void nk_select_scatter(NkSelection *s) { CHOOSE(s, NK_KERNEL_scatter, 0, false); }

void nk_select_byte_conv(NkSelection *s) {
    if (NK_DEVICE || (s->target->core && s->constant_zero && !is_float(s)))
        nk_select_micro_conv(s);
    else
        nk_select_vector_bytes(s);
}

void nk_select_byte_map(NkSelection *s) {
    CHOOSE(s, NK_KERNEL_byte_map, 4, true);
    if (s->target->core) nk_select_micro_map(s);
}

void nk_select_byte_lookup(NkSelection *s) {
    CHOOSE(s, NK_KERNEL_byte_lookup, 1, true);
    if (s->target->core) nk_select_micro_map(s);
}

void nk_select_byte_total(NkSelection *s) { nk_select_micro_pool(s); }
void nk_select_byte_round(NkSelection *s) { CHOOSE(s, NK_KERNEL_byte_round, 4, true); }
void nk_select_byte_softmax(NkSelection *s) { CHOOSE(s, NK_KERNEL_byte_softmax, 6, false); }

void nk_select_byte_pool(NkSelection *s) {
    const NkWindow *window = &s->call->layer->attributes.window;
    CHOOSE(s, NK_KERNEL_byte_pool, 2 + (double)window->size[0] * window->size[1] / 3, true);
    if (s->target->core) nk_select_micro_pool(s);
}

void nk_select_map(NkSelection *s) {
    NkExpression expression = s->call->layer->expression;
    CHOOSE(s, is_float(s) ? NK_KERNEL_map : NK_KERNEL_map_scalar, is_float(s) ? 2 : 8, is_float(s));
    if (!is_float(s)) s->plan.factor = expression.steps[expression.count - 1].function;
}

void nk_select_resize(NkSelection *s) {
    bool planar = s->call->layer->attributes.resize.planar;
    CHOOSE(s, planar ? NK_KERNEL_resize_planes : NK_KERNEL_resize, 6, true);
    if (planar) s->plan.worker_scratch = sizeof(NkStretch);
}

/* A staged block stays in L1, unless the window alone is larger. */
void nk_select_sliding(NkSelection *s, ptrdiff_t multiplier) {
    enum { MOST_COLUMNS = 256, BLOCK_FLOATS = 4096 };
    const NkWindow *window = &s->call->layer->attributes.window;
    const NkAxis *out = s->call->axes[0];
    ptrdiff_t columns =
        s->dynamic ? MOST_COLUMNS : nk_even_block(nk_max(out[3].size, 1), MOST_COLUMNS);
    ptrdiff_t phase = nk_phase_floats(window, columns), row = phase * window->stride[1];
    ptrdiff_t rows = nk_max(BLOCK_FLOATS / row, 2 * nk_reach(window, 0)) / window->stride[0] + 1;
    rows = nk_round_up(s->dynamic ? rows : nk_even_block(nk_max(out[2].size, 1), rows),
                       NK_PLANAR_ROWS);
    CHOOSE(s, NK_KERNEL_slide_planes, 4 + (double)window->size[0] * window->size[1], true);
    s->plan.factor = (int32_t)multiplier, s->plan.block[0] = (int32_t)rows,
    s->plan.block[1] = (int32_t)columns;
    s->plan.worker_scratch =
        (phase +
         nk_round_up((rows - 1) * window->stride[0] + nk_reach(window, 0), NK_ROWS_ACROSS) * row) *
        (ptrdiff_t)sizeof(float);
}

void nk_select_pool(NkSelection *s) {
    const NkWindow *window = &s->call->layer->attributes.window;
    if (window->planar)
        nk_select_sliding(s, 1);
    else
        CHOOSE(s, NK_KERNEL_pool, 2 + (double)window->size[0] * window->size[1], true);
}

void nk_select_reduce(NkSelection *s) {
    bool along_rows = s->call->layer->attributes.lines.axes >> (nk_rank(s->call, 0) - 1);
    ptrdiff_t length = nk_inner(s->call, 1, !along_rows).size;
    if (NK_REALS && !is_float(s) && nk_element(s->call, 1) == NK_F32 && !s->dynamic_line &&
        length < 1 << 24) {
        CHOOSE(s, NK_KERNEL_arg_extreme, 5.0 * (double)length, true);
        return;
    }
    CHOOSE(s, is_float(s) ? NK_KERNEL_reduce : NK_KERNEL_reduce_scalar,
           (is_float(s) ? 2 : 5) * (double)length, is_float(s));
}

void nk_select_matmul(NkSelection *s) {
    enum { MAX_DEPTH = 512, BLOCK_FLOATS = 16384 };
    ptrdiff_t depth = nk_inner(s->call, 2, 1).size,
              columns = nk_round_up(nk_inner(s->call, 2, 0).size, NK_PANEL);
    if (!NK_REALS || !is_float(s)) {
        CHOOSE(s, NK_KERNEL_matmul_scalar, 2.0 * (double)depth, false);
        return;
    }
    // With few rows the time goes on loading weights, not on multiplying them.
    double rows = (double)nk_max(nk_inner(s->call, 0, 1).size, 1);
    CHOOSE(s, NK_KERNEL_matmul, 1 + (double)depth * (0.5 + 2 / rows), true);
    bool one_matrix = true;
    for (int i = 0; i < nk_rank(s->call, 2) - 2; i++) one_matrix &= !s->call->axes[2][i].stride;
    if (s->constant_weights && one_matrix) {
        s->packed_floats = depth * columns;
        s->plan.prepacked = true;
        nk_select_weights(s, (ptrdiff_t)rows, depth, s->channels_last ? depth : 1);
        return;
    }
    ptrdiff_t block_depth = s->dynamic ? MAX_DEPTH : nk_even_block(nk_max(depth, 1), MAX_DEPTH);
    ptrdiff_t block_columns = nk_max(BLOCK_FLOATS / block_depth / 48, 1) * 48;
    if (!s->dynamic) block_columns = nk_min(block_columns, nk_max(columns, NK_PANEL));
    s->plan.block[0] = (int32_t)block_depth, s->plan.block[1] = (int32_t)block_columns;
    s->plan.worker_scratch = block_depth * block_columns * (ptrdiff_t)sizeof(float);
}

void nk_select_attention(NkSelection *s) {
    ptrdiff_t depth = nk_inner(s->call, 2, 1).size,
              length = nk_max(nk_inner(s->call, 2, 0).size, 1);
    ptrdiff_t width = nk_round_up(nk_max(nk_inner(s->call, 0, 0).size, 1), NK_PANEL);
    ptrdiff_t keys =
        s->dynamic ? NK_MOST_KEYS : nk_round_up(nk_even_block(length, NK_MOST_KEYS), NK_PANEL);
    double rows = (double)nk_max(nk_inner(s->call, 0, 1).size, 1);
    CHOOSE(s, NK_KERNEL_attention,
           (double)length * ((double)(depth + width) * (0.5 + 2 / rows) + 10) / (double)width,
           true);
    s->plan.block[0] = (int32_t)keys;
    s->plan.worker_scratch =
        ((NK_QUERIES_AT_ONCE + depth + width) * keys + 2 * (ptrdiff_t)NK_MOST_QUERIES) *
        (ptrdiff_t)sizeof(float);
}

void nk_select_recurrent(NkSelection *s) {
    ptrdiff_t size = s->call->axes[2][0].size, padded = nk_round_up(size, NK_PANEL);
    ptrdiff_t gates = nk_gate_count(&s->call->layer->attributes.cell);
    ptrdiff_t batch = s->dynamic ? 16 : nk_even_block(nk_max(s->call->axes[0][1].size, 1), 48);
    CHOOSE(s, NK_KERNEL_recurrent,
           s->call->axes[0][1].size > 1 ? (double)(gates * (size + 20)) / 2 : 0, true);
    s->packed_floats = gates * padded * size;
    nk_select_weights(s, 1, size, size);
    s->plan.block[0] = (int32_t)batch;
    s->plan.worker_scratch = batch * (gates + 1) * padded * (ptrdiff_t)sizeof(float);
}

static bool is_result(const NkStep *step) {
    return step->function == NK_FN_LOAD && !step->arguments[0];
}

/* The operand of a direct convolution's PRELU, if its slopes are the same for a whole row. */
static int slopes_of(const NkSelection *s, const NkStep *step) {
    if (step->function != NK_FN_LEAKY || s->plan.kernel != NK_KERNEL_conv || s->plan.factor != 1)
        return 0;
    const NkStep *slope = &s->call->layer->expression.steps[step->arguments[1]];
    bool loads = slope->function == NK_FN_LOAD && !is_result(slope);
    return loads && !s->dynamic && !nk_inner(s->call, slope->arguments[0], 1).stride
               ? slope->arguments[0]
               : 0;
}

/* Matches clamp(result + residual), either part optional, which tiles apply in registers. Slopes
 * may take the place of the clamp. */
static bool match_simple_epilogue(NkSelection *s, bool residual_allowed) {
    NkExpression expression = s->call->layer->expression;
    const NkStep *steps = expression.steps, *step = &steps[expression.count - 1];
    NkPlan *plan = &s->plan, matched = *plan;
    matched.slopes = slopes_of(s, step);
    if (matched.slopes) {
        step = &steps[step->arguments[0]];
    } else if (step->function == NK_FN_CLAMP) {
        const NkStep *low = &steps[step->arguments[1]], *high = &steps[step->arguments[2]];
        if (low->function != NK_FN_CONSTANT || high->function != NK_FN_CONSTANT) return false;
        matched.low = low->value, matched.high = high->value;
        step = &steps[step->arguments[0]];
    }
    if (step->function == NK_FN_ADD && residual_allowed) {
        int side = is_result(&steps[step->arguments[0]]);
        const NkStep *other = &steps[step->arguments[side]];
        if (other->function != NK_FN_LOAD || is_result(other)) return false;
        matched.residual = other->arguments[0];
        step = &steps[step->arguments[!side]];
    }
    if (is_result(step)) *plan = matched;
    return is_result(step);
}

static void select_epilogue(NkSelection *s) {
    NkExpression expression = s->call->layer->expression;
    NkPlan *plan = &s->plan;
    if (!expression.count || !is_float(s)) return;
    bool multiplies = plan->kernel == NK_KERNEL_matmul || plan->kernel == NK_KERNEL_winograd ||
                      plan->kernel == NK_KERNEL_toom_cook ||
                      plan->kernel == NK_KERNEL_block_matmul ||
                      (plan->kernel == NK_KERNEL_conv && plan->factor == 1);
    if ((multiplies || plan->kernel == NK_KERNEL_depthwise || plan->kernel == NK_KERNEL_conv ||
         plan->kernel == NK_KERNEL_dots ||
         (plan->kernel == NK_KERNEL_slide_planes && s->packed_floats)) &&
        match_simple_epilogue(s, multiplies))
        return;
    plan->expression = 1;
    for (int i = 0; !NK_DEVICE && i < expression.count; i++)
        plan->cost += (expression.steps[i].function >= NK_FN_SQRT ? 8.0f : 0.5f) /
                      (float)nk_target_lanes(s->target);
}

void nk_select(NkSelection *s, NkSelect select) {
    enum { INFINITE = 0x7F800000 }; // a device may have no math.h
    s->plan = (NkPlan){.weights = NK_F32};
    if (is_float(s)) s->plan.high = nk_float_from_bits(INFINITE), s->plan.low = -s->plan.high;
    select(s);
    select_epilogue(s);
    if (s->packed_floats && s->constant_weights)
        s->plan.prepacked = true;
    else
        s->plan.shared_scratch = s->packed_floats * (ptrdiff_t)sizeof(float);
    s->plan.worker_scratch =
        nk_round_up(s->plan.worker_scratch, nk_alignment(s->target)) +
        s->plan.rounded.size * s->plan.rounded.stride * (ptrdiff_t)sizeof(float);
}
