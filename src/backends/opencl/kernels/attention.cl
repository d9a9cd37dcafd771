/* out = softmax(SCALE q k + mask) v, with a query in each lane, so that nothing crosses lanes.
 * Scores exist for TILE_ROWS keys at a time, and each query keeps a running maximum and sum. */
#define EACH_KEY(j)                                                                                \
    NK_UNROLL                                                                                      \
    for (int j = 0; j < TILE_ROWS; j++)
#define EACH_QUERY(v)                                                                              \
    NK_UNROLL                                                                                      \
    for (int v = 0; v < TILE_VECTORS; v++)
#define QUERY_OF(work, v) MIN((work).column + (v)*LANES, (COLUMNS - 1) / LANES * LANES)
#define KEY_OF(first, j) (LENGTH % TILE_ROWS ? MIN((first) + (j), LENGTH - 1) : (first) + (j))
#define Scores NAME(Scores)

typedef struct {
    vf of[TILE_ROWS][TILE_VECTORS];
} Scores;

NK_INLINE Scores NAME(score)(OPERANDS, Work work, vf (*turned)[TILE_VECTORS], int first) {
    global const float *plane = keys + KEYS_PLANE(work.outer);
    Scores scores = {{{0}}};
#pragma unroll 1
    for (int d = 0; d < DEPTH; d++) {
        EACH_KEY(j) {
            const float key = plane[d * KEYS_NEXT + KEY_OF(first, j) * KEYS_STEP];
            EACH_QUERY(v) scores.of[j][v] = vf_fma(turned[d][v], key, scores.of[j][v]);
        }
    }
    EACH_KEY(j) EACH_QUERY(v) {
#if HAS_MASK
        global const float *from = mask + MASK_PLANE(work.outer) + QUERY_OF(work, v) * MASK_NEXT;
        scores.of[j][v] +=
            load_float(from + KEY_OF(first, j) * MASK_STEP, MASK_NEXT, LANES_AT(QUERY_OF(work, v)));
#endif
        if (LENGTH % TILE_ROWS && first + j >= LENGTH) scores.of[j][v] = -INFINITY;
    }
    return scores;
}

NK_INLINE void NAME(attend)(OPERANDS, Work work, Scores scores, int first, vf *largest, vf *totals,
                            vf (*sums)[TILE_VECTORS]) {
    global const float *plane = values + VALUES_PLANE(work.outer);
    vf fades[TILE_VECTORS];
    EACH_QUERY(v) {
        const vf before = largest[v];
        EACH_KEY(j) largest[v] = vf_at_least(largest[v], scores.of[j][v]);
        totals[v] *= fades[v] = vf_exp(before - largest[v]);
        EACH_KEY(j) totals[v] += scores.of[j][v] = vf_exp(scores.of[j][v] - largest[v]);
    }
#pragma unroll 1
    for (int e = 0; e < WIDTH; e++) {
        vf sum[TILE_VECTORS];
        EACH_QUERY(v) sum[v] = sums[e][v] * fades[v];
        EACH_KEY(j) {
            const float value = plane[KEY_OF(first, j) * VALUES_NEXT + e * VALUES_STEP];
            EACH_QUERY(v) sum[v] = vf_fma(scores.of[j][v], value, sum[v]);
        }
        EACH_QUERY(v) sums[e][v] = sum[v];
    }
}

NK_INLINE void NAME(run)(OPERANDS, Work work) {
    vf turned[MAX(DEPTH, 1)][TILE_VECTORS], sums[WIDTH][TILE_VECTORS], largest[TILE_VECTORS],
        totals[TILE_VECTORS];
    EACH_QUERY(v) {
        global const float *from =
            queries + QUERIES_PLANE(work.outer) + QUERY_OF(work, v) * QUERIES_NEXT;
#pragma unroll 1
        for (int d = 0; d < DEPTH; d++)
            turned[d][v] =
                load_float(from + d * QUERIES_STEP, QUERIES_NEXT, LANES_AT(QUERY_OF(work, v))) *
                SCALE;
#pragma unroll 1
        for (int e = 0; e < WIDTH; e++) sums[e][v] = 0;
        largest[v] = -FLT_MAX, totals[v] = !LENGTH; // a finite floor lets a block be wholly masked
    }
    for (int first = 0; first < LENGTH; first += TILE_ROWS) {
        NAME(attend)
        (ARGUMENTS, work, NAME(score)(ARGUMENTS, work, turned, first), first, largest, totals,
         sums);
    }
    EACH_QUERY(v) {
        const int query = work.column + v * LANES;
        if (query >= COLUMNS) break;
        global float *to = out + OUT_PLANE(work.outer) + query * OUT_NEXT;
        const vf scale = 1 / totals[v];
#pragma unroll 1
        for (int e = 0; e < WIDTH; e++)
            store_float(to + e * OUT_STEP, OUT_NEXT, LANES_AT(query), sums[e][v] * scale);
    }
}
