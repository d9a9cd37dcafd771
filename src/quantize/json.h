/* Reads JSON that people edit, so a misspelt or repeated key is an error. */
#ifndef NK_QUANTIZE_JSON_H
#define NK_QUANTIZE_JSON_H

#include "base/file.h"

#include <cjson/cJSON.h>

/* `what` names the document in messages. It lasts as long as the context. */
cJSON *nk_parse_json(NkContext *context, NkBytes json, const char *what);
/* `allowed` has a space on each side of each key, or is NULL to allow any. */
void nk_check_keys(NkContext *context, const cJSON *object, const char *allowed);

#endif
