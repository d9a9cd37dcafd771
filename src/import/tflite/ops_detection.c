/* Non-maximum suppression, alone and as the last step of a detector. Results have fixed sizes, with
 * zeros after the last detection. */
#include "graph/flow.h"
#include "import/tflite/operator.h"

/* `scores` is [lists, boxes]. Gives the kept boxes of each list, then -1. */
static NkNode *suppress(NkGraph *g, NkNode *boxes, NkNode *scores, NkNode *passes, NkNode *limit,
                        NkDim room) {
    NkNode *order = nk_sort(g, scores, 1, nk_size(scores, 1), true);
    order = nk_where(g, nk_gather_elements(g, passes, order, 1), order, nk_like(g, order, -1));
    return nk_squeeze(
        g, nk_suppress(g, nk_unsqueeze(g, order, 0), nk_unsqueeze(g, boxes, 0), limit, room), 1);
}

static NkNode *is_kept(NkGraph *g, NkNode *kept) {
    return NK_MAP(g, LESS_EQUAL, nk_like(g, kept, 0), kept);
}

static NkNode *count_kept(NkGraph *g, NkNode *kept) {
    return nk_collapse(g, is_kept(g, kept), NK_REDUCE_SUM, 0);
}

static NkNode *or_zeros(NkGraph *g, NkNode *kept, NkNode *rows) {
    return nk_where(g, nk_along(g, is_kept(g, kept), 0, rows->shape.rank), rows,
                    nk_like(g, rows, 0));
}

static NkNode *kept_rows(NkGraph *g, NkNode *kept, NkNode *rows) {
    return or_zeros(g, kept, nk_gather(g, rows, kept, 0));
}

enum { BOXES, SCORES, MOST, OVERLAP, THRESHOLD, SIGMA };

static NkNode *number_in(const NkLiteOp *op, int index) {
    return nk_as_scalar(op->g, nk_cast(op->g, nk_lite_in(op, index), NK_F32));
}

/* Here an overlap equal to the limit suppresses, so the kernel gets the float just below. */
static NkNode *just_below(NkGraph *g, NkNode *x) {
    NkNode *before = nk_bitcast(g, NK_WITH(g, SUB, nk_bitcast(g, x, NK_I32), 1), NK_F32);
    return NK_MAP(g, SELECT, NK_WITH(g, LESS_EQUAL, x, 0), nk_like(g, x, -1), before);
}

static NkNode *half_of(NkGraph *g, NkNode *boxes, int which) {
    return nk_slice(g, boxes, -1, nk_dim(2 * which), nk_dim(2), 1);
}

static NkNode *area(NkGraph *g, NkNode *low, NkNode *high) {
    return nk_collapse(g, NK_WITH(g, MAX, NK_MAP(g, SUB, high, low), 0), NK_REDUCE_PRODUCT, -1);
}

static NkNode *overlaps(NkGraph *g, NkNode *boxes, NkNode *box) {
    NkNode *low = half_of(g, boxes, 0), *high = half_of(g, boxes, 1), *first = half_of(g, box, 0),
           *last = half_of(g, box, 1);
    NkNode *common = area(g, NK_MAP(g, MAX, low, first), NK_MAP(g, MIN, high, last));
    NkNode *either =
        NK_MAP(g, SUB, NK_MAP(g, ADD, area(g, low, high), area(g, first, last)), common);
    return NK_MAP(g, SELECT, common, NK_MAP(g, DIV, common, either), common);
}

/* Takes the best box, and lowers the scores of those that it overlaps. */
static NkNodes soft_round(NkGraph *g, void *data, NkDim round, NkNodes carried) {
    const NkLiteOp *op = data;
    NkNode *scores = carried.items[0], *best = nk_collapse(g, scores, NK_REDUCE_ARG_MAX, 0);
    NkNode *score = nk_gather(g, scores, best, 0), *sigma = number_in(op, SIGMA);
    NkNode *overlap = overlaps(g, op->inputs[BOXES], nk_gather(g, op->inputs[BOXES], best, 0));
    NkNode *rate = NK_MAP(g, SELECT, sigma, NK_MAP(g, DIV, nk_like(g, sigma, -0.5), sigma), sigma);
    NkNode *lowered = NK_MAP(
        g, MUL, scores, NK_MAP(g, EXP, NK_MAP(g, MUL, NK_MAP(g, MUL, rate, overlap), overlap)));
    NkNode *stays = NK_MAP(g, MUL, NK_MAP(g, LESS, overlap, number_in(op, OVERLAP)),
                           NK_MAP(g, LESS, number_in(op, THRESHOLD), scores));
    stays = nk_where(g, NK_MAP(g, EQUAL, nk_iota(g, nk_size(scores, 0)), best),
                     nk_like(g, stays, 0), stays);
    NkNode *results[] = {
        nk_scalar(g, NK_BOOL, 1), NK_MAP(g, SELECT, stays, lowered, nk_like(g, scores, -INFINITY)),
        nk_where(g, NK_MAP(g, LESS, number_in(op, THRESHOLD), score), best, nk_like(g, best, -1)),
        score};
    return (void)round, (NkNodes){nk_duplicate(g->context, results, sizeof results), 4, 4};
}

