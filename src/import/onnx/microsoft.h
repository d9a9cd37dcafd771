/* What the operators of com.microsoft share. */
#ifndef NK_IMPORT_ONNX_MICROSOFT_H
#define NK_IMPORT_ONNX_MICROSOFT_H

#include "import/onnx/operator.h"

/* The real values of input `index`. The inputs `scale` and `zero_point` lie along `axis`, and the
 * second is optional. */
NkNode *nk_dequantized_input(NkOnnxOp *op, int index, int scale, int zero_point, int axis);

#endif
