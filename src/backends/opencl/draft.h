/* One launch as it is put together: the macros that specialise its kernel file, and its arguments.
 */
#ifndef NK_OPENCL_DRAFT_H
#define NK_OPENCL_DRAFT_H

#include "backends/opencl/plan.h"

typedef struct NkClDraft {
    NkClPlanner *planner;
    NkContext *context;
    int layer;
    const NkInstruction *instruction;
    NkCall call; /* at typical sizes */
    NkClVariant variant;
    NkClLaunch launch;
    NkText macros, functions, extents[NK_CL_EXTENTS];
    NkText parameters, opened, operands, names; /* the four ways to spell the arguments */
    NK_LIST(int32_t) slots;                     /* that are parameters */
} NkClDraft;

NkClDraft *nk_cl_draft(NkClPlanner *p, int layer, NkClShape shape);
/* Adds the launch, with the kernel of kernels/FILE.cl. */
void nk_cl_add_launch(NkClDraft *d, const char *file);

void nk_cl_define(NkClDraft *d, const char *name, const char *format, ...) NK_PRINTF(3, 4);
void nk_cl_define_number(NkClDraft *d, const char *name, int64_t value);
void nk_cl_define_float(NkClDraft *d, const char *name, float value);
void nk_cl_define_scalar(NkClDraft *d, const char *name, NkScalar scalar);
/* A number, or the name of the parameter that has it. A slot may also be NK_CL_FIRST_ROW. */
const char *nk_cl_scalar(NkClDraft *d, NkScalar scalar);
/* The offset of item `index` of some axes, counted in row-major order. */
const char *nk_cl_offset(NkClDraft *d, const NkScalarAxis *axes, int count, const char *index);

void nk_cl_multiply_extent(NkClDraft *d, int extent, NkScalar size, int64_t unit);
/* By the sizes of the output's axes from `first` up to `end`. */
void nk_cl_extend_by_output(NkClDraft *d, int extent, int first, int end);

/* OpenCL C's name for how an element is stored. Bits are unsigned, and only moved. */
const char *nk_cl_type(NkElement element, bool as_bits);
void nk_cl_pass_buffer(NkClDraft *d, const char *name, const char *type, NkClArgument place);
void nk_cl_pass_number(NkClDraft *d, const char *name, NkClArgument number);
/* Returns where the piece lies, or an equal one that has the same `key`. */
NkClArgument nk_cl_add_piece(NkClPlanner *p, NkClPiece piece, const void *key, size_t key_bytes);
NkClArgument nk_cl_place_of(NkClDraft *d, int operand);
/* Passes an operand as `name`, with the macros that describe its type. */
const char *nk_cl_pass(NkClDraft *d, const char *name, int operand, bool as_bits);
/* The same with X_ROW and X_STEP, over as many axes as the output has, or the operand if fewer. */
const char *nk_cl_pass_rows(NkClDraft *d, const char *name, int operand, bool as_bits);
/* Passes the output, and what the layer's expression reads, for kernels/finish.cl. */
void nk_cl_pass_output(NkClDraft *d);
void nk_cl_print_evaluate(NkClDraft *d, NkExpression expression);

static inline NkScalar nk_cl_fixed(int64_t value) { return (NkScalar){value, false}; }
static inline bool nk_cl_is(NkScalar scalar, int64_t value) {
    return !scalar.in_slot && scalar.value == value;
}
static inline NkClArgument nk_cl_argument(int base, NkScalar scalar) {
    return (NkClArgument){base, scalar.in_slot ? (int32_t)scalar.value : NK_CL_FIXED,
                          scalar.in_slot ? 0 : scalar.value};
}

/* Counts back from the innermost axis, which is 0. */
static inline NkScalarAxis nk_cl_inner(const NkClDraft *d, int operand, int back) {
    const NkReference *reference = &d->instruction->operands[operand];
    return reference->axes[reference->rank - 1 - back];
}

/* source.c */
/* The first two texts. The second ends every variant. */
enum { NK_CL_PRELUDE, NK_CL_UNDEFINES };
/* Adds a file's text to the variant's parts, after those that it includes. */
void nk_cl_add_file(NkClPlanner *p, const char *path);
void nk_cl_add_text(NkClPlanner *p, const char *text);
const char *nk_cl_prelude(NkClPlanner *p);
const char *nk_cl_integer_function(int function);

/* Each adds the launches of one layer. */
typedef void (*NkClPlanLayer)(NkClPlanner *p, int layer);

/* plan_rows.c */
void nk_cl_plan_copy(NkClPlanner *p, int layer);
void nk_cl_plan_cast(NkClPlanner *p, int layer);
void nk_cl_plan_iota(NkClPlanner *p, int layer);
void nk_cl_plan_map(NkClPlanner *p, int layer);
void nk_cl_plan_gather(NkClPlanner *p, int layer);
void nk_cl_plan_lines(NkClPlanner *p, int layer);
void nk_cl_plan_attention(NkClPlanner *p, int layer);
/* A draft whose work is each vector of the output. */
NkClDraft *nk_cl_draft_rows(NkClPlanner *p, int layer, NkClShape shape);

/* plan_bytes.c */
void nk_cl_plan_byte_map(NkClPlanner *p, int layer);
void nk_cl_plan_byte_round(NkClPlanner *p, int layer);
void nk_cl_plan_byte_softmax(NkClPlanner *p, int layer);
void nk_cl_define_scaling(NkClDraft *d, const char *prefix, const NkScaling *scaling);
void nk_cl_pass_combination(NkClDraft *d, int other);

/* plan_windows.c */
void nk_cl_plan_pool(NkClPlanner *p, int layer);
void nk_cl_plan_resize(NkClPlanner *p, int layer);
/* Passes the input as an image, and defines the window. */
void nk_cl_pass_window(NkClDraft *d);

/* plan_products.c */
void nk_cl_plan_matmul(NkClPlanner *p, int layer);
void nk_cl_plan_conv(NkClPlanner *p, int layer);
/* Passes the output and all that kernels/drain.cl reads. */
void nk_cl_pass_drain(NkClDraft *d, int groups);

/* plan_winograd.c. Returns false, having added nothing, if another method is better. */
bool nk_cl_plan_winograd(NkClPlanner *p, int layer);

/* pack.c */
int64_t nk_cl_piece_bytes(const NkClPlanner *p, NkClPiece piece);
NkElement nk_cl_winograd_element(const NkCall *call);

#endif