/* The variant is version 5, which also gives the scores, and is soft unless its sigma is zero. */
static NkNode *non_max_suppression(NkGraph *g, NkLiteOp *op) {
    NkNode *scores = nk_cast(g, nk_lite_in(op, SCORES), NK_F32), *kept, *kept_scores;
    nk_require_rank(g, scores, 1, "the scores");
    NkNode *boxes = nk_shaped(g, nk_cast(g, nk_lite_in(op, BOXES), NK_F32),
                              NK_SHAPE(nk_size(scores, 0), nk_dim(4)), "the boxes");
    op->inputs[BOXES] = boxes =
        nk_squeeze(g, nk_box_corners(g, nk_unsqueeze(g, boxes, 0), false), 1);
    NkDim room = nk_as_size(g, nk_lite_size(op, MOST));
    if (op->variant && !nk_is_filled_with(nk_lite_in(op, SIGMA), 0)) {
        NkNodes rounds = nk_loop(g, (NkLoop){&room, nk_dim(1), {&scores, 1, 1}, soft_round, op});
        kept = rounds.items[1], kept_scores = or_zeros(g, kept, rounds.items[2]);
    } else {
        NkNode *list = nk_unsqueeze(g, scores, 0),
               *passes = NK_MAP(g, LESS, number_in(op, THRESHOLD), list);
        kept = nk_squeeze(
            g, suppress(g, boxes, list, passes, just_below(g, number_in(op, OVERLAP)), room), 1);
        kept_scores = kept_rows(g, kept, scores);
    }
    if (op->variant) nk_lite_give(op, 1, kept_scores);
    nk_lite_give(op, 1 + op->variant, count_kept(g, kept));
    return nk_lite_as_declared(op, NK_WITH(g, MAX, kept, 0));
}

/* An option with no fallback is required. */
static double option(const NkLiteOp *op, const char *name, double fallback) {
    double value = nk_flex_number(op->g->context, nk_lite_custom_options(op), name, fallback);
    if (isnan(value)) NK_INVALID(op->g, "option '%s' is missing", name);
    return value;
}

static NkDim count_option(const NkLiteOp *op, const char *name, double fallback) {
    return nk_dim(
        nk_bounded(op->g, (int64_t)fmin(fmax(option(op, name, fallback), -1), INT32_MAX), 1, name));
}

static NkNode *real_rows(NkGraph *g, const NkLiteOp *op, int index, int rank) {
    NkNode *x = nk_lite_in(op, index);
    nk_require_rank(g, x, rank, nk_format(g->context, "input %d", index));
    if (nk_lite_is_quantized(op->sources[index])) x = nk_lite_dequantize(g, op->sources[index], x);
    return nk_squeeze(g, nk_cast(g, x, NK_F32), rank == 3);
}

/* Offsets and anchors are a centre and a size, with y before x. */
static NkNode *decode_boxes(NkGraph *g, const NkLiteOp *op) {
    static const char *const names[] = {"y_scale", "x_scale", "h_scale", "w_scale"};
    double *scales = NK_NEW(g->context, double, 4);
    for (int i = 0; i < 4; i++) scales[i] = option(op, names[i], NAN);
    NkNode *offsets = nk_slice(g, real_rows(g, op, 0, 3), 1, nk_dim(0), nk_dim(4), 1);
    NkNode *anchors = nk_shaped(g, real_rows(g, op, 2, 2), offsets->shape, "the anchors");
    offsets = NK_MAP(g, DIV, offsets,
                     nk_cast(g, nk_constant(g, NK_F64, &NK_SHAPE(nk_dim(4)), scales), NK_F32));
    NkNode *centres = NK_MAP(g, ADD, NK_MAP(g, MUL, half_of(g, offsets, 0), half_of(g, anchors, 1)),
                             half_of(g, anchors, 0));
    NkNode *sizes = NK_MAP(g, MUL, NK_MAP(g, EXP, half_of(g, offsets, 1)), half_of(g, anchors, 1));
    return nk_squeeze(
        g, nk_box_corners(g, nk_unsqueeze(g, nk_concat(g, NK_NODES(centres, sizes), 1), 0), true),
        1);
}

