/* Floats that are really bytes with a scale and a zero point, as quantised ONNX has them. */
#ifndef NK_PASSES_CODED_H
#define NK_PASSES_CODED_H

#include "graph/bytes.h"
#include "passes/passes.h"

/* real = scale * (bytes - zero_point). The last two have one element. */
typedef struct NkCoded {
    NkNode *bytes, *scale, *zero_point;
} NkCoded;

typedef struct NkByteCode {
    float scale;
    int32_t zero; /* a level */
} NkByteCode;

/* Whether x is such a tensor, or only selects from one. */
bool nk_find_coded(NkGraph *g, NkNode *x, NkCoded *coded);
/* Whether the parameters are constants, with a scale that is a positive, normal number. */
bool nk_is_fixed_code(const NkNode *scale, const NkNode *zero_point, NkByteCode *code);

/* The integers under any annotations. */
static inline NkNode *nk_stored(NkNode *x) {
    while (x->op == NK_OP_annotate) x = x->inputs[0];
    return x;
}

/* expand_quantization.c: input 1 or 2 of a quantised node, lined up with its elements. */
NkNode *nk_parameter_of(NkGraph *g, const NkNode *quantized, int input, NkElement element);

#endif
