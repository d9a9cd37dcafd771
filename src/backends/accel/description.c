/* Reads an accelerator's description. People write these, so an unknown key is an error. */
#include "backends/accel/description.h"

#include "backends/c/emit.h"
#include "quantize/json.h"

#include <stdlib.h>
#include <unistd.h>

#define REFUSE(context, ...) nk_fail(context, NNKILN_BAD_INPUT, __VA_ARGS__)
#define PRESETS "backends/accel/presets/"

enum { FORMAT_VERSION = 0 };

typedef struct Section {
    NkContext *context;
    const cJSON *object; /* NULL if it is absent */
    const char *path;
} Section;

static const cJSON *item_of(Section s, const char *key) {
    return cJSON_GetObjectItemCaseSensitive(s.object, key);
}

static Section section_of(Section parent, const char *key, const char *keys) {
    const Section s = {parent.context, item_of(parent, key),
                       nk_format(parent.context, "%s%s.", parent.path, key)};
    parent.context->where = nk_format(parent.context, "'%s%s'", parent.path, key);
    if (s.object) nk_check_keys(s.context, s.object, keys);
    parent.context->where = NULL;
    return s;
}

static double number_of(Section s, const char *key, double usual, double low) {
    const double high = 1e12,
                 value = item_of(s, key) ? cJSON_GetNumberValue(item_of(s, key)) : usual;
    if (!(value >= low && value <= high))
        REFUSE(s.context, "'%s%s' must be a number from %g to %g, without quotes", s.path, key, low,
               high);
    return value;
}

static double rate_of(Section s, const char *key, double usual) {
    return number_of(s, key, usual, 1e-3);
}

/* With a `usual` of 0, it must be given. */
static int64_t count_of(Section s, const char *key, int64_t usual, int64_t high) {
    const double value = item_of(s, key) ? cJSON_GetNumberValue(item_of(s, key)) : (double)usual;
    if (!(value >= 1 && value <= (double)high && value == floor(value)))
        REFUSE(s.context, "'%s%s' must be a whole number from 1 to %lld, without quotes", s.path,
               key, (long long)high);
    return (int64_t)value;
}

static bool truth_of(Section s, const char *key, bool usual) {
    if (item_of(s, key) && !cJSON_IsBool(item_of(s, key)))
        REFUSE(s.context, "'%s%s' must be true or false", s.path, key);
    return item_of(s, key) ? cJSON_IsTrue(item_of(s, key)) : usual;
}

/* `words` has a space after each. Returns the item's position among them. */
static int position_of(Section s, const char *key, const cJSON *item, const char *words) {
    const char *given = cJSON_IsString(item) ? nk_format(s.context, "%s ", item->valuestring) : " ";
    int position = 0;
    for (const char *word = words; *word; word = strchr(word, ' ') + 1, position++)
        if (strlen(given) == strcspn(word, " ") + 1 && !strncmp(word, given, strlen(given)))
            return position;
    REFUSE(s.context, "'%s%s' takes only these words: %.*s", s.path, key, (int)strlen(words) - 1,
           words);
}

/* A bit for each word that the list has. */
static unsigned words_of(Section s, const char *key, const char *words, unsigned usual) {
    const cJSON *list = item_of(s, key), *item;
    unsigned bits = 0;
    if (!list) return usual;
    if (cJSON_IsString(list)) return 1u << position_of(s, key, list, words);
    if (!cJSON_IsArray(list) || !list->child)
        REFUSE(s.context, "'%s%s' must list one or more of: %.*s", s.path, key,
               (int)strlen(words) - 1, words);
    cJSON_ArrayForEach(item, list) bits |= 1u << position_of(s, key, item, words);
    return bits;
}

