/* The ONNX importer. */
#ifndef NK_IMPORT_ONNX_ONNX_H
#define NK_IMPORT_ONNX_ONNX_H

#include "import/inputs.h"

bool nk_is_onnx(NkBytes bytes);
/* `path` locates external data, and is NULL for a model in memory. */
const nnkiln_metadata *nk_read_onnx_metadata(NkContext *context, NkBytes model);
void nk_import_onnx(NkInputs *inputs, NkBytes model, const char *path);

/* A TensorProto, which may point into `message`. */
typedef struct NkOnnxTensor {
    const char *name;
    nnkiln_tensor value;
} NkOnnxTensor;

typedef struct NkExternalData {
    const char *model_path;
    NkTable files;
} NkExternalData;

NkOnnxTensor nk_read_onnx_tensor(NkContext *context, NkBytes message, NkExternalData *external);
NkElement nk_onnx_element(NkContext *context, int64_t number);

#endif
