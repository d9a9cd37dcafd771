/* Searches a layer's tile shapes, loop orders and buffering. A formula ranks them all, and the best
 * few are then walked. */
#include "backends/accel/plan.h"

enum { FINALISTS = 4, MOST_SIZES = 64, JOBS_WORTH_WALKING = 1 << 17 };

typedef struct Candidate {
    NkTileCut tiling;
    unsigned doubled;
    NkTileCosts costs;
} Candidate;

typedef struct Search {
    const NkTiler *tiler;
    const NkAccelerator *accelerator;
    NkTileSchedule s;
    const int64_t *kept;
    int lead; /* the loop over pixels whose tile is as large as the others leave room for */
    Candidate best[FINALISTS];
    int count;
} Search;

typedef struct Sizes {
    ptrdiff_t items[MOST_SIZES];
    int count;
} Sizes;

bool nk_costs_less(const NkTiler *t, NkTileCosts a, NkTileCosts b) {
    const int64_t saved = b.loaded_bytes + b.stored_bytes - a.loaded_bytes - a.stored_bytes;
    if (t->goal == NNKILN_TILING_TRAFFIC ? saved != 0 : fabs(a.cycles - b.cycles) < 0.5)
        return saved > 0;
    return a.cycles < b.cycles;
}

/* The last tile of the rows, the channels and the depth may be short. */
static double compute_cycles(const Search *search, const ptrdiff_t *counts) {
    const NkTileSchedule *s = &search->s;
    const int loops[] = {search->lead, NK_LOOP_CHANNELS, NK_LOOP_DEPTH};
    double cycles = 0, others = s->groups;
    for (int loop = 0; loop < NK_LOOP_CHANNELS; loop++)
        if (loop != search->lead) others *= (double)counts[loop];
    for (unsigned tails = 0; tails < 8; tails++) {
        ptrdiff_t sizes[NK_LOOPS];
        double jobs = others;
        memcpy(sizes, s->tiling.tile, sizeof sizes);
        for (int i = 0; i < 3 && jobs > 0; i++) {
            const ptrdiff_t whole = s->extent[loops[i]] / sizes[loops[i]],
                            rest = s->extent[loops[i]] - whole * sizes[loops[i]];
            if (tails >> i & 1) sizes[loops[i]] = rest;
            jobs *= (double)(tails >> i & 1 ? rest > 0 : whole);
        }
        if (jobs > 0) cycles += jobs * nk_job_cycles(search->accelerator, s, sizes);
    }
    return cycles;
}

static unsigned loops_under(const NkTileSchedule *s, const NkTileStream *stream) {
    unsigned loops = 0;
    for (int axis = 0; axis < NK_TILE_AXES; axis++) {
        const int f = stream->follows[axis];
        if (f < NK_LOOPS) loops |= 1u << f;
        if (f == NK_WINDOW_ROWS || f == NK_WINDOW_COLUMNS)
            loops |= 1u << (NK_LOOP_ROWS + f - NK_WINDOW_ROWS);
        if (f == NK_GROUP_DEPTH || (f == NK_WINDOW_ROWS && s->layer.kind == NK_TILE_POOL))
            loops |= 1u << NK_LOOP_DEPTH;
        if (f == NK_GROUP_DEPTH && s->groups > 1) loops |= 1u << NK_LOOP_CHANNELS;
    }
    return loops;
}

/* A loop that an operand does not follow loads its inner tiles again, but for those still held. */
static double copies_of(const NkTileSchedule *s, int operand, const ptrdiff_t *counts) {
    static const int orders[][NK_LOOPS] = NK_LOOP_ORDERS;
    const unsigned loops = loops_under(s, &s->streams[operand]);
    const double held = s->streams[operand].buffers;
    double copies = 1, distinct = 1;
    for (int i = 0; i < NK_LOOPS; i++) {
        const int loop = orders[s->tiling.channels_outside][i];
        const double count = (double)counts[loop];
        if (loops >> loop & 1)
            copies *= count, distinct *= count;
        else if (distinct > held)
            copies += (count - 1) * (copies - held);
    }
    return fmax(copies, s->units);
}

