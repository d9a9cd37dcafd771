/* A hash table from byte strings to pointers. */
#ifndef NK_BASE_TABLE_H
#define NK_BASE_TABLE_H

#include "base/context.h"
#include "base/hash.h"

typedef struct NkEntry NkEntry;

/* All zeros is an empty table. */
typedef struct NkTable {
    NkEntry *entries;
    size_t count, capacity;
} NkTable;

/* NULL if the key is absent. */
void *nk_find(const NkTable *table, const void *key, size_t size);
/* The value's place, added as NULL with a copy of the key if absent. Valid until the next call. */
void **nk_entry(NkContext *context, NkTable *table, const void *key, size_t size);

#endif
