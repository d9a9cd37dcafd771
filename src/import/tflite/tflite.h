/* The TFLite importer. */
#ifndef NK_IMPORT_TFLITE_TFLITE_H
#define NK_IMPORT_TFLITE_TFLITE_H

#include "import/inputs.h"

bool nk_is_tflite(NkBytes bytes);
/* With no `signature`, takes "serving_default" or else the first. */
void nk_import_tflite(NkInputs *inputs, NkBytes file, const char *signature);

#endif