/* The share of its largest tile that an average one is. */
static double fill_of(const NkTileSchedule *s, int operand, const ptrdiff_t *counts) {
    const unsigned loops = loops_under(s, &s->streams[operand]);
    double fill = 1;
    for (int loop = 0; loop < NK_LOOPS; loop++)
        if (loops >> loop & 1)
            fill *= (double)s->extent[loop] * (loop == NK_LOOP_CHANNELS ? s->groups : 1) /
                    (double)(counts[loop] * s->tiling.tile[loop]);
    return fill;
}

static NkTileCosts estimate(const Search *search, const ptrdiff_t *counts, double computing) {
    const NkTileSchedule *s = &search->s;
    const NkAccelerator *a = search->accelerator;
    const double bandwidth = nk_bandwidth_for(a, s->units), tiles = (double)nk_output_tiles(s),
                 share = ceil(tiles / s->units) / tiles;
    double moving = 0, waiting = 0, ends = 0, bytes = 0;
    for (int i = 0; i < s->layer.operand_count; i++) {
        const NkTileStream *stream = &s->streams[i];
        const int element = nk_element_bytes(stream->element);
        ptrdiff_t size[NK_TILE_AXES];
        if (stream->home == NK_HOME_NONE || stream->home == NK_HOME_CHIP) continue;
        nk_largest_tile(s, i, size);
        const double tile = (double)(size[0] * size[1] * size[2] * size[3] * element),
                     fill = fill_of(s, i, counts);
        const double copies = copies_of(s, i, counts);
        const double one =
            a->latency + fill *
                             (stream->home >= NK_HOME_WEIGHTS && i == 2
                                  ? tile
                                  : nk_burst_bytes(a, size, stream->stride, element)) /
                             bandwidth;
        bytes += copies * tile * fill, moving += copies * one;
        if (stream->buffers == 1)
            waiting += copies * one;
        else
            ends += one;
    }
    return (NkTileCosts){fmax((computing + waiting) * share + ends,
                              moving * share + computing / (tiles * (double)counts[NK_LOOP_DEPTH])),
                         .jobs = (int64_t)fmin(tiles * (double)counts[NK_LOOP_DEPTH], 0x1p62),
                         (int64_t)fmin(bytes, 0x1p61)};
}

static void rank(Search *search, Candidate candidate) {
    int at = search->count;
    while (at && nk_costs_less(search->tiler, candidate.costs, search->best[at - 1].costs)) at--;
    if (at == FINALISTS ||
        (at && !nk_costs_less(search->tiler, search->best[at - 1].costs, candidate.costs)))
        return; // or it is the same again
    search->count += search->count < FINALISTS;
    memmove(&search->best[at + 1], &search->best[at],
            (size_t)(search->count - 1 - at) * sizeof candidate);
    search->best[at] = candidate;
}

static bool fits(Search *search, unsigned doubled) {
    int64_t needed[NK_MAX_SCRATCHPADS];
    return nk_place_buffers(search->accelerator, &search->s, doubled, search->kept, needed);
}

static void consider(Search *search, unsigned doubled) {
    NkTileSchedule *s = &search->s;
    ptrdiff_t counts[NK_LOOPS];
    if (!fits(search, doubled)) return;
    for (int loop = 0; loop < NK_LOOPS; loop++) counts[loop] = nk_tiles_along(s, loop);
    const double computing = compute_cycles(search, counts);
    if (search->count == FINALISTS && search->tiler->goal == NNKILN_TILING_TIME &&
        computing / s->units > search->best[FINALISTS - 1].costs.cycles)
        return;
    for (int order = 0; order < 1 + (counts[NK_LOOP_CHANNELS] > 1); order++) {
        s->tiling.channels_outside = order;
        rank(search, (Candidate){s->tiling, doubled, estimate(search, counts, computing)});
    }
}

static void add_size(Sizes *sizes, ptrdiff_t size) {
    for (int i = 0; i < sizes->count; i++)
        if (sizes->items[i] == size) return;
    if (sizes->count < MOST_SIZES) sizes->items[sizes->count++] = size;
}

