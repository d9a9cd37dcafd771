/* Sparse weights. Each level of a tree is one axis, or one axis within a block, and is dense or
 * lists the positions under each parent. The leaves are the stored values, in order. */
#include "import/tflite/model.h"

enum { MAX_LEVELS = 2 * NNKILN_MAX_RANK, MAX_ELEMENTS = 1 << 30 };

typedef struct Level {
    bool is_listed;
    int64_t size, stride;
    NkFlatVector starts, positions;
} Level;

typedef struct Tree {
    NkGraph *g;
    Level levels[MAX_LEVELS];
    int depth;
    NkBytes values; /* those not yet placed */
    size_t width;
    uint8_t *dense;
    int64_t steps_left; /* lists may overlap, which could take for ever */
} Tree;

static _Noreturn void malformed(NkGraph *g) {
    NK_INVALID(g, "a sparse tensor's indices do not suit its shape and values");
}

static NkFlatVector index_vector(NkFlatTable level, int field) {
    enum { INT32 = 1, UINT16 };
    int64_t type = nk_flat_integer(level, field, 1, 0);
    return nk_flat_vector(nk_flat_table(level, field + 1), 0,
                          type == INT32    ? 4
                          : type == UINT16 ? 2
                                           : 1);
}

static int64_t index_at(NkFlatVector vector, int64_t at) {
    return nk_flat_integer_at(vector, at) & (((int64_t)1 << 8 * vector.width) - 1);
}

static Level read_level(NkFlatTable table) {
    enum { FORMAT, SIZE, STARTS, POSITIONS = 4 };
    return (Level){nk_flat_integer(table, FORMAT, 1, 0), nk_flat_integer(table, SIZE, 4, 0), 0,
                   index_vector(table, STARTS), index_vector(table, POSITIONS)};
}

static void read_levels(Tree *tree, NkFlatTable sparsity, const NkShape *shape) {
    NkFlatVector order = nk_flat_vector(sparsity, 0, 4), blocked = nk_flat_vector(sparsity, 1, 4),
                 tables = nk_flat_vector(sparsity, 2, 4);
    Level *of_axis[MAX_LEVELS] = {0};
    if (blocked.count > shape->rank) malformed(tree->g);
    tree->depth = shape->rank + blocked.count;
    for (int i = 0; i < tree->depth; i++) {
        int64_t axis = nk_flat_integer_at(order, i);
        if (axis < 0 || axis >= tree->depth || of_axis[axis]) malformed(tree->g);
        tree->levels[i] = read_level(nk_flat_item(tables, i, "sparse axis"));
        of_axis[axis] = &tree->levels[i];
    }
    NkLayout layout = nk_dense_layout(shape, nk_row_major(shape->rank));
    for (int i = 0; i < shape->rank; i++)
        of_axis[i]->size = shape->dims[i].constant, of_axis[i]->stride = layout.strides[i].constant;
    for (int i = 0; i < blocked.count; i++) {
        Level *inner = of_axis[shape->rank + i],
              *outer = of_axis[nk_axis(tree->g, nk_flat_integer_at(blocked, i), shape->rank)];
        if (inner->size < 1 || outer->size % inner->size) malformed(tree->g);
        inner->stride = outer->stride, outer->stride *= inner->size, outer->size /= inner->size;
    }
}

static void place(Tree *tree, int depth, int64_t parent, int64_t offset) {
    if (--tree->steps_left < 0) malformed(tree->g);
    if (depth == tree->depth) {
        if (tree->values.size < tree->width) malformed(tree->g);
        memcpy(tree->dense + (size_t)offset * tree->width, tree->values.data, tree->width);
        tree->values.data += tree->width, tree->values.size -= tree->width;
        return;
    }
    const Level *level = &tree->levels[depth];
    int64_t first = level->is_listed ? index_at(level->starts, parent) : parent * level->size,
            end = level->is_listed ? index_at(level->starts, parent + 1) : first + level->size;
    for (int64_t child = first; child < end; child++) {
        int64_t position = level->is_listed ? index_at(level->positions, child) : child - first;
        if (position >= level->size) malformed(tree->g);
        place(tree, depth + 1, child, offset + position * level->stride);
    }
}

NkNode *nk_lite_densify(NkGraph *g, NkNode *values, NkFlatTable sparsity, const NkShape *shape) {
    int64_t count = nk_elements(shape).constant;
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i].constant < 1) malformed(g);
    if (count > MAX_ELEMENTS)
        NK_UNSUPPORTED(g, "a sparse tensor has more than %d elements", MAX_ELEMENTS);
    Tree tree = {g, .values = values->data, .width = (size_t)nk_element_bytes(values->element),
                 .steps_left = count * (MAX_LEVELS + 1)};
    read_levels(&tree, sparsity, shape);
    tree.dense = nk_allocate(g->context, (size_t)count, tree.width);
    place(&tree, 0, 0, 0);
    return nk_constant(g, values->element, shape, tree.dense);
}
