/* LinearAttention: a recurrence on a state of [batch, heads, key width, value width]. */
#include "import/onnx/composite.h"

enum { MAX_STEPS = 4096 };
enum { QUERY, KEY, VALUE, PAST, DECAY, RATE };

/* Each is [batch, steps, state heads, rows, width]. Only queries have several rows. The decay and
 * the rate may be NULL. */
typedef struct Tokens {
    NkNode *query, *key, *value, *decay, *rate;
} Tokens;

static NkNode *token_input(NkGraph *g, NkOnnxOp *op, int index, NkDim heads) {
    NkNode *x = nk_real_in(op, index), *query = nk_in(op, QUERY);
    nk_require_rank(g, x, 3, "a sequence");
    x = nk_shaped(g, x, NK_SHAPE(nk_size(query, 0), nk_size(query, 1), nk_size(x, 2)),
                  "a sequence");
    return nk_unsqueeze(g, nk_split_into(g, nk_cast(g, x, NK_F32), 2, heads), 3);
}

static NkNode *repeat_heads(NkGraph *g, NkNode *x, NkDim heads) {
    NkShape shape = x->shape;
    shape.dims[3] = nk_dim_div(heads, nk_size(x, 2));
    nk_require_equal(g, heads, nk_dim_mul(shape.dims[2], shape.dims[3]), "'v_num_heads'");
    return nk_unsqueeze(g, nk_merge_axes(g, nk_broadcast(g, x, &shape), 2, 2), 3);
}

static NkNode *read_queries(NkGraph *g, NkOnnxOp *op, NkDim key_heads, NkDim heads) {
    NkNode *x = token_input(g, op, QUERY, nk_dim(nk_count_attribute(op, "q_num_heads", 0, 1)));
    float scale = nk_float(op, "scale", 0);
    x = scale != 0 ? NK_WITH(g, MUL, x, scale)
                   : NK_MAP(g, DIV, x, NK_MAP(g, SQRT, nk_dim_scalar(g, NK_F32, nk_size(x, 4))));
    if (!nk_int(op, "v_num_heads", 0)) return nk_split_into(g, nk_squeeze(g, x, 1u << 3), 2, heads);
    nk_require_equal(g, nk_size(x, 2), key_heads, "'q_num_heads'");
    return repeat_heads(g, x, heads);
}

static Tokens read_tokens(NkGraph *g, NkOnnxOp *op) {
    enum { GATED_DELTA, DELTA, GATED, LINEAR };
    int rule = nk_choice(op, "update_rule", "gated_delta delta gated linear");
    NkDim key_heads = nk_dim(nk_count_attribute(op, "kv_num_heads", 0, 1)),
          heads = nk_dim(nk_count_attribute(op, "v_num_heads", 0, 0));
    if (nk_dim_is(heads, 0)) heads = key_heads;
    Tokens t = {.query = read_queries(g, op, key_heads, heads),
                .key = repeat_heads(g, token_input(g, op, KEY, key_heads), heads),
                .value = token_input(g, op, VALUE, heads)};
    if ((rule == GATED_DELTA || rule == GATED) != (nk_optional(op, DECAY) != NULL) ||
        (rule <= DELTA) != (nk_optional(op, RATE) != NULL))
        NK_INVALID(g, "the decay and beta inputs do not match 'update_rule'");
    if (nk_optional(op, DECAY))
        t.decay = nk_broadcast(g, NK_MAP(g, EXP, token_input(g, op, DECAY, heads)), &t.key->shape);
    if (nk_optional(op, RATE))
        t.rate = nk_broadcast(g, nk_move_axis(g, token_input(g, op, RATE, nk_dim(1)), 4, 2),
                              &t.value->shape);
    return t;
}

static NkNode *next_state(NkGraph *g, const Tokens *t, NkDim step, NkNode *state) {
    NkNode *key = nk_pick(g, t->key, 1, step), *update = nk_pick(g, t->value, 1, step);
    if (t->decay)
        state = NK_MAP(g, MUL, state, nk_move_axis(g, nk_pick(g, t->decay, 1, step), 2, 3));
    if (t->rate)
        update = NK_MAP(g, MUL, NK_MAP(g, SUB, update, nk_matmul(g, key, state)),
                        nk_pick(g, t->rate, 1, step));
    return NK_MAP(g, ADD, state, NK_MAP(g, MUL, nk_move_axis(g, key, 2, 3), update));
}

/* Stacks a tensor from each step along axis 1. `like` stands for them when there are none. */
static NkNode *over_steps(NkGraph *g, NkNode *const *parts, int steps, NkNode *like) {
    return steps ? nk_stack(g, parts, steps, 1)
                 : nk_slice(g, nk_unsqueeze(g, like, 1), 1, nk_dim(0), nk_dim(0), 1);
}

NkNode *nk_onnx_linear_attention(NkGraph *g, NkOnnxOp *op) {
    nk_attribute(op, "chunk_size"); // a hint, which changes no result
    Tokens t = read_tokens(g, op);
    if (nk_size(t.key, 1).sum || nk_size(t.key, 1).constant > MAX_STEPS)
        NK_UNSUPPORTED(g,
                       "the steps are unrolled, so the length must be fixed and at most %d; "
                       "set it with --shape",
                       MAX_STEPS);
    int steps = (int)nk_size(t.key, 1).constant;
    NkShape shape =
        NK_SHAPE(nk_size(t.key, 0), nk_size(t.key, 2), nk_size(t.key, 4), nk_size(t.value, 4));
    NkNode *past = nk_optional(op, PAST) ? nk_shaped(g, nk_in(op, PAST), shape, "the state")
                                         : nk_filled(g, nk_in(op, QUERY)->element, &shape, 0);
    NkNode *state = nk_cast(g, past, NK_F32), **states = NK_NEW(g->context, NkNode *, steps),
           **outputs = NK_NEW(g->context, NkNode *, steps);
    for (int i = 0; i < steps; i++) {
        states[i] = state = next_state(g, &t, nk_dim(i), state);
        outputs[i] = nk_matmul(g, nk_pick(g, t.query, 1, nk_dim(i)), state);
    }
    nk_give(op, 1, nk_cast(g, state, past->element));
    if (nk_wants(op, 2))
        nk_give(op, 2, nk_cast(g, over_steps(g, states, steps, state), past->element));
    shape.dims[2] = nk_size(t.query, 3);
    NkNode *y = over_steps(g, outputs, steps, nk_filled(g, NK_F32, &shape, 0));
    return nk_narrowed(op, nk_merge_axes(g, y, 2, 3));
}
