/* The parts of the nnkiln domain that have their own files. Their rows are in ops_nnkiln.c. */
#ifndef NK_IMPORT_ONNX_OPS_NNKILN_H
#define NK_IMPORT_ONNX_OPS_NNKILN_H

#include "import/onnx/operator.h"

/* ops_nnkiln_images.c */
NkNode *nk_import_reorder(NkGraph *g, NkOnnxOp *op);
NkNode *nk_import_reduce_window(NkGraph *g, NkOnnxOp *op);
NkNode *nk_import_resize_image(NkGraph *g, NkOnnxOp *op);
NkNode *nk_import_upsample_nearest(NkGraph *g, NkOnnxOp *op);
NkNode *nk_import_space_to_batch(NkGraph *g, NkOnnxOp *op);
NkNode *nk_import_batch_to_space(NkGraph *g, NkOnnxOp *op);

/* ops_nnkiln_quantization.c */
NkNode *nk_import_range_of(NkGraph *g, NkOnnxOp *op);
NkNode *nk_import_quant_param_of(NkGraph *g, NkOnnxOp *op);
NkNode *nk_import_fake_quantize(NkGraph *g, NkOnnxOp *op);

/* ops_nnkiln_shapes.c */
typedef enum NkShapeRule {
    NK_RULE_BROADCAST,
    NK_RULE_CONV,
    NK_RULE_CONV_TRANSPOSE,
    NK_RULE_MATMUL,
    NK_RULE_RESHAPE,
    NK_RULE_SQUEEZE,
    NK_RULE_TRANSPOSE,
    NK_RULE_UNSQUEEZE
} NkShapeRule;

NkNode *nk_import_shape_rule(NkGraph *g, NkOnnxOp *op);
NkNode *nk_import_get_paddings(NkGraph *g, NkOnnxOp *op);

#endif
