/* A cursor over a FlatBuffers file. Every read is checked against the file's bounds, and an absent
 * table, vector or field reads as empty or as its default. */
#ifndef NK_IMPORT_TFLITE_FLATBUFFER_H
#define NK_IMPORT_TFLITE_FLATBUFFER_H

#include "base/file.h"

typedef struct NkFlatTable {
    NkContext *context;
    NkBytes file;
    uint64_t at; /* zero if absent */
} NkFlatTable;

typedef struct NkFlatVector {
    NkFlatTable first;
    int count, width;
} NkFlatVector;

/* flatbuffer.c */
NkFlatTable nk_flat_root(NkContext *context, NkBytes file);
NkBytes nk_flat_span(NkFlatTable within, uint64_t at, uint64_t size);
/* A little-endian number of 1, 2, 4 or 8 bytes at a position in the file. */
uint64_t nk_flat_unsigned_at(NkFlatTable within, uint64_t at, int width);
int64_t nk_flat_signed_at(NkFlatTable within, uint64_t at, int width);

/* Fields are numbered in the schema's order, where a union takes two: its type, then its table. */
int64_t nk_flat_integer(NkFlatTable table, int field, int width, int64_t fallback);
float nk_flat_float(NkFlatTable table, int field);
NkFlatTable nk_flat_table(NkFlatTable table, int field);
NkFlatVector nk_flat_vector(NkFlatTable table, int field, int width);
NkBytes nk_flat_bytes(NkFlatTable table, int field);
/* A copy, cut short if it is absurdly long. */
const char *nk_flat_string(NkFlatTable table, int field);

/* `what` names the items, for an index that is out of range. */
NkFlatTable nk_flat_item(NkFlatVector tables, int64_t index, const char *what);
int64_t nk_flat_integer_at(NkFlatVector vector, int64_t index);
float nk_flat_float_at(NkFlatVector vector, int64_t index);

/* flexbuffer.c: a number or truth value in the FlexBuffers map of a custom operator's options. */
double nk_flex_number(NkContext *context, NkBytes map, const char *key, double fallback);

#endif
