/* Hooks that execute a schedule as an unforgiving accelerator would. */
#ifndef NK_ACCEL_CHECKER_H
#define NK_ACCEL_CHECKER_H

#include "backends/accel/plan.h"

typedef struct NkChecker {
    const NkTiler *tiler;
    char *scratchpads; /* units take turns, so one set serves them all */
    NkTileCopy copies[NK_COPY_TAGS];
    bool is_moving[NK_COPY_TAGS];
    int64_t moved_bytes;
    const char *fault; /* the first, after which nothing more is touched */
} NkChecker;

NkChecker *nk_new_checker(NkContext *context, const NkTiler *t);
NkTileHooks nk_checking_hooks(NkChecker *checker);

#endif
