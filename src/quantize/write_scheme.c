/* Prints a scheme. What a user may edit comes first, an entry to a line, so cJSON prints only the
 * entries. */
#include "quantize/scheme.h"

#include <cjson/cJSON.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

/* Frees the value. */
static void print_value(NkText *text, cJSON *value) {
    char *printed = cJSON_PrintUnformatted(value);
    cJSON_Delete(value);
    if (!printed) nk_fail(text->context, NNKILN_OUT_OF_MEMORY, "out of memory");
    nk_print(text, "%s", printed);
    cJSON_free(printed);
}

static void print_entry(NkText *text, const char *name, cJSON *value) {
    nk_print(text, "%s\n    ", text->data[text->length - 1] == '{' ? "" : ",");
    print_value(text, cJSON_CreateString(name));
    nk_print(text, ": ");
    print_value(text, value);
}

static cJSON *layer_entry(NkWeightFormat format) {
    cJSON *entry = cJSON_CreateObject();
    cJSON_AddStringToObject(entry, "weights", nk_element_name(format.type));
    if (format.block) cJSON_AddNumberToObject(entry, "block", format.block);
    return entry;
}

static cJSON *activation_entry(const NkActivationScheme *activation) {
    cJSON *entry = cJSON_CreateObject();
    cJSON_AddStringToObject(entry, "type", nk_element_name(activation->type));
    cJSON_AddNumberToObject(entry, "min", activation->low);
    cJSON_AddNumberToObject(entry, "max", activation->high);
    return entry;
}

static cJSON *tuning_entry(NkContext *context, const NkTuning *tuning) {
    const char *checksum = nk_format(context, "%016" PRIx64, tuning->checksum),
               *bias = nk_to_base64(context, tuning->bias_changes),
               *roundings = nk_to_base64(context, tuning->roundings);
    cJSON *entry = cJSON_CreateObject();
    cJSON_AddStringToObject(entry, "checksum", checksum);
    cJSON_AddStringToObject(entry, "bias", bias);
    cJSON_AddStringToObject(entry, "roundings", roundings);
    return entry;
}

const char *nk_write_scheme(NkContext *context, const NkScheme *scheme) {
    NkText text = nk_text(context);
    nk_print(&text, "{\n  \"format\": \"%s\",\n  \"version\": %d,\n", NK_SCHEME_FORMAT,
             NK_SCHEME_VERSION);
    nk_print(&text, "  \"model\": \"%016" PRIx64 "\",\n  \"layers\": {", scheme->model_checksum);
    for (int i = 0; i < scheme->layers.count; i++)
        print_entry(&text, scheme->layers.items[i].name,
                    layer_entry(scheme->layers.items[i].format));
    nk_print(&text, "\n  },\n  \"activations\": {");
    for (int i = 0; i < scheme->activations.count; i++)
        print_entry(&text, scheme->activations.items[i].name,
                    activation_entry(&scheme->activations.items[i]));
    nk_print(&text, "\n  },\n  \"equalization\": {");
    for (int i = 0; i < scheme->equalizations.count; i++) {
        const NkEqualization *entry = &scheme->equalizations.items[i];
        print_entry(&text, entry->name, cJSON_CreateString(nk_to_base64(context, entry->factors)));
    }
    nk_print(&text, "\n  },\n  \"tuning\": {");
    for (int i = 0; i < scheme->layers.count; i++) {
        const NkLayerScheme *layer = &scheme->layers.items[i];
        if (layer->tuning.roundings.size || layer->tuning.bias_changes.size)
            print_entry(&text, layer->name, tuning_entry(context, &layer->tuning));
    }
    nk_print(&text, "\n  }\n}\n");
    return text.data;
}

void nk_check_scheme_path(NkContext *context, const char *path) {
    NkContext *scratch = nk_subcontext(context);
    NkBytes old = access(path, F_OK) ? (NkBytes){0} : nk_map_file(scratch, path);
    if (old.size && !memmem(old.data, old.size, NK_SCHEME_FORMAT, strlen(NK_SCHEME_FORMAT)))
        nk_fail(context, NNKILN_BAD_INPUT, "'%s' exists and is not a scheme, so it is left alone",
                path);
    nk_output_open(scratch, path);
    nk_empty(scratch);
}
