/* What an operator computes, beyond its operands. The graph, the bytecode and the kernels share
 * these structs. Every field is 32 bits, and every enum is stored in modules. */
#ifndef NK_KERNELS_ATTRIBUTES_H
#define NK_KERNELS_ATTRIBUTES_H

#include <stdint.h>

enum { NK_PAD_EXPLICIT, NK_PAD_SAME_UPPER, NK_PAD_SAME_LOWER };
enum { NK_POOL_MAX, NK_POOL_MEAN, NK_POOL_MEAN_WITH_PADDING };

/* Convolution and pooling. Pairs are height, then width. */
typedef struct NkWindow {
    int32_t size[2], stride[2], dilation[2], before[2], after[2];
    int32_t padding; /* SAME replaces `before` and `after` when sizes are dynamic */
    int32_t groups;
    int32_t pooling;
    int32_t planar; /* operands are [N, C, H, W]; for pools and depthwise convolutions */
} NkWindow;

enum { NK_RESIZE_NEAREST, NK_RESIZE_LINEAR, NK_RESIZE_CUBIC };
enum { NK_NEAREST_HALF_DOWN, NK_NEAREST_HALF_UP, NK_NEAREST_FLOOR, NK_NEAREST_CEIL };
enum {
    NK_GRID_HALF_PIXEL,
    NK_GRID_HALF_PIXEL_SYMMETRIC,
    NK_GRID_PYTORCH_HALF_PIXEL,
    NK_GRID_ALIGN_CORNERS,
    NK_GRID_ASYMMETRIC,
    NK_GRID_TF_HALF_PIXEL,
    NK_GRID_CROP
};

typedef struct NkResize {
    int32_t method, grid, rounding, exclude_outside, antialias;
    float scale[2]; /* zero for the ratio of the sizes */
    float cubic;
    float crop_start[2], crop_end[2], outside;
    int32_t planar; /* operands are [N, C, H, W] */
} NkResize;

typedef enum NkReduction {
    NK_REDUCE_SUM,
    NK_REDUCE_MEAN,
    NK_REDUCE_MAX,
    NK_REDUCE_MIN,
    NK_REDUCE_PRODUCT,
    NK_REDUCE_ARG_MAX,
    NK_REDUCE_ARG_MIN
} NkReduction;

/* Reductions, running totals, sorting, softmax and normalisation. */
typedef struct NkLines {
    int32_t axes; /* a bit for each; an instruction names one of its last two */
    int32_t reduction;
    int32_t last_index; /* which of equal extremes wins */
    int32_t logarithm;  /* of softmax, or of a running sum of exponentials */
    int32_t keep_mean;  /* RMS normalisation */
    float epsilon;
} NkLines;

enum { NK_CELL_PLAIN, NK_CELL_GRU, NK_CELL_LSTM };
enum {
    NK_GATE_SIGMOID,
    NK_GATE_TANH,
    NK_GATE_LEAKY,
    NK_GATE_AFFINE,
    NK_GATE_THRESHOLD,
    NK_GATE_SCALED_TANH,
    NK_GATE_HARD_SIGMOID,
    NK_GATE_ELU,
    NK_GATE_SOFTSIGN,
    NK_GATE_SOFTPLUS
};

typedef struct NkCell {
    int32_t kind, reverse;
    int32_t reset_after;   /* GRU: the reset gate scales the recurrent product */
    int32_t couple_forget; /* LSTM: forget = 1 - input */
    int32_t activation[3];
    float alpha[3], beta[3];
    float clip; /* zero for none */
} NkCell;

typedef struct NkIndexing {
    int32_t combine; /* scatter: a function of the old and new values, or zero to replace */
} NkIndexing;

typedef struct NkAttention {
    float scale;
} NkAttention;

/* Quantised weights, which kernels/block_shape.h lays out. */
typedef struct NkCodeBlocks {
    int32_t bits;
    int32_t size;            /* the steps of the depth that share a scale */
    int32_t has_zeros, zero; /* each block has a zero point, or else all have this one */
} NkCodeBlocks;

/* Byte instructions count int8 and uint8 alike in *levels*, from 0 at the type's least value. */
enum {
    NK_SCALE_NONE,
    NK_SCALE_FLOAT, /* a float32 product, with ties to even */
    NK_SCALE_FIXED, /* by mantissa * 2^(shift - 31), rounded twice: see graph/integers.h */
    NK_SCALE_SHIFT  /* (sum + mantissa) >> -shift */
};

/* How an int32 sum becomes a level. A convolution has its own multiplier for each channel. */
typedef struct NkScaling {
    int32_t method, mantissa, shift;
    float scale;
    int32_t zero, low, high;
} NkScaling;

/* ADD, SUB or MUL of two levels less their zeros. A sum's terms are first multiplied by their
 * mantissas, or for the fixed method by 2^NK_HEADROOM and then by their whole multipliers. */
enum { NK_HEADROOM = 20 };
typedef struct NkCombination {
    int32_t function, zeros[2], mantissas[2], shifts[2];
    NkScaling scaling;
} NkCombination;

typedef struct NkByteLayer {
    NkWindow window;
    int32_t input_zero; /* of a mean */
    int32_t ties_away;  /* where floats are rounded */
    NkScaling scaling;
    NkCombination combination;
} NkByteLayer;

typedef union NkAttributes {
    NkWindow window;
    NkByteLayer bytes; /* which starts with its window */
    NkResize resize;
    NkLines lines;
    NkCell cell;
    NkIndexing indexing;
    NkAttention attention;
    NkCodeBlocks blocks;
} NkAttributes;

static inline int nk_gate_count(const NkCell *cell) {
    return cell->kind == NK_CELL_LSTM ? 4 : cell->kind == NK_CELL_GRU ? 3 : 1;
}

#endif
