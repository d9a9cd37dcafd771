/* What the families of composite operators share. */
#ifndef NK_IMPORT_ONNX_COMPOSITE_H
#define NK_IMPORT_ONNX_COMPOSITE_H

#include "graph/integers.h"
#include "import/onnx/operator.h"

/* A composite reads half precision as float32, and rounds once, to its first input's type. */
static inline NkNode *nk_wide_in(NkOnnxOp *op, int index) {
    return nk_widened(op->g, nk_in(op, index));
}
static inline NkNode *nk_narrowed(NkOnnxOp *op, NkNode *y) {
    return nk_cast(op->g, y, nk_in(op, 0)->element);
}

/* composite.c */
/* The same as nk_wide_in, for an input that must be floating-point. */
NkNode *nk_real_in(NkOnnxOp *op, int index);
/* An attribute that is a small count. It is required if `fallback` is out of range. */
int32_t nk_count_attribute(NkOnnxOp *op, const char *name, int64_t fallback, int64_t least);
/* An input of one integer, which the compiler must be able to work out. */
NkDim nk_known_scalar(NkOnnxOp *op, int index);
int nk_known_axis(NkOnnxOp *op, int index, int rank);
/* The window attributes for one of `count` spatial axes, as a window's first axis. */
NkWindow nk_axis_window(NkOnnxOp *op, int axis, int count);

/* ops_windows.c: Conv's attributes and layouts, around a two-dimensional convolution. */
NkNode *nk_onnx_convolve(NkOnnxOp *op, NkConvolve convolve, NkNode *x, NkNode *filter,
                         NkNode *bias);
/* The same for integers, with at most two spatial axes. The bias may be NULL. */
NkNode *nk_onnx_convolve_integers(NkOnnxOp *op, NkIntegerOperands in);

/* Operators with files of their own, which a family's table names. */
NkNode *nk_onnx_linear_attention(NkGraph *g, NkOnnxOp *op);
NkNode *nk_onnx_dequantize_packed(NkGraph *g, NkOnnxOp *op);
NkNode *nk_onnx_pack(NkGraph *g, NkOnnxOp *op);
NkNode *nk_onnx_unpack(NkGraph *g, NkOnnxOp *op);
NkNode *nk_onnx_roi_align(NkGraph *g, NkOnnxOp *op);
NkNode *nk_onnx_max_roi_pool(NkGraph *g, NkOnnxOp *op);

#endif
