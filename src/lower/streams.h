/* Streams: spatial layers that take turns row by row, so that large tensors never exist whole. */
#ifndef NK_LOWER_STREAMS_H
#define NK_LOWER_STREAMS_H

#include "lower/lowering.h"

typedef struct NkStreamed {
    int64_t start, period, rows;
    int64_t ring;      /* the rows of its output that are kept, or 0 for all */
    bool is_transient; /* that is one row, which is used in the tick that makes it */
    bool totals;       /* a pool of the whole image, which takes its input as it comes */
} NkStreamed;

typedef struct NkStream {
    int first, count; /* drafts */
    NkStreamed layers[NK_MAX_STREAM];
    /* The last output may lie over the first input, if it starts at least this far below. */
    int64_t lead; /* or -1 */
} NkStream;

/* streams.c. These need nk_count_uses. Drafts that cannot be a stream give false. */
bool nk_describe_stream(const NkLowering *l, int first, int count, NkStream *stream);
void nk_form_stream(NkLowering *l, const NkStream *stream);
int64_t nk_row_bytes(const NkValue *image);

/* choose_streams.c */
typedef struct NkStreamMenu NkStreamMenu;

typedef struct NkStreamChoice {
    const int *lengths; /* by first draft; 0 where none starts */
    int64_t peak;       /* an estimate of the arena; 0 if no choice fits */
    double cycles;      /* that streaming adds */
} NkStreamChoice;

/* `l` has no streams or chains, and a planned arena. `scratch` is by draft. */
const NkStreamMenu *nk_list_streams(const NkLowering *l, const int64_t *scratch);
/* The quickest choice that seems to fit. */
NkStreamChoice nk_choose_streams(const NkStreamMenu *menu, int64_t limit);

#endif
