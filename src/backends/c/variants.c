/* Which parts of the kernels a model needs, and which kernels take too little of its time to be
 * worth their code. kernels/variants.h has the other side. */
#include "kernels/variants.h"
#include "backends/c/emit.h"
#include "kernels/byte_shape.h"

#define PART(name) (1u << NK_PART_##name)

typedef struct Needs {
    NkVectorUnit unit;
    bool threaded, for_size;
    unsigned parts, tiles, byte_tiles;
} Needs;

static NkCall call_of(const NkExecutable *x, int layer) {
    NkCall call;
    nk_resolve(&call, &x->layers[layer], x->bases, x->geometry.items);
    return call;
}

static unsigned raised(unsigned limits, int vectors, int rows) {
    return limits + ((unsigned)nk_max(rows - nk_limit_of(limits, vectors), 0) << 4 * (vectors - 1));
}

/* Adds the tiles of a product with any number of rows up to `most`. */
static unsigned with_strips(const Needs *n, unsigned limits, NkStripWidth width, ptrdiff_t most,
                            ptrdiff_t columns) {
    const int lanes = n->unit.lanes, tallest = (int)nk_min(most, NK_TILE_ROWS);
    for (int rows = n->for_size ? NK_TILE_ROWS : 1; rows <= (n->for_size ? NK_TILE_ROWS : tallest);
         rows++)
        for (ptrdiff_t at = 0, vectors; at < columns; at += vectors * lanes) {
            vectors = width(n->unit, rows, at, nk_div_up(columns - at, lanes));
            const bool is_tail = at + vectors * lanes >= columns && (at || vectors == 3);
            if (n->for_size && is_tail && vectors < nk_usual_vectors(n->unit)) vectors = 1;
            limits = raised(limits, (int)vectors, (int)nk_min(rows, tallest));
        }
    return limits;
}

/* Where it is cut, a piece is any number of panels, with or without the tail. */
static unsigned with_product(const Needs *n, unsigned limits, NkStripWidth width, ptrdiff_t rows,
                             ptrdiff_t columns, bool cut) {
    enum { DISTINCT = 8 * NK_PANEL };
    for (ptrdiff_t at = 0; cut && at <= nk_min(columns, DISTINCT); at += NK_PANEL)
        limits = with_strips(n, with_strips(n, limits, width, rows, at), width, rows,
                             at + columns % NK_PANEL);
    return with_strips(n, limits, width, rows, columns);
}

static void add_product(Needs *n, ptrdiff_t rows, ptrdiff_t columns, bool cut) {
    n->tiles = with_product(n, n->tiles, nk_strip_vectors, rows, columns, cut || n->threaded);
    if (columns % n->unit.lanes) n->parts |= PART(PARTIAL_PRODUCTS);
}

static void add_any_product(Needs *n) {
    for (int tail = 0; tail < NK_PANEL; tail++)
        add_product(n, NK_TILE_ROWS, 8 * NK_PANEL + tail, true);
    n->parts |= PART(RUNNING_SUMS) | PART(RESIDUALS) | PART(VECTOR_MOVES);
}