/* Even cuts into ever more pieces, as they are and rounded up to whole passes of the hardware. */
static Sizes sizes_for(const NkTileSchedule *s, int loop, ptrdiff_t pass, int growth) {
    const ptrdiff_t extent = s->extent[loop], least = nk_least_tile(s, loop);
    Sizes sizes = {{extent, least}, 1 + (least < extent)};
    for (ptrdiff_t count = 2; count * least < extent; count += 1 + count / growth) {
        const ptrdiff_t even = nk_round_up(nk_div_up(extent, count), least),
                        whole = nk_round_up(nk_round_up(even, pass), least);
        add_size(&sizes, nk_min(whole, extent));
        if (even < pass || 8 * (whole - even) > whole) add_size(&sizes, even);
    }
    return sizes;
}

/* The longest lead that fits, then shorter ones, which start sooner and share better. */
static void try_leads(Search *search, unsigned doubled) {
    const NkAccelerator *a = search->accelerator;
    const ptrdiff_t extent = search->s.extent[search->lead],
                    least = nk_least_tile(&search->s, search->lead);
    ptrdiff_t *lead = &search->s.tiling.tile[search->lead], low = least, high = extent;
    if (*lead = least, !fits(search, doubled)) return;
    while (low < high) {
        *lead = high == extent && low == least ? high : (low + high + 1) / 2;
        if (fits(search, doubled))
            low = *lead;
        else
            high = *lead - 1;
    }
    const ptrdiff_t count = nk_div_up(extent, low),
                    fold = (ptrdiff_t)(a->dataflow == NK_OUTPUT_STATIONARY  ? a->rows
                                       : a->dataflow == NK_INPUT_STATIONARY ? a->columns
                                                                            : 1);
    const ptrdiff_t counts[] = {count, nk_round_up(count, (ptrdiff_t)a->count),
                                count < 16 ? 2 * count : 0,
                                count < 4 ? 8 * (ptrdiff_t)a->count : 0};
    Sizes sizes = {{0}, 0};
    for (int i = 0; i < NK_COUNT(counts) && counts[i]; i++) {
        const ptrdiff_t even = nk_max(nk_div_up(extent, counts[i]), least);
        add_size(&sizes, even);
        if (even < extent && even > fold && search->lead == NK_LOOP_COLUMNS)
            add_size(&sizes, even / fold * fold);
    }
    for (int i = 0; i < sizes.count; i++) *lead = sizes.items[i], consider(search, doubled);
}

/* Loops outside the lead take one at a time, and those inside it are whole or, the last, cut. */
static void try_pixels(Search *search, int lead) {
    static const unsigned bufferings[] = {7, 3, 5, 6, 0};
    NkTileSchedule *s = &search->s;
    const Sizes widths = lead == NK_LOOP_ROWS && s->layer.kind <= NK_TILE_POOL &&
                                 s->layer.attributes.window.size[0] > 1
                             ? sizes_for(s, NK_LOOP_COLUMNS, 1, 1)
                             : (Sizes){{s->extent[NK_LOOP_COLUMNS]}, 1};
    search->lead = lead;
    for (int loop = 0; loop < NK_LOOP_CHANNELS; loop++)
        s->tiling.tile[loop] = loop < lead ? 1 : s->extent[loop];
    for (int i = 0; i < widths.count; i++)
        for (int j = 0; j < NK_COUNT(bufferings); j++) {
            if (bufferings[j] != 7 && bufferings[j] && s->layer.kind != NK_TILE_PRODUCT) continue;
            s->tiling.tile[NK_LOOP_COLUMNS] = widths.items[i], try_leads(search, bufferings[j]);
        }
}