static NkNode *suppress_lists(NkGraph *g, const NkLiteOp *op, NkNode *boxes, NkNode *lists,
                              NkDim room) {
    NkNode *passes =
        NK_MAP(g, LESS_EQUAL, nk_like(g, lists, option(op, "nms_score_threshold", NAN)), lists);
    return suppress(g, boxes, lists, passes,
                    nk_like(g, lists, option(op, "nms_iou_threshold", NAN)), room);
}

/* A box, or -1, for each detection, and its [detections, any] classes and scores. */
typedef struct Detections {
    NkNode *kept, *classes, *scores;
} Detections;

/* Boxes compete by their best class. */
static Detections detect_together(NkGraph *g, const NkLiteOp *op, NkNode *boxes, NkNode *scores,
                                  NkDim room, NkDim each) {
    NkNode *best = nk_unsqueeze(g, nk_collapse(g, scores, NK_REDUCE_MAX, 1), 0);
    NkNode *kept = nk_squeeze(g, suppress_lists(g, op, boxes, best, room), 1);
    scores = nk_gather(g, scores, kept, 0);
    NkNode *classes = nk_sort(g, scores, 1, nk_dim_min(each, nk_size(scores, 1)), true);
    return (Detections){kept, nk_with_length(g, classes, 1, each),
                        nk_with_length(g, nk_gather_elements(g, scores, classes, 1), 1, each)};
}

/* Each class is suppressed alone, and the best survivors of all are kept. */
static Detections detect_by_class(NkGraph *g, const NkLiteOp *op, NkNode *boxes, NkNode *scores,
                                  NkDim room) {
    NkDim each = nk_dim_min(count_option(op, "detections_per_class", 100), room);
    scores = nk_move_axis(g, scores, 0, 1);
    NkNode *kept = suppress_lists(g, op, boxes, scores, each);
    scores = nk_where(g, is_kept(g, kept), nk_gather_elements(g, scores, kept, 1),
                      nk_like(g, scores, -INFINITY));
    kept =
        nk_pad(g, nk_flatten(g, kept), 0, nk_dim(0), room, NK_PAD_CONSTANT, nk_like(g, kept, -1));
    scores = nk_pad(g, nk_flatten(g, scores), 0, nk_dim(0), room, NK_PAD_CONSTANT,
                    nk_like(g, scores, -INFINITY));
    NkNode *order = nk_sort(g, scores, 0, room, true), *column = nk_unsqueeze(g, order, 1);
    return (Detections){nk_gather(g, kept, order, 0), NK_WITH_DIM(g, DIV, column, each),
                        nk_gather(g, scores, column, 0)};
}

/* [detections, each, ...] to [1, length, ...]. */
static NkNode *listed(NkGraph *g, NkNode *kept, NkNode *rows, NkDim length) {
    rows = nk_merge_axes(g, or_zeros(g, kept, nk_cast(g, rows, NK_F32)), 0, 2);
    return nk_unsqueeze(g, nk_with_length(g, rows, 0, length), 0);
}

/* Any scores before the classes' are for the background. */
static NkNode *detect(NkGraph *g, NkLiteOp *op) {
    NkDim classes = count_option(op, "num_classes", NAN),
          room = count_option(op, "max_detections", NAN),
          each = count_option(op, "max_classes_per_detection", NAN),
          length = nk_dim_mul(room, each);
    NkNode *boxes = decode_boxes(g, op), *scores = real_rows(g, op, 1, 3);
    nk_require_equal(g, nk_size(scores, 0), nk_size(boxes, 0), "the number of scored boxes");
    scores = nk_slice(g, scores, 1, nk_dim_sub(nk_size(scores, 1), classes), classes, 1);
    Detections d = option(op, "use_regular_nms", 0) != 0
                       ? detect_by_class(g, op, boxes, scores, room)
                       : detect_together(g, op, boxes, scores, room, each);
    nk_lite_give(op, 1, listed(g, d.kept, d.classes, length));
    nk_lite_give(op, 2, listed(g, d.kept, d.scores, length));
    nk_lite_give(op, 3, nk_unsqueeze(g, count_kept(g, d.kept), 0));
    boxes = nk_gather(g, boxes, nk_broadcast(g, nk_unsqueeze(g, d.kept, 1), &d.classes->shape), 0);
    return listed(g, d.kept, boxes, length);
}

const NkLiteOperator nk_lite_detection[] = {
    {"NON_MAX_SUPPRESSION_V4", non_max_suppression, false, .domain = NK_LITE_REAL},
    {"NON_MAX_SUPPRESSION_V5", non_max_suppression, true, .domain = NK_LITE_REAL},
    {"custom TFLite_Detection_PostProcess", detect, .domain = NK_LITE_STORED},
    {0},
};
