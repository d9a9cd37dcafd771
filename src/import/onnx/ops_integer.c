#include "import/onnx/operator.h"

const NkOnnxOperator nk_onnx_integer[] = {{0}};