static void try_all(Search *search) {
    NkTileSchedule *s = &search->s;
    const NkAccelerator *a = search->accelerator;
    const bool multiplies = s->layer.kind == NK_TILE_PRODUCT;
    const Sizes channels = sizes_for(s, NK_LOOP_CHANNELS,
                                     (ptrdiff_t)(!multiplies ? a->vector_lanes
                                                 : a->dataflow == NK_INPUT_STATIONARY ? 1
                                                                                      : a->columns),
                                     3);
    const Sizes depths =
        sizes_for(s, NK_LOOP_DEPTH,
                  (ptrdiff_t)(multiplies && a->dataflow != NK_OUTPUT_STATIONARY ? a->rows : 1), 2);
    s->tiling.turns = true;
    for (int k = 0; k < depths.count; k++)
        for (int c = 0; c < channels.count; c++) {
            s->tiling.tile[NK_LOOP_DEPTH] = depths.items[k],
            s->tiling.tile[NK_LOOP_CHANNELS] = channels.items[c];
            for (int lead = NK_LOOP_COLUMNS; lead >= 0 && !nk_changes_weights(s, lead); lead--)
                if (lead == NK_LOOP_COLUMNS || s->extent[lead] > 1) try_pixels(search, lead);
        }
}

/* What the choice depends on: the schedule but for its addresses, and the room that is left. */
static NkText key_of(NkContext *context, const NkTiledLayer *layer) {
    const NkTileSchedule *s = layer->schedule;
    NkText key = nk_text(context);
    nk_append(&key, &s->layer, offsetof(NkTileLayer, input_size) + sizeof s->layer.input_size);
    if (s->layer.kind <= NK_TILE_POOL)
        nk_append(&key, &s->layer.attributes.window, sizeof(NkWindow));
    for (int i = 0; i < s->layer.expression.count; i++)
        nk_append(&key, &s->layer.expression.steps[i].function, 1);
    nk_append(&key, s->extent, sizeof s->extent), nk_append(&key, &s->groups, sizeof s->groups),
        nk_append(&key, layer->kept, sizeof layer->kept);
    for (const NkTileStream *stream = s->streams; stream < s->streams + s->layer.operand_count;
         stream++) {
        nk_append(&key, (int32_t[]){stream->home, stream->element, stream->scratchpad},
                  3 * sizeof(int32_t)),
            nk_append(&key, stream->follows, sizeof stream->follows);
        nk_append(&key, stream->size, sizeof stream->size),
            nk_append(&key, stream->stride, sizeof stream->stride);
    }
    return key;
}

static void walk(Search *search, Candidate *candidate) {
    search->s.tiling = candidate->tiling, fits(search, candidate->doubled);
    const int64_t jobs =
        nk_size_mul(nk_output_tiles(&search->s), nk_tiles_along(&search->s, NK_LOOP_DEPTH));
    candidate->costs = jobs > NNKILN_MAX_TILES
                           ? (NkTileCosts){INFINITY, jobs, INT64_MAX / 4, 0, 0}
                           : nk_time_schedule(search->accelerator, &search->s, NULL);
}

/* The first fit always takes part, so that a search is never worse. No jobs means that none fits.
 */
static Candidate choose(Search *search) {
    Candidate chosen = {.doubled = 0};
    if (!nk_first_fit(search->accelerator, &search->s, search->kept)) return chosen;
    chosen.tiling = search->s.tiling, walk(search, &chosen);
    if (search->tiler->goal != NNKILN_TILING_FIRST_FIT) try_all(search);
    for (int i = 0; i < search->count && (!i || search->best[i].costs.jobs < JOBS_WORTH_WALKING);
         i++) {
        walk(search, &search->best[i]);
        if (nk_costs_less(search->tiler, search->best[i].costs, chosen.costs))
            chosen = search->best[i];
    }
    return chosen;
}

bool nk_search_tiling(NkTiler *t, NkTiledLayer *layer) {
    const NkText key = key_of(t->context, layer);
    Search search = {t, t->accelerator, *layer->schedule, layer->kept, .count = 0};
    void **known = nk_entry(t->context, &t->searched, key.data, key.length);
    if (!*known)
        *known = nk_duplicate(t->context, (Candidate[]){choose(&search)}, sizeof(Candidate));
    const Candidate *chosen = *known;
    if (!chosen->costs.jobs) return false;
    search.s.tiling = chosen->tiling, fits(&search, chosen->doubled);
    *layer->schedule = search.s, layer->costs = chosen->costs;
    return true;
}
