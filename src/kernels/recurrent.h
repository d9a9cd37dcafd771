/* One direction of an LSTM, GRU or plain recurrent layer. The inputs' share of the gates is an
 * earlier matmul. Gates are in ONNX's order: i o f c for LSTM, z r h for GRU.
 *
 *   0 out       [T + 2, B, H]: each step, then the last hidden state and the last cell state
 *   1 gates     [T, B, G H]
 *   2 weights   [H, G H], packed with each gate padded to whole panels
 *   3 extra     [3 H]: LSTM's peepholes, or first GRU's bias inside the reset gate
 *   4, 5        [B, H]: the first hidden and cell states
 *   6 lengths   [B] of int32 */
#ifndef NK_KERNELS_RECURRENT_H
#define NK_KERNELS_RECURRENT_H

#include "kernels/move.h"
#include "kernels/product.h"

NK_SHARED vf nk_unusual_gate(int kind, vf alpha, vf beta, vf x) {
    vf zero = vf_set(0), one = vf_set(1);
    switch (kind) {
    case NK_GATE_LEAKY: return vf_select(vf_less(x, zero), vf_mul(x, alpha), x);
    case NK_GATE_AFFINE: return vf_fma(x, alpha, beta);
    case NK_GATE_THRESHOLD: return vf_select(vf_less(alpha, x), x, zero);
    case NK_GATE_SCALED_TANH: return vf_mul(alpha, vf_tanh(vf_mul(beta, x)));
    case NK_GATE_HARD_SIGMOID: return vf_clamp(vf_fma(x, alpha, beta), zero, one);
    case NK_GATE_ELU: return vf_select(vf_less(x, zero), vf_mul(alpha, vf_sub(vf_exp(x), one)), x);
    case NK_GATE_SOFTSIGN: return vf_div(x, vf_add(one, vf_abs(x)));
    default: return vf_softplus(x);
    }
}

/* The clip applies to the gates, but not to the cell state on its way out. */
NK_INLINE vf nk_activate(const NkCell *cell, const int which, vf x) {
    if (which < 2 && cell->clip > 0) x = vf_clamp(x, vf_set(-cell->clip), vf_set(cell->clip));
    if (cell->activation[which] == NK_GATE_SIGMOID) return vf_sigmoid(x);
    if (cell->activation[which] == NK_GATE_TANH) return vf_tanh(x);
    return nk_unusual_gate(cell->activation[which], vf_set(cell->alpha[which]),
                           vf_set(cell->beta[which]), x);
}

/* One sequence at one step. */
typedef struct NkCellRow {
    const float *inputs, *extra;
    float *products, *hidden, *state, *out;
    ptrdiff_t size, padded;
} NkCellRow;

NK_INLINE vf nk_gate_sum(const NkCellRow *row, int gate, ptrdiff_t at, int n) {
    return vf_add(vf_load_n(row->inputs + gate * row->size + at, n),
                  vf_load(row->products + gate * row->padded + at));
}

NK_INLINE vf nk_lstm_gate(const NkCell *cell, const NkCellRow *row, int gate, vf state,
                          ptrdiff_t at, int n) {
    vf peephole = vf_load_n(row->extra + gate * row->size + at, n);
    return nk_activate(cell, 0, vf_fma(peephole, state, nk_gate_sum(row, gate, at, n)));
}

NK_INLINE vf nk_lstm_cell(const NkCell *cell, const NkCellRow *row, ptrdiff_t at, int n) {
    vf state = vf_load_n(row->state + at, n), input = nk_lstm_gate(cell, row, 0, state, at, n);
    vf forget =
        cell->couple_forget ? vf_sub(vf_set(1), input) : nk_lstm_gate(cell, row, 2, state, at, n);
    state = vf_fma(forget, state, vf_mul(input, nk_activate(cell, 1, nk_gate_sum(row, 3, at, n))));
    vf_store_n(row->state + at, state, n);
    return vf_mul(nk_lstm_gate(cell, row, 1, state, at, n), nk_activate(cell, 2, state));
}

NK_INLINE vf nk_gru_cell(const NkCell *cell, const NkCellRow *row, ptrdiff_t at, int n) {
    vf recurrent =
        vf_add(vf_load(row->products + 2 * row->padded + at), vf_load_n(row->extra + at, n));
    if (cell->reset_after)
        recurrent = vf_mul(recurrent, nk_activate(cell, 0, nk_gate_sum(row, 1, at, n)));
    vf candidate =
        nk_activate(cell, 1, vf_add(vf_load_n(row->inputs + 2 * row->size + at, n), recurrent));
    vf update = nk_activate(cell, 0, nk_gate_sum(row, 0, at, n));
    return vf_fma(update, vf_sub(vf_load_n(row->hidden + at, n), candidate), candidate);
}

