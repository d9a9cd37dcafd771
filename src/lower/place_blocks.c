/* Packs blocks into the arena, each at the lowest offset that those before it leave. */
#include "lower/blocks.h"

#include <stdlib.h>

enum { STRATEGIES = 3, STREAM_STRATEGIES = 5 };
/* The most neighbours that a search for a better order may visit. */
enum { SEARCH_BUDGET = 1 << 20 };

static int compare(int64_t a, int64_t b) { return (a > b) - (a < b); }

static int by_priority(const void *left, const void *right) {
    const NkBlock *a = *(NkBlock *const *)left, *b = *(NkBlock *const *)right;
    return a->priority != b->priority ? compare(b->priority, a->priority) : (a > b) - (a < b);
}

static void sort_blocks(NkBlock **blocks, int count) {
    if (count) qsort(blocks, (size_t)count, sizeof(NkBlock *), by_priority);
}

static void link_neighbours(NkLowering *l, NkBlock **blocks, int count) {
    NkBlock **alive = NK_NEW(l->context, NkBlock *, count);
    for (int i = 0; i < count; i++) blocks[i]->priority = -blocks[i]->buffer->first;
    sort_blocks(blocks, count);
    for (int i = 0, living = 0; i < count; i++) {
        int kept = 0;
        for (int j = 0; j < living; j++) {
            if (alive[j]->buffer->last < blocks[i]->buffer->first) continue;
            NK_PUSH(l->context, alive[j]->neighbours, blocks[i]);
            NK_PUSH(l->context, blocks[i]->neighbours, alive[j]);
            alive[kept++] = alive[j];
        }
        alive[kept] = blocks[i];
        living = kept + 1;
    }
}

static int by_offset(const void *left, const void *right) {
    const NkBlock *a = *(NkBlock *const *)left, *b = *(NkBlock *const *)right;
    return a->offset != b->offset ? compare(a->offset, b->offset) : (a > b) - (a < b);
}

/* How far below another a block must start, if it starts below. */
static int64_t clearance(const NkLowering *l, const NkBlock *lower, const NkBlock *upper) {
    const NkBuffer *buffer = lower->buffer;
    if (!buffer->follows || nk_root_of(buffer->follows) != upper->buffer) return lower->size;
    return nk_round_up((ptrdiff_t)buffer->lead, nk_alignment_of(l));
}

static int by_bar(const void *left, const void *right) {
    const NkBlock *a = *(NkBlock *const *)left, *b = *(NkBlock *const *)right;
    return a->bar[0] != b->bar[0] ? compare(a->bar[0], b->bar[0]) : (a > b) - (a < b);
}

static int64_t lowest_gap(const NkLowering *l, NkBlock *block, int64_t offset) {
    for (int i = 0; i < block->neighbours.count; i++) {
        NkBlock *other = block->neighbours.items[i];
        other->bar[0] = other->offset < 0 ? INT64_MAX : other->offset - clearance(l, block, other);
        other->bar[1] = nk_size_add(other->offset, clearance(l, other, block));
    }
    if (block->neighbours.count)
        qsort(block->neighbours.items, (size_t)block->neighbours.count, sizeof(NkBlock *), by_bar);
    for (int i = 0; i < block->neighbours.count && block->neighbours.items[i]->bar[0] < offset; i++)
        offset = nk_size_max(offset, block->neighbours.items[i]->bar[1]);
    return offset;
}

/* Returns the top, and gives up once that reaches the bound. */
static int64_t place_in_order(const NkLowering *l, NkBlock **blocks, int count, int64_t bound) {
    int64_t top = l->program->state_bytes;
    for (int i = 0; i < count; i++) blocks[i]->offset = -1;
    for (int i = 0; i < count && top < bound; i++) {
        blocks[i]->offset = lowest_gap(l, blocks[i], l->program->state_bytes);
        top = nk_size_max(top, nk_size_add(blocks[i]->offset, blocks[i]->size));
    }
    return top;
}

static void keep_if_best(NkBlock **blocks, int count, int64_t top, int64_t *best) {
    for (int i = 0; i < count && top < *best; i++) blocks[i]->best_offset = blocks[i]->offset;
    *best = nk_size_min(*best, top);
}

/* No one greedy order is best for every graph: try by size, by size times lifetime, and by time.
 * Outputs that follow their inputs pack best from the end backwards. */
static void sort_for(NkBlock **blocks, int count, int strategy) {
    for (int i = 0; i < count; i++) {
        const NkBuffer *buffer = blocks[i]->buffer;
        const int64_t size = blocks[i]->size, late = NK_MAX_BYTES + buffer->last;
        const bool is_small = buffer->is_scratch || buffer->is_transient;
        const int64_t priorities[STREAM_STRATEGIES] = {
            size, nk_size_mul(size, buffer->last - buffer->first + 1), -buffer->first,
            is_small ? size : late, is_small || buffer->ring ? size : late};
        blocks[i]->priority = priorities[strategy];
    }
    sort_blocks(blocks, count);
}

static void take_best(NkBlock **blocks, int count) {
    for (int i = 0; i < count; i++) blocks[i]->offset = blocks[i]->best_offset;
    if (count) qsort(blocks, (size_t)count, sizeof(NkBlock *), by_offset);
}

static void move_block(NkBlock **blocks, int from, int to) {
    NkBlock *moved = blocks[from];
    for (; from != to; from += from < to ? 1 : -1)
        blocks[from] = blocks[from + (from < to ? 1 : -1)];
    blocks[to] = moved;
}

/* Wanders among orders, with the same steps every time. A step may lose a little, so as to get past
 * packings that no single move improves. */
static void search_orders(const NkLowering *l, NkBlock **blocks, int count, int64_t *best) {
    int64_t work = count, current = *best;
    for (int i = 0; i < count; i++) work += blocks[i]->neighbours.count;
    for (int64_t turn = 0; count > 1 && turn<SEARCH_BUDGET / work && * best> l->plan.goal; turn++) {
        const uint64_t dice = nk_hash(0, &turn, sizeof turn);
        const int from = (int)(dice % (uint32_t)count), to = (int)((dice >> 32) % (uint32_t)count);
        int64_t bound = turn % 64 ? current + 1 : *best + *best / 4;
        move_block(blocks, from, to);
        const int64_t top = place_in_order(l, blocks, count, bound);
        if (top >= bound) {
            move_block(blocks, to, from);
            continue;
        }
        current = top, keep_if_best(blocks, count, top, best);
    }
}

int64_t nk_place_blocks(NkLowering *l, NkBlock **blocks, int count) {
    int64_t best = INT64_MAX;
    link_neighbours(l, blocks, count);
    for (int strategy = 0; strategy < (l->plan.streams ? STREAM_STRATEGIES : STRATEGIES);
         strategy++) {
        sort_for(blocks, count, strategy);
        keep_if_best(blocks, count, place_in_order(l, blocks, count, best), &best);
    }
    take_best(blocks, count);
    if (!l->plan.goal || best <= l->plan.goal) return best;
    search_orders(l, blocks, count, &best);
    take_best(blocks, count);
    return best;
}
