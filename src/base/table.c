#include "base/table.h"

#include <string.h>

struct NkEntry {
    const void *key;
    size_t size;
    void *value;
};

static uint64_t mix(uint64_t state, uint64_t word) {
    state = (state ^ word) * 0x9E3779B97F4A7C15u;
    return state ^ state >> 29;
}

uint64_t nk_hash(uint64_t seed, const void *bytes, size_t count) {
    const char *cursor = bytes;
    uint64_t a = 1, b = 2, c = 3, d = 4; // four chains hide the multiplier's latency
    for (size_t done = 0; done < count; done += 32) {
        uint64_t words[4] = {0};
        if (count - done >= sizeof words)
            memcpy(words, cursor + done, sizeof words);
        else
            memcpy(words, cursor + done, count - done);
        a = mix(a, words[0]), b = mix(b, words[1]), c = mix(c, words[2]), d = mix(d, words[3]);
    }
    return mix(mix(mix(mix(mix(seed, count), a), b), c), d);
}

static NkEntry *probe(const NkTable *table, const void *key, size_t size) {
    for (size_t i = (size_t)nk_hash(0, key, size);; i++) {
        NkEntry *entry = &table->entries[i & (table->capacity - 1)];
        if (!entry->key || (entry->size == size && !memcmp(entry->key, key, size))) return entry;
    }
}

void *nk_find(const NkTable *table, const void *key, size_t size) {
    return table->count ? probe(table, key, size)->value : NULL;
}

static void enlarge(NkContext *context, NkTable *table) {
    size_t capacity = table->capacity ? 2 * table->capacity : 16;
    NkTable larger = {NK_NEW(context, NkEntry, capacity), table->count, capacity};
    for (size_t i = 0; i < table->capacity; i++) {
        const NkEntry *entry = &table->entries[i];
        if (entry->key) *probe(&larger, entry->key, entry->size) = *entry;
    }
    *table = larger;
}

void **nk_entry(NkContext *context, NkTable *table, const void *key, size_t size) {
    if (2 * table->count >= table->capacity) enlarge(context, table);
    NkEntry *entry = probe(table, key, size);
    if (!entry->key) {
        *entry = (NkEntry){nk_duplicate(context, key, size), size, NULL};
        table->count++;
    }
    return &entry->value;
}