static void read_compute(Section top, NkAccelerator *a) {
    enum { LONGEST_SIDE = 1 << 16 };
    const Section array = section_of(top, "array", " rows cols dataflow "),
                  bank = section_of(top, "bank", " units lanes ");
    if (!array.object == !bank.object) REFUSE(top.context, "give either an 'array' or a 'bank'");
    a->rows = array.object ? count_of(array, "rows", 0, LONGEST_SIDE)
                           : count_of(bank, "lanes", 0, LONGEST_SIDE);
    a->columns = array.object ? count_of(array, "cols", 0, LONGEST_SIDE)
                              : count_of(bank, "units", 0, LONGEST_SIDE);
    a->dataflow =
        bank.object ? NK_VECTOR_BANK
        : item_of(array, "dataflow")
            ? (NkDataflow)position_of(array, "dataflow", item_of(array, "dataflow"), "ws os is ")
            : NK_WEIGHT_STATIONARY;
    a->vector_lanes =
        count_of(top, "vector_lanes", array.object ? a->columns : a->rows, LONGEST_SIDE);
    const unsigned types = words_of(top, "types", "int8 f16 f32 ", 5);
    a->has_int8 = types & 1, a->real = types & 4 ? NK_F32 : types & 2 ? NK_F16 : 0;
    words_of(top, "layout", "channels-last ", 1);
    a->alignment = count_of(top, "alignment", 1, 4096);
}

static void read_scratchpads(Section top, NkAccelerator *a) {
    static const char *const roles[] = {"input", "weights", "output"};
    enum { USUAL_BYTES = 1 << 20, MOST_BYTES = 1 << 30 };
    const Section all = section_of(top, "scratchpads", NULL);
    unsigned held = 0;
    for (const cJSON *item = all.object ? all.object->child : NULL; item; item = item->next) {
        const Section s = section_of(all, item->string, " bytes holds ");
        unsigned named = 0;
        for (int role = 0; role < NK_ROLES; role++)
            named |= (unsigned)!strcmp(item->string, roles[role]) << role;
        const unsigned holds = words_of(s, "holds", "input weights output ", named);
        if (!holds || holds & held)
            REFUSE(top.context,
                   "'%sholds' must name what no other scratchpad holds: input, weights or output",
                   s.path);
        for (int role = 0; role < NK_ROLES; role++)
            if (holds >> role & 1) a->scratchpad_for[role] = a->scratchpad_count;
        a->scratchpads[a->scratchpad_count++] =
            (NkScratchpad){nk_format(top.context, "%s", item->string),
                           count_of(s, "bytes", 0, MOST_BYTES)},
        held |= holds;
    }
    for (int role = 0; role < NK_ROLES; role++) {
        if (held >> role & 1) continue;
        if (all.object) REFUSE(top.context, "no scratchpad holds the %s", roles[role]);
        a->scratchpads[a->scratchpad_for[role] = a->scratchpad_count++] =
            (NkScratchpad){roles[role], USUAL_BYTES};
    }
}

static void read_system(Section top, NkAccelerator *a) {
    const Section dma = section_of(top, "dma", " latency bytes_per_cycle burst_bytes coherent "),
                  memory = section_of(top, "memory", " bytes_per_cycle ");
    const Section host = section_of(
        top, "host", " operations_per_cycle bytes_per_cycle layer_cycles flush_cycles_per_byte ");
    const Section energy = section_of(
        top, "energy_pj", " int8 f16 f32 vector_operation scratchpad_byte memory_byte host_cycle ");
    a->clock_mhz = rate_of(top, "clock_mhz", 1000),
    a->count = count_of(top, "accelerators", 1, 256);
    a->keeps_results = truth_of(top, "keeps_results", true),
    a->is_coherent = truth_of(dma, "coherent", false);
    a->latency = number_of(dma, "latency", 100, 0),
    a->burst = count_of(dma, "burst_bytes", 1, 4096);
    a->port_bandwidth = rate_of(dma, "bytes_per_cycle", 64),
    a->memory_bandwidth = rate_of(memory, "bytes_per_cycle", a->port_bandwidth);
    a->host_operations = rate_of(host, "operations_per_cycle", 16),
    a->host_bandwidth = rate_of(host, "bytes_per_cycle", 8);
    a->host_layer_cycles = number_of(host, "layer_cycles", 100, 0),
    a->host_flush_cycles = number_of(host, "flush_cycles_per_byte", 0.125, 0);
    a->energy = (NkEnergies){number_of(energy, "int8", 0.3, 0),
                             number_of(energy, "f16", 1.5, 0),
                             number_of(energy, "f32", 4.6, 0),
                             number_of(energy, "vector_operation", 1, 0),
                             number_of(energy, "scratchpad_byte", 2.5, 0),
                             number_of(energy, "memory_byte", 100, 0),
                             number_of(energy, "host_cycle", 200, 0)};
}

