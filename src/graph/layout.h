/* Shapes, and the strided layouts that views of them resolve to. */
#ifndef NK_GRAPH_LAYOUT_H
#define NK_GRAPH_LAYOUT_H

#include "program/program.h"

typedef struct NkShape {
    int rank;
    NkDim dims[NK_MAX_AXES];
} NkShape;

/* Transposing, slicing, broadcasting, squeezing and unfolding are all one affine map: result axis
 * i moves `step[i]` along source axis `axis[i]`, from the source position `start`. */
typedef struct NkViewMap {
    int axis[NK_MAX_AXES]; /* -1 where the result has size one or repeats */
    NkDim step[NK_MAX_AXES];
    NkDim start[NK_MAX_AXES];
} NkViewMap;

typedef struct NkLayout {
    NkShape shape;
    NkDim strides[NK_MAX_AXES], offset; /* in elements */
} NkLayout;

/* Axes from the outermost in memory to the innermost. */
typedef struct NkOrder {
    int count;
    int axes[NK_MAX_AXES];
} NkOrder;

#define NK_SHAPE(...) ((NkShape){sizeof((NkDim[]){__VA_ARGS__}) / sizeof(NkDim), {__VA_ARGS__}})

NkShape nk_static_shape(const int64_t *sizes, int rank);
NkDim nk_elements(const NkShape *shape);
bool nk_is_static(const NkShape *shape);
bool nk_is_late(const NkShape *shape);
bool nk_same_shape(const NkShape *a, const NkShape *b);
const char *nk_shape_text(NkContext *context, const NkShape *shape);

NkViewMap nk_identity_map(int rank);
/* Whether a view only reorders its source's axes, and adds or drops ones of size one. */
bool nk_is_permutation(const NkViewMap *map, const NkShape *source, const NkShape *result);
NkViewMap nk_inverse_map(const NkViewMap *map, const NkShape *source, const NkShape *result);

NkOrder nk_row_major(int rank);
NkLayout nk_dense_layout(const NkShape *shape, NkOrder order);
NkLayout nk_view_layout(const NkLayout *source, const NkViewMap *map, const NkShape *shape);
/* False when the new shape cannot be had without moving data. */
bool nk_reshape_layout(const NkLayout *source, const NkShape *shape, NkLayout *result);
/* Strides matter only along axes longer than one. */
bool nk_same_strides(const NkLayout *a, const NkLayout *b);
/* The offset of the element at a row-major position of a static layout. */
int64_t nk_offset_of(const NkLayout *layout, int64_t position);

#endif
