/* What the recurrent operators share. Sequences are [steps, batch, size]. */
#ifndef NK_IMPORT_TFLITE_RECURRENT_H
#define NK_IMPORT_TFLITE_RECURRENT_H

#include "import/tflite/operator.h"

/* Replaces each state by its next value. The first is also the step's output. */
typedef void (*NkLiteStep)(NkGraph *g, const void *data, NkNode *input, NkNode **states);

typedef struct NkLiteScan {
    NkLiteStep step;
    const void *data;
    int first_state, state_count; /* inputs of the operator, which are variable tensors */
    bool reverse;
} NkLiteScan;

enum { NK_GATE_INPUT, NK_GATE_FORGET, NK_GATE_CELL, NK_GATE_OUTPUT, NK_LSTM_GATES };

/* One direction of an LSTM. The integers are positions among the operator's inputs. */
typedef struct NkLiteLstm {
    NkLiteOp *op;
    int weights;                      /* the first of seventeen, in the order below */
    int states, norms, extra_weights; /* the last two are zero if absent */
    NkNode *x, *extra;
    bool reverse;
} NkLiteLstm;

enum {
    NK_LSTM_INPUT,
    NK_LSTM_RECURRENT = 4,
    NK_LSTM_PEEPHOLE = 8,
    NK_LSTM_BIAS = 11,
    NK_LSTM_PROJECTION = 15,
    NK_LSTM_PROJECTION_BIAS
};
/* Fields of the options. */
enum { NK_LSTM_ACTIVATION, NK_LSTM_CELL_CLIP, NK_LSTM_PROJECTION_CLIP };

/* Without weights for the input gate, that is one less the forget gate. */
static inline int nk_lite_first_gate(const NkLiteLstm *l) {
    return nk_lite_optional(l->op, l->weights + NK_LSTM_INPUT) ? NK_GATE_INPUT : NK_GATE_FORGET;
}

/* The position of a gate's peephole weights, or zero. */
static inline int nk_lite_peephole(const NkLiteLstm *l, int gate) {
    int index = l->weights + NK_LSTM_PEEPHOLE + gate - (gate == NK_GATE_OUTPUT);
    return gate != NK_GATE_CELL && nk_lite_optional(l->op, index) ? index : 0;
}

/* ops_recurrent.c */
/* Runs the steps over a sequence, keeps the last states for the next run, and gives the outputs. */
NkNode *nk_lite_scan(NkLiteOp *op, NkNode *sequence, NkLiteScan scan);
/* An input's matrix, transposed for use on the right. */
NkNode *nk_lite_matrix(const NkLiteOp *op, int index);
/* The int32 product of `x` with an input's matrix. The bias may be NULL. */
NkNode *nk_lite_sums(const NkLiteOp *op, NkNode *x, int32_t zero_point, int matrix, NkNode *bias);

/* lstm.c, integer_lstm.c */
NkNode *nk_lite_lstm(NkGraph *g, const NkLiteLstm *lstm);
NkNode *nk_lite_integer_lstm(NkGraph *g, const NkLiteLstm *lstm);

#endif
