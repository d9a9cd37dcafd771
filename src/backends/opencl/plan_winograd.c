/* Winograd's method as three launches, which repeat for a chunk of tiles at a time: the input to
 * points, a product at each point, and the points to the output. */
#include "backends/opencl/draft.h"

enum { LEAST_CHANNELS = 16, CHUNK_BYTES = 8 << 20 };

/* Where the points of the input or of the output lie in the scratch, in floats. */
typedef struct Points {
    int64_t start, point_pitch, pitch;
} Points;

typedef struct Winograd {
    NkClPlanner *planner;
    int layer, side, count; /* of the points */
    int64_t inputs, outputs, tiles, chunk;
    bool is_one_chunk;
    Points points[2];
} Winograd;

static int64_t tiles_of(const NkAxis *out, int side) {
    return nk_size_mul(out[NK_BATCH_AXIS].size, nk_size_mul(nk_div_up(out[NK_HEIGHT].size, side),
                                                            nk_div_up(out[NK_WIDTH].size, side)));
}

/* In multiply-adds. A weight comes from far memory, and a point passes through near memory twice.
 */
static double cost_of(const NkCall *call, int side) {
    enum { WEIGHT = 14, POINT = 30 };
    const double inputs = (double)call->axes[2][2].size, outputs = (double)call->axes[2][3].size;
    const double tiles = (double)tiles_of(call->axes[0], side), points = (side + 2) * (side + 2);
    return points *
           (inputs * outputs * (tiles + WEIGHT) + (side > 1) * POINT * tiles * (inputs + outputs));
}

/* One is the direct method. */
static int best_side(const NkInstruction *instruction, const NkCall *call) {
    const NkWindow *w = &instruction->attributes.window;
    bool suits = instruction->op == NK_OP_conv && w->groups == 1 &&
                 nk_is_fixed_constant(&instruction->operands[2], 0) &&
                 nk_min(call->axes[2][2].size, call->axes[2][3].size) >= LEAST_CHANNELS;
    int best = 1;
    for (int axis = 0; axis < 2; axis++)
        suits &= w->size[axis] == 3 && w->stride[axis] == 1 && w->dilation[axis] == 1;
    for (int side = 2; suits && side <= 4; side += 2)
        if (cost_of(call, side) < cost_of(call, best)) best = side;
    return best;
}

static NkClDraft *draft_of(const Winograd *w, NkClShape shape, int64_t columns) {
    NkClDraft *d = nk_cl_draft(w->planner, w->layer, shape);
    const NkScalarAxis *out = d->instruction->operands->axes;
    for (int axis = 0; axis < NK_CHANNELS; axis++)
        nk_cl_multiply_extent(d, NK_CL_ROWS, out[axis].size, axis ? w->side : 1);
    nk_cl_multiply_extent(d, NK_CL_COLUMNS, nk_cl_fixed(columns), 1);
    if (w->is_one_chunk) return d;
    d->extents[NK_CL_ROWS] = nk_text(d->context),
    d->variant.extents[NK_CL_ROWS] = nk_size_min(w->tiles, w->chunk);
    nk_print(&d->extents[NK_CL_ROWS], " * %s", nk_cl_scalar(d, (NkScalar){NK_CL_ROW_COUNT, true}));
    return d;
}

static void pass_points(NkClDraft *d, const char *name, Points points) {
    NkClArgument place = d->planner->plan.scratch;
    place.value += points.start * (int64_t)sizeof(float);
    nk_cl_pass_buffer(d, name, "float", place);
}

static void plan_transform(const Winograd *w, bool spreads) {
    NkClDraft *d = draft_of(w, NK_CL_BY_VECTORS, spreads ? w->inputs : w->outputs);
    const Points points = w->points[!spreads];
    d->variant.depth = w->count;
    nk_cl_pass_drain(d, 1), nk_cl_pass_window(d), pass_points(d, "points", points);
    nk_cl_define_number(d, "SPREADS", spreads), nk_cl_define_number(d, "SIDE", w->side);
    nk_cl_define_number(d, "PITCH", points.pitch),
        nk_cl_define_number(d, "POINT_PITCH", points.point_pitch);
    nk_cl_define_scalar(d, "FIRST_TILE",
                        w->is_one_chunk ? nk_cl_fixed(0) : (NkScalar){NK_CL_FIRST_ROW, true});
    nk_cl_add_launch(d, "winograd");
}