static void add_depthwise(Needs *n, const NkCall *call) {
    const NkWindow *window = &call->layer->attributes.window;
    if (call->axes[2][3].size % n->unit.lanes) n->parts |= PART(PARTIAL_DEPTHWISE);
    if (call->layer->plan.factor > 1) n->parts |= PART(MULTIPLIERS);
#define NK_ROW(across, step)                                                                       \
    if (window->size[1] == (across) && window->stride[1] == (step))                                \
        n->parts |= PART(WINDOW_##across##_##step);
    if (!n->for_size) {
        NK_DEPTHWISE_WINDOWS(NK_ROW)
    }
#undef NK_ROW
}

static ptrdiff_t group_outputs(const NkCall *call) {
    return call->axes[2][3].size / call->layer->attributes.window.groups;
}

/* A convolution that copies its input takes each row whole, unless that has gaps. */
static bool stages_with_gaps(const NkCall *call) {
    const NkAxis pixels = call->axes[1][NK_WIDTH], channels = call->axes[1][NK_CHANNELS];
    return pixels.stride != (channels.stride == 1 ? channels.size : 1);
}

static void add_layer(Needs *n, const NkCall *call, bool dynamic) {
    const NkPlan *plan = &call->layer->plan;
    const ptrdiff_t rows = dynamic ? NK_TILE_ROWS : nk_count(call->axes[0], nk_rank(call, 0) - 1);
    n->parts |= (plan->residual ? PART(RESIDUALS) : 0) | (plan->slopes ? PART(SLOPES) : 0);
    switch (plan->kernel) {
    case NK_KERNEL_conv:
        add_product(n, rows, plan->factor * group_outputs(call), false);
        if (plan->factor > 1) n->parts |= PART(FOLDS) | PART(VECTOR_MOVES);
        if (dynamic || stages_with_gaps(call)) n->parts |= PART(VECTOR_MOVES);
        break;
    case NK_KERNEL_winograd:
    case NK_KERNEL_toom_cook:
        add_product(n, NK_TILE_ROWS, group_outputs(call), true);
        if ((call->axes[2][2].size | call->axes[2][3].size) % n->unit.lanes)
            n->parts |= PART(PARTIAL_TRANSFORMS);
        break;
    case NK_KERNEL_matmul:
        if (plan->prepacked)
            add_product(n, rows, nk_inner(call, 2, 0).size, false);
        else
            add_any_product(n);
        break;
    case NK_KERNEL_attention:
    case NK_KERNEL_block_matmul:
    case NK_KERNEL_by_tap:
    case NK_KERNEL_recurrent: add_any_product(n); break;
    case NK_KERNEL_byte_conv:
        n->byte_tiles = with_product(n, n->byte_tiles, nk_byte_strip_vectors, rows,
                                     group_outputs(call), n->threaded);
        if (plan->form & NK_FORM_ROW_SUMS) n->byte_tiles = raised(n->byte_tiles, 1, NK_TILE_ROWS);
        break;
    case NK_KERNEL_depthwise: add_depthwise(n, call); break;
    case NK_KERNEL_copy:
    case NK_KERNEL_dots:
    case NK_KERNEL_gather:
    case NK_KERNEL_scatter:
    case NK_KERNEL_slide_planes: n->parts |= PART(VECTOR_MOVES); break;
    default: break;
    }
}

void nk_print_variants(const NkEmitter *e, NkText *text, NkIsa isa) {
    const NkExecutable *x = e->executable;
    // The smallest tile can stand in for any other.
    Needs n = {nk_vector_unit(isa), e->threads > 1, x->target->for_size, 0, 1, 1};
    for (int i = 0; i < x->layer_count; i++) {
        const NkCall call = call_of(x, i);
        add_layer(&n, &call, nk_length(x->facts[i].patches) > 0);
    }
    nk_print(
        text,
        "#define NK_PARTS %#xu\n#define NK_TILE_LIMITS %#xu\n#define NK_BYTE_TILE_LIMITS %#xu\n"
        "#define NK_FOR_SIZE %d\n",
        n.for_size ? n.parts & ~PART(VECTOR_MOVES) : n.parts, n.tiles, n.byte_tiles, n.for_size);
}

/* These are several times slower without their inlining, and several times smaller. */
static bool may_be_compact(int kernel) {
    return kernel == NK_KERNEL_softmax || kernel == NK_KERNEL_reduce ||
           kernel == NK_KERNEL_normalize || kernel == NK_KERNEL_arg_extreme ||
           kernel == NK_KERNEL_pool || kernel == NK_KERNEL_resize ||
           kernel == NK_KERNEL_resize_planes || kernel == NK_KERNEL_cast ||
           kernel == NK_KERNEL_dots || kernel == NK_KERNEL_byte_pool;
}

bool nk_builds_compactly(const NkEmitter *e, int kernel) {
    const double negligible = 4e-4, starting = 1000; // a share of the time, and cycles
    const NkExecutable *x = e->executable;
    if (!may_be_compact(kernel)) return false;
    if (x->target->for_size) return true;
    if (nk_has_slots(e)) return false;
    double own = 0, all = 0;
    for (int i = 0; i < x->layer_count; i++) {
        const NkCall call = call_of(x, i);
        const double cycles =
            starting + (double)nk_count(call.axes[0], nk_rank(&call, 0)) * call.layer->plan.cost;
        all += cycles, own += call.layer->plan.kernel == kernel ? cycles : 0;
    }
    return own < negligible * all;
}
