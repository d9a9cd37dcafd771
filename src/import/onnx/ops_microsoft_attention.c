#include "import/onnx/operator.h"

const NkOnnxOperator nk_onnx_microsoft_attention[] = {{0}};
