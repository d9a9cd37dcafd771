#include "import/onnx/operator.h"

const NkOnnxOperator nk_onnx_sampling[] = {{0}};