/* Leaves reset * hidden where the reset gate's products were. */
static void nk_reset_hidden(const NkCell *cell, const NkCellRow *row) {
    for (ptrdiff_t at = 0; at < row->size; at += NK_LANES) {
        int n = nk_lanes(row->size - at);
        vf reset = nk_activate(cell, 0, nk_gate_sum(row, 1, at, n));
        vf_store(row->products + row->padded + at, vf_mul(reset, vf_load_n(row->hidden + at, n)));
    }
}

static void nk_advance_cell(const NkCell *cell, const NkCellRow *row) {
    for (ptrdiff_t at = 0; at < row->size; at += NK_LANES) {
        int n = nk_lanes(row->size - at);
        vf hidden = cell->kind == NK_CELL_LSTM  ? nk_lstm_cell(cell, row, at, n)
                    : cell->kind == NK_CELL_GRU ? nk_gru_cell(cell, row, at, n)
                                                : nk_activate(cell, 0, nk_gate_sum(row, 0, at, n));
        vf_store(row->hidden + at, hidden);
        vf_store_n(row->out + at, hidden, n);
    }
}

NK_INLINE float *nk_sequence_at(const NkCall *call, int operand, ptrdiff_t step, ptrdiff_t item) {
    const NkAxis *axes = call->axes[operand];
    return (float *)call->data[operand] + step * axes[0].stride + item * axes[1].stride;
}

NK_INLINE ptrdiff_t nk_sequence_length(const NkCall *call, ptrdiff_t item) {
    return ((const int32_t *)call->data[6])[item * call->axes[6][0].stride];
}

/* Each sequence has a row of scratch: its gates' products, then its hidden state. */
NK_INLINE NkCellRow nk_cell_row(const NkCall *call, float *scratch, ptrdiff_t step,
                                ptrdiff_t item) {
    ptrdiff_t size = call->axes[0][2].size, padded = nk_round_up(size, NK_PANEL);
    return (NkCellRow){nk_sequence_at(call, 1, step, item),
                       (const float *)call->data[3],
                       scratch,
                       scratch + nk_gate_count(&call->layer->attributes.cell) * padded,
                       nk_sequence_at(call, 0, call->axes[1][0].size + 1, item),
                       nk_sequence_at(call, 0, step, item),
                       size,
                       padded};
}

static void nk_recurrent_block(const NkCall *call, NkSpan items, float *scratch) {
    const NkCell *cell = &call->layer->attributes.cell;
    ptrdiff_t steps = call->axes[1][0].size, size = call->axes[0][2].size,
              padded = nk_round_up(size, NK_PANEL);
    ptrdiff_t width = nk_gate_count(cell) * padded, stride = width + padded;
    bool two_products = cell->kind == NK_CELL_GRU && !cell->reset_after;
    NkAxis rows = {nk_length(items), stride}, depth = {size, 1};
    NkProduct gates =
        nk_product(scratch + width, rows, depth, scratch, width - two_products * padded, stride);
    nk_product_reads(&gates, call, 0);
    for (ptrdiff_t i = items.begin; i < items.end; i++) {
        nk_move_floats(scratch + (i - items.begin) * stride + width, nk_at(call, 4, 1, i), size);
        nk_move_floats(nk_sequence_at(call, 0, steps + 1, i), nk_at(call, 5, 1, i), size);
    }
    for (ptrdiff_t count = 0; count < steps; count++) {
        ptrdiff_t step = cell->reverse ? steps - 1 - count : count;
        nk_multiply(&gates);
        if (two_products) {
            for (ptrdiff_t i = items.begin; i < items.end; i++) {
                NkCellRow row = nk_cell_row(call, scratch + (i - items.begin) * stride, step, i);
                nk_reset_hidden(cell, &row);
            }
            NkProduct candidate =
                nk_product(scratch + padded, rows, depth, scratch + 2 * padded, padded, stride);
            nk_product_reads(&candidate, call, 2 * padded * size);
            nk_multiply(&candidate);
        }
        for (ptrdiff_t i = items.begin; i < items.end; i++) {
            NkCellRow row = nk_cell_row(call, scratch + (i - items.begin) * stride, step, i);
            if (step < nk_sequence_length(call, i))
                nk_advance_cell(cell, &row);
            else
                nk_fill_floats(row.out, vf_set(0), size);
        }
    }
    for (ptrdiff_t i = items.begin; i < items.end; i++)
        nk_move_floats(nk_sequence_at(call, 0, steps, i),
                       scratch + (i - items.begin) * stride + width, size);
}

static NkOutcome nk_run_recurrent(const NkCall *call, const NkWorker *worker) {
    NkSpan items = nk_share(worker, call->axes[0][1].size, 1);
    ptrdiff_t block = call->layer->plan.block[0];
    for (ptrdiff_t i = items.begin; i < items.end; i += block)
        nk_recurrent_block(call, (NkSpan){i, nk_min(i + block, items.end)}, worker->scratch);
    return NK_DONE;
}

#endif