static void pass_matrices(NkClDraft *d, const Winograd *w, const char *name, const char *prefix,
                          Points points) {
    const NkScalarAxis axes[] = {{nk_cl_fixed(w->chunk), nk_cl_fixed(points.pitch)},
                                 {nk_cl_fixed(w->count), nk_cl_fixed(points.point_pitch)}};
    pass_points(d, name, points);
    nk_cl_define(d, nk_format(d->context, "%s_ROW(row)", prefix), "%s",
                 nk_cl_offset(d, axes, NK_COUNT(axes), "row"));
    nk_cl_define_number(d, nk_format(d->context, "%s_STEP", prefix), 1);
}

static void plan_products(const Winograd *w) {
    NkClDraft *d = draft_of(w, NK_CL_BY_PRODUCT, w->points[1].point_pitch);
    const NkElement element = nk_cl_winograd_element(&d->call);
    const NkClPiece piece = {NK_CL_WINOGRAD, w->layer, .unit = w->side};
    d->variant.depth = w->inputs;
    nk_cl_multiply_extent(d, NK_CL_OUTER, nk_cl_fixed(w->count), 1);
    pass_matrices(d, w, "out", "OUT", w->points[1]), pass_matrices(d, w, "in", "IN", w->points[0]);
    nk_cl_pass_buffer(d, "weights", nk_cl_type(element, false),
                      nk_cl_add_piece(w->planner, piece, &w->layer, sizeof w->layer));
    nk_cl_define(d, "WEIGHTS_READ", "read_%s", nk_element_name(element)),
        nk_cl_define(d, "MATRIX(outer)", "((outer) * COLUMNS * DEPTH)");
    nk_cl_define(d, "FLAT_ROW(outer, row)", "((row) * OUTER + (outer))"),
        nk_cl_define_number(d, "GROUP_OF(outer)", 0);
    nk_cl_define(d, "IN_TYPE", "float"), nk_cl_define(d, "OUT_WRITE", "write_float32"),
        nk_cl_define_number(d, "OUT_REAL", true);
    nk_cl_define_number(d, "BYTES", false), nk_cl_define_number(d, "QUADS", false),
        nk_cl_define_number(d, "PACKED", true);
    nk_cl_define_number(d, "TAPS", 1), nk_cl_define_number(d, "DEPTH", w->inputs);
    nk_cl_print_evaluate(d, (NkExpression){0});
    nk_cl_add_launch(d, "matmul");
}

/* An odd number of cache lines keeps the tiles of a product's rows out of each other's sets. */
static Points points_of(int count, int64_t channels) {
    const int64_t padded = nk_round_up((ptrdiff_t)channels, NK_PANEL);
    return (Points){0, padded, count * padded | NK_PANEL};
}

bool nk_cl_plan_winograd(NkClPlanner *p, int layer) {
    const NkExecutable *x = p->executable;
    const NkInstruction *instruction = x->facts[layer].instruction;
    NkCall call;
    nk_resolve(&call, &x->layers[layer], x->bases, x->geometry.items);
    const int side = best_side(instruction, &call), count = (side + 2) * (side + 2);
    if (side == 1) return false;
    Winograd w = {p,
                  layer,
                  side,
                  count,
                  call.axes[2][2].size,
                  call.axes[2][3].size,
                  .tiles = tiles_of(call.axes[0], side),
                  .is_one_chunk = true};
    w.points[0] = points_of(count, w.inputs), w.points[1] = points_of(count, w.outputs);
    const int64_t tile_bytes = (w.points[0].pitch + w.points[1].pitch) * (int64_t)sizeof(float);
    w.chunk = nk_size_max(CHUNK_BYTES / tile_bytes, 64);
    for (int axis = 0; axis < NK_CHANNELS; axis++)
        w.is_one_chunk &= !instruction->operands->axes[axis].size.in_slot;
    if (w.is_one_chunk)
        w.chunk = nk_even_block((ptrdiff_t)w.tiles, (ptrdiff_t)w.chunk),
        w.is_one_chunk = w.chunk == w.tiles;
    w.points[1].start = w.chunk * w.points[0].pitch;
    p->steps[layer].chunk = (int32_t)w.chunk,
    p->plan.scratch_bytes = nk_size_max(p->plan.scratch_bytes, w.chunk * tile_bytes);
    plan_transform(&w, true), plan_products(&w), plan_transform(&w, false);
    return true;
}
