/* Parses a scheme. */
#include "quantize/json.h"
#include "quantize/scheme.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *text_at(NkContext *context, const cJSON *object, const char *key) {
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, key));
    if (!text) NK_BAD_SCHEME(context, "'%s' must be given, as a string", key);
    return text;
}

static double number_at(NkContext *context, const cJSON *object, const char *key) {
    double value = cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(object, key));
    if (!(fabs(value) <= FLT_MAX))
        NK_BAD_SCHEME(context, "'%s' must be given, as a finite number without quotes", key);
    return value;
}

static uint64_t checksum_at(NkContext *context, const cJSON *object, const char *key) {
    return strtoull(text_at(context, object, key), NULL, 16);
}

static NkElement type_at(NkContext *context, const cJSON *object, const char *key,
                         bool (*suits)(NkElement)) {
    const char *name = text_at(context, object, key);
    NkText choices = nk_text(context);
    for (NkElement type = NK_F32; type <= NK_I4; type++) {
        if (type != NK_F32 && !suits(type)) continue;
        if (!strcmp(name, nk_element_name(type))) return type;
        nk_print(&choices, " %s", nk_element_name(type));
    }
    NK_BAD_SCHEME(context, "'%s' is '%s', and must be one of:%s", key, name, choices.data);
}

static void read_layer(NkContext *context, const cJSON *entry, NkScheme *scheme) {
    nk_check_keys(context, entry, " weights block ");
    double block = cJSON_HasObjectItem(entry, "block") ? number_at(context, entry, "block") : 0;
    if (block < 0 || block > INT_MAX || block != floor(block))
        NK_BAD_SCHEME(context, "'block' must be a whole number of input channels");
    NkWeightFormat format = {type_at(context, entry, "weights", nk_is_weight_type), (int)block};
    NK_PUSH(context, scheme->layers, (NkLayerScheme){entry->string, .format = format});
}

static void read_activation(NkContext *context, const cJSON *entry, NkScheme *scheme) {
    nk_check_keys(context, entry, " type min max ");
    NkActivationScheme activation = {
        entry->string, .type = type_at(context, entry, "type", nk_is_activation_type)};
    if (activation.type != NK_F32) {
        activation.low = number_at(context, entry, "min");
        activation.high = number_at(context, entry, "max");
    }
    if (activation.low > activation.high) NK_BAD_SCHEME(context, "'min' is above 'max'");
    NK_PUSH(context, scheme->activations, activation);
}

static void read_equalization(NkContext *context, const cJSON *entry, NkScheme *scheme) {
    if (!cJSON_IsString(entry)) NK_BAD_SCHEME(context, "expected a string");
    NK_PUSH(context, scheme->equalizations,
            (NkEqualization){entry->string, nk_from_base64(context, entry->valuestring)});
}

/* The tuning of a layer that the user has deleted is no error. */
static void read_tuning(NkContext *context, const cJSON *entry, NkScheme *scheme) {
    nk_check_keys(context, entry, " checksum bias roundings ");
    for (int i = 0; i < scheme->layers.count; i++)
        if (!strcmp(scheme->layers.items[i].name, entry->string))
            scheme->layers.items[i].tuning =
                (NkTuning){checksum_at(context, entry, "checksum"),
                           nk_from_base64(context, text_at(context, entry, "roundings")),
                           nk_from_base64(context, text_at(context, entry, "bias"))};
}

static void read_section(NkContext *context, const cJSON *document, const char *name,
                         void (*read)(NkContext *, const cJSON *, NkScheme *), NkScheme *scheme) {
    const cJSON *section = cJSON_GetObjectItemCaseSensitive(document, name);
    if (!section) return;
    context->where = name;
    nk_check_keys(context, section, NULL);
    for (const cJSON *entry = section->child; entry; entry = entry->next) {
        context->where = nk_format(context, "'%s' in %s", entry->string, name);
        read(context, entry, scheme);
    }
    context->where = NULL;
}

NkScheme nk_read_scheme(NkContext *context, NkBytes json) {
    const cJSON *document = nk_parse_json(context, json, "the scheme");
    const char *format = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(document, "format"));
    if (!format || strcmp(format, NK_SCHEME_FORMAT) != 0)
        NK_BAD_SCHEME(context, "this is not a scheme from 'nnkiln quantize': it lacks "
                               "\"format\": \"" NK_SCHEME_FORMAT "\"");
    double version = number_at(context, document, "version");
    if (version != NK_SCHEME_VERSION)
        NK_BAD_SCHEME(context, "the scheme has version %g, and this nnkiln reads version %d",
                      version, NK_SCHEME_VERSION);
    nk_check_keys(context, document,
                  " format version model layers activations equalization tuning ");
    NkScheme scheme = {.model_checksum = checksum_at(context, document, "model")};
    read_section(context, document, "layers", read_layer, &scheme);
    read_section(context, document, "activations", read_activation, &scheme);
    read_section(context, document, "equalization", read_equalization, &scheme);
    read_section(context, document, "tuning", read_tuning, &scheme);
    return scheme;
}
