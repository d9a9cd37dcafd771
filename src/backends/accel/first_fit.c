/* The rule that SMAUG tiles by, as a baseline. Each operand takes the first way of cutting it that
 * can fit: its batch, then also its channels, or its rows, or both, and at last its columns. Of the
 * tilings that cut only those, the one with the largest tiles wins. Buffers are single. */
#include "backends/accel/plan.h"

#define LOOP(name) (1u << NK_LOOP_##name)

typedef struct Fit {
    const NkAccelerator *accelerator;
    NkTileSchedule *s;
    const int64_t *kept;
    unsigned cut;
    ptrdiff_t steps[NK_LOOPS];
    NkTileCut best;
    int64_t best_bytes;
} Fit;

static void set_least(Fit *f, unsigned cut) {
    for (int loop = 0; loop < NK_LOOPS; loop++)
        f->s->tiling.tile[loop] = nk_changes_weights(f->s, loop) ? 1
                                  : cut >> loop & 1              ? f->steps[loop]
                                                                 : f->s->extent[loop];
}

/* A role of -1 asks about them all. */
static bool can_fit(Fit *f, unsigned cut, int role) {
    int64_t needed[NK_MAX_SCRATCHPADS];
    set_least(f, cut);
    const bool all = nk_place_buffers(f->accelerator, f->s, 0, f->kept, needed);
    if (role < 0) return all;
    const int scratchpad = f->accelerator->scratchpad_for[role];
    return needed[scratchpad] <= f->accelerator->scratchpads[scratchpad].bytes;
}

static void cut_for(Fit *f, int role) {
    const NkTileSchedule *s = f->s;
    const bool is_matrix = s->extent[NK_LOOP_ROWS] == 1 || s->layer.kind >= NK_TILE_MAP ||
                           nk_changes_weights(s, NK_LOOP_ROWS);
    const unsigned pixels = LOOP(BATCH) | LOOP(ROWS) | LOOP(COLUMNS),
                   batch = is_matrix ? pixels : LOOP(BATCH);
    const unsigned channels = role == NK_ROLE_INPUT && s->layer.kind == NK_TILE_PRODUCT
                                  ? LOOP(DEPTH)
                                  : LOOP(CHANNELS),
                   everything = (1u << NK_LOOPS) - 1;
    const unsigned for_images[] = {0,
                                   batch,
                                   batch | channels,
                                   batch | LOOP(ROWS),
                                   batch | LOOP(ROWS) | channels,
                                   pixels | channels,
                                   everything};
    const unsigned for_weights[] = {0,          LOOP(CHANNELS), LOOP(CHANNELS) | LOOP(DEPTH),
                                    everything, everything,     everything,
                                    everything};
    const unsigned *cuts = role == NK_ROLE_WEIGHTS ? for_weights : for_images;
    int i = 0;
    while (i + 1 < NK_COUNT(for_images) && !can_fit(f, f->cut | cuts[i], role)) i++;
    f->cut |= cuts[i];
}

/* Tries sizes of each loop that is cut, a sixteenth apart. Returns whether any fits. */
static bool grow(Fit *f, int loop) {
    int64_t needed[NK_MAX_SCRATCHPADS], bytes = 0;
    if (loop == NK_LOOPS) {
        if (!nk_place_buffers(f->accelerator, f->s, 0, f->kept, needed)) return false;
        for (int i = 0; i < NK_MAX_SCRATCHPADS; i++) bytes += needed[i];
        if (bytes > f->best_bytes) f->best_bytes = bytes, f->best = f->s->tiling;
        return true;
    }
    if (!(f->cut >> loop & 1) || nk_changes_weights(f->s, loop)) return grow(f, loop + 1);
    const ptrdiff_t step = f->steps[loop], extent = f->s->extent[loop];
    ptrdiff_t *tile = &f->s->tiling.tile[loop];
    bool any = false;
    for (*tile = step; *tile < extent && grow(f, loop + 1);
         *tile += nk_round_up(1 + *tile / 16, step))
        any = true;
    *tile = extent; // which may fit though less did not, since it needs no partial sums
    any |= grow(f, loop + 1);
    return *tile = step, any;
}

bool nk_first_fit(const NkAccelerator *a, NkTileSchedule *s, const int64_t *kept) {
    Fit f = {a, s, kept, .best_bytes = -1};
    s->tiling = (NkTileCut){.turns = false};
    // Channels are cut at whole passes of the multipliers if that can fit, and else at the
    // alignment.
    for (int finely = 0; finely < 2 && f.best_bytes < 0; finely++) {
        for (int loop = 0; loop < NK_LOOPS; loop++) {
            const ptrdiff_t least = nk_least_tile(s, loop),
                            pass = finely || s->layer.kind != NK_TILE_PRODUCT
                                       ? 1
                                       : (ptrdiff_t)(loop == NK_LOOP_DEPTH      ? a->rows
                                                     : loop == NK_LOOP_CHANNELS ? a->columns
                                                                                : 1);
            f.steps[loop] = nk_min(nk_round_up(pass, least), s->extent[loop]);
        }
        f.cut = 0;
        for (int role = 0; role < NK_ROLES; role++) cut_for(&f, role);
        if (!can_fit(&f, f.cut, -1)) f.cut = (1u << NK_LOOPS) - 1;
        set_least(&f, f.cut), grow(&f, 0);
    }
    return s->tiling = f.best, f.best_bytes >= 0;
}
