/* Control flow that the compiler can decide. */
#include "import/onnx/operator.h"

static NkNode *import_if(NkGraph *g, NkOnnxOp *op) {
    NkIntegers condition = nk_integers(op, NULL, 0);
    if (condition.count != 1) NK_INVALID(g, "the condition must be one value");
    nk_attribute(op, condition.items[0] ? "else_branch" : "then_branch");
    NkNodes outputs =
        nk_import_subgraph(op, condition.items[0] ? "then_branch" : "else_branch", NULL, 0);
    if (outputs.count != op->output_count)
        NK_INVALID(g, "the branch has %d outputs, not %d", outputs.count, op->output_count);
    for (int i = 0; i < outputs.count; i++) op->outputs[i] = outputs.items[i];
    return op->outputs[0];
}

const NkOnnxOperator nk_onnx_control[] = {{"If", import_if, 0}, {0}};
