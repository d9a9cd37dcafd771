#include "base/table.h"

#include <string.h>

struct NkEntry {
    const void *key;
    size_t size;
    void *value;
};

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