/* A key's parts are joined by dots, and * stands for every member. */
static void set_at(NkContext *context, cJSON *object, const char *key, const char *value) {
    const size_t length = strcspn(key, ".");
    const char *name = nk_format(context, "%.*s", (int)length, key);
    cJSON *member = cJSON_GetObjectItemCaseSensitive(object, name);
    if (!cJSON_IsObject(object))
        nk_fail(context, NNKILN_BAD_OPTION, "'%s' has no part '%s'",
                object->string ? object->string : "", name);
    if (!strcmp(name, "*") && key[length]) {
        if (!object->child)
            nk_fail(context, NNKILN_BAD_OPTION,
                    "'*' matches nothing, since the description lists no '%s'",
                    object->string ? object->string : "");
        cJSON_ArrayForEach(member, object) set_at(context, member, key + length + 1, value);
    } else if (key[length]) {
        if (!member && !(member = cJSON_AddObjectToObject(object, name)))
            nk_fail(context, NNKILN_OUT_OF_MEMORY, "out of memory");
        set_at(context, member, key + length + 1, value);
    } else {
        cJSON *parsed = cJSON_ParseWithOpts(value, NULL, true);
        cJSON_DeleteItemFromObjectCaseSensitive(object, name);
        if (!cJSON_AddItemToObject(object, name, parsed ? parsed : cJSON_CreateString(value)))
            nk_fail(context, NNKILN_OUT_OF_MEMORY, "out of memory");
    }
}

/* A file of a preset's name comes second, and ./NAME reaches it. */
static NkBytes find_description(NkContext *context, const char *name) {
    NkText names = nk_text(context);
    for (const NkEmbeddedFile *file = nk_embedded_files; file->path; file++) {
        if (strncmp(file->path, PRESETS, strlen(PRESETS)) != 0) continue;
        const char *preset =
            nk_format(context, "%.*s", (int)strcspn(file->path + strlen(PRESETS), "."),
                      file->path + strlen(PRESETS));
        if (!strcmp(preset, name)) return (NkBytes){file->text, strlen((const char *)file->text)};
        nk_print(&names, " %s", preset);
    }
    if (access(name, F_OK))
        REFUSE(context, "the accelerator '%s' is neither a file nor one of the presets:%s", name,
               names.data);
    return nk_map_file(context, name);
}

NkAccelerator nk_read_accelerator(NkContext *context, const char *name, const char *text,
                                  const char *const *changes, int change_count) {
    const NkBytes json =
        text ? (NkBytes){(const uint8_t *)text, strlen(text)} : find_description(context, name);
    NkAccelerator a = {0};
    context->file = name;
    cJSON *document = nk_parse_json(context, json, "the accelerator");
    nk_check_keys(context, document, NULL);
    for (int i = 0; i < change_count; i++) {
        const char *equals = strchr(changes[i], '=');
        if (!equals)
            nk_fail(context, NNKILN_BAD_OPTION, "a change must be KEY=VALUE, not '%s'", changes[i]);
        set_at(context, document,
               nk_format(context, "%.*s", (int)nk_min(equals - changes[i], 200), changes[i]),
               equals + 1);
    }
    const Section top = {context, document, ""};
    if (number_of(top, "version", FORMAT_VERSION, 0) != FORMAT_VERSION)
        REFUSE(context, "this nnkiln reads only version %d of the format", FORMAT_VERSION);
    nk_check_keys(context, document,
                  " version clock_mhz array bank vector_lanes scratchpads keeps_results types "
                  "layout alignment accelerators dma memory host energy_pj ");
    read_compute(top, &a), read_scratchpads(top, &a), read_system(top, &a);
    context->file = NULL;
    return a;
}
