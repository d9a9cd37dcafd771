/* The cycles of a job and of a copy. docs/accelerators.md gives these formulas. */
#include "backends/accel/plan.h"

static double pieces(double total, int64_t piece) { return ceil(total / (double)piece); }
static double taps_of(const NkTileSchedule *s) {
    return (double)s->layer.attributes.window.size[0] * s->layer.attributes.window.size[1];
}
static double pixels_of(const ptrdiff_t *sizes) {
    return (double)sizes[NK_LOOP_BATCH] * (double)sizes[NK_LOOP_ROWS] *
           (double)sizes[NK_LOOP_COLUMNS];
}

/* An array holds one operand still, a fold at a time, while the others stream through. Each fold
 * takes its length, and time to fill the array and to drain it. */
static double product_cycles(const NkAccelerator *a, double pixels, double outputs, double taps,
                             double inputs) {
    const double skew = (double)(a->rows + a->columns - 2), depth = taps * inputs;
    switch (a->dataflow) {
    case NK_WEIGHT_STATIONARY:
        return pieces(depth, a->rows) * pieces(outputs, a->columns) *
               (pixels + (double)a->rows + skew);
    case NK_OUTPUT_STATIONARY:
        return pieces(pixels, a->rows) * pieces(outputs, a->columns) * (depth + skew);
    case NK_INPUT_STATIONARY:
        return pieces(depth, a->rows) * pieces(pixels, a->columns) *
               (outputs + (double)a->rows + skew);
    default: return pixels * taps * pieces(inputs, a->rows) * pieces(outputs, a->columns);
    }
}

static double expression_steps(const NkTileSchedule *s) {
    enum { TRANSCENDENTAL = 4 };
    double steps = 0;
    for (int i = 0; i < s->layer.expression.count; i++) {
        const int function = s->layer.expression.steps[i].function;
        steps += function >= NK_FN_SQRT ? TRANSCENDENTAL : function > NK_FN_CONSTANT;
    }
    return steps;
}

/* For each element of the output, on the vector unit. `depth` is a pool's rows of taps. */
static double vector_steps(const NkTileSchedule *s, ptrdiff_t depth) {
    switch (s->layer.kind) {
    case NK_TILE_PRODUCT: return 0;
    case NK_TILE_DEPTHWISE: return taps_of(s);
    case NK_TILE_POOL: return (double)depth * s->layer.attributes.window.size[1];
    case NK_TILE_MAP: return fmax(expression_steps(s), 1);
    case NK_TILE_SOFTMAX: return 8;
    case NK_TILE_NORMALIZE: return 5 + expression_steps(s);
    default:
        return s->layer.line_axis == NK_CHANNELS ? 1
                                                 : (double)s->streams[1].size[s->layer.line_axis];
    }
}

static ptrdiff_t channels_of(const NkTileSchedule *s, const ptrdiff_t *sizes) {
    return s->layer.kind == NK_TILE_REDUCE && s->layer.line_axis == NK_CHANNELS
               ? s->streams[1].size[NK_CHANNELS]
               : sizes[NK_LOOP_CHANNELS];
}

/* Weights that differ from one matrix to the next cannot share a fold. */
static double matrices_of(const NkTileSchedule *s, const ptrdiff_t *sizes) {
    return (double)(nk_changes_weights(s, 0) ? sizes[0] : 1) *
           (double)(nk_changes_weights(s, 1) ? sizes[1] : 1);
}

double nk_job_cycles(const NkAccelerator *a, const NkTileSchedule *s, const ptrdiff_t *sizes) {
    const double pixels = pixels_of(sizes), channels = (double)channels_of(s, sizes);
    if (s->layer.kind == NK_TILE_PRODUCT)
        return matrices_of(s, sizes) * product_cycles(a, pixels / matrices_of(s, sizes), channels,
                                                      taps_of(s), (double)sizes[NK_LOOP_DEPTH]);
    return pixels * pieces(channels, a->vector_lanes) * vector_steps(s, sizes[NK_LOOP_DEPTH]);
}

/* As in SCALE-Sim, an array's time is the number of its last cycle, counted from zero. */
double nk_layer_cycles(const NkAccelerator *a, const NkTileSchedule *s) {
    return s->groups * nk_job_cycles(a, s, s->extent) -
           (s->layer.kind == NK_TILE_PRODUCT && a->dataflow != NK_VECTOR_BANK);
}

double nk_job_scratchpad_bytes(const NkAccelerator *a, const NkTileSchedule *s,
                               const ptrdiff_t *sizes) {
    const double pixels = pixels_of(sizes), outputs = (double)channels_of(s, sizes),
                 element = nk_element_bytes(s->streams[1].element);
    if (s->layer.kind != NK_TILE_PRODUCT)
        return pixels * outputs * element *
               (s->layer.kind <= NK_TILE_POOL ? 1 + vector_steps(s, sizes[NK_LOOP_DEPTH])
                                              : s->layer.operand_count);
    const double depth = taps_of(s) * (double)sizes[NK_LOOP_DEPTH],
                 matrices = matrices_of(s, sizes);
    const NkDataflow flow = a->dataflow;
    const double input_reads = flow == NK_INPUT_STATIONARY ? 1 : pieces(outputs, a->columns);
    const double weight_reads = flow == NK_OUTPUT_STATIONARY ? pieces(pixels / matrices, a->rows)
                                : flow == NK_INPUT_STATIONARY
                                    ? pieces(pixels / matrices, a->columns)
                                    : 1;
    const double sum_passes = flow == NK_OUTPUT_STATIONARY ? 1 : 2 * pieces(depth, a->rows) - 1;
    return element * depth * (pixels * input_reads + matrices * outputs * weight_reads) +
           4 * pixels * outputs * sum_passes;
}

static double outputs_of(const NkTileSchedule *s) {
    return pixels_of(s->extent) * (double)channels_of(s, s->extent) * s->groups;
}

double nk_multiply_adds_of(const NkTileSchedule *s) {
    return s->layer.kind > NK_TILE_DEPTHWISE
               ? 0
               : outputs_of(s) * taps_of(s) * (double)s->extent[NK_LOOP_DEPTH];
}

double nk_vector_operations_of(const NkTileSchedule *s) {
    const double own =
        s->layer.kind <= NK_TILE_DEPTHWISE ? 0 : vector_steps(s, s->extent[NK_LOOP_DEPTH]);
    return outputs_of(s) * (own + (s->layer.kind <= NK_TILE_POOL ? expression_steps(s) : 0));
}

double nk_bandwidth_for(const NkAccelerator *a, int units) {
    return fmin(a->port_bandwidth, a->memory_bandwidth / units);
}

double nk_burst_bytes(const NkAccelerator *a, const ptrdiff_t *size, const ptrdiff_t *memory_stride,
                      int element_bytes) {
    ptrdiff_t run = size[NK_CHANNELS] * element_bytes;
    double runs = 1;
    int axis = NK_CHANNELS - 1;
    for (; axis >= 0 && (size[axis] == 1 || memory_stride[axis] == run); axis--) run *= size[axis];
    for (; axis >= 0; axis--) runs *= (double)size[axis];
    return runs * (double)nk_round_up(run, (ptrdiff_t)a->burst);
}
