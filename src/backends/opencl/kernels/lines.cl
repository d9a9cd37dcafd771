/* What reductions, softmax and normalisation share. A line has LENGTH elements. It runs ALONG a
 * row, or else each lane has its own, down the rows. */
#ifndef LINE_VECTORS
#define LINE_VECTORS (ALONG ? DIV_UP(LENGTH, LANES) : LENGTH)
#define LINE_ROW(work, i) (ALONG ? (work).row : (work).row * LENGTH + (i))
#define LINE_COLUMN(work, i) (ALONG ? (i)*LANES : (work).column)
#define LINE_LANES(work, i) (ALONG ? LANES_OF(LENGTH, (i)*LANES) : LANES_AT((work).column))

enum { PLAIN, SQUARED_DISTANCE, STORED_EXPONENTIAL, EXPONENTIAL_BELOW, IS_CENTRE, PLACE_OF_CENTRE };

/* A position is this much more in the bits of a float, which then sort as it does. */
enum { LEAST_PLACE = 1 << 23 };

/* Every lane gets the result. */
NK_INLINE vf fold_lanes(const int kind, vf x) {
#if LANES > 8
    x = fold_pair(kind, x, (vf)(x.hi, x.lo));
    x = fold_pair(kind, x, x.s45670123cdef89ab);
    x = fold_pair(kind, x, x.s23016745ab89efcd);
    return fold_pair(kind, x, x.s1032547698badcfe);
#elif LANES > 4
    x = fold_pair(kind, x, x.s45670123);
    x = fold_pair(kind, x, x.s23016745);
    return fold_pair(kind, x, x.s10325476);
#else
    x = fold_pair(kind, x, x.s2301);
    return fold_pair(kind, x, x.s1032);
#endif
}
#endif

NK_INLINE vf NAME(line_vector)(OPERANDS, Work work, int i) {
    const int offset = ALONG ? i * LANES * IN_STEP : i * IN_NEXT + work.column * IN_STEP;
    return IN_READ(in + IN_LINE(work.row) + offset, IN_STEP, LINE_LANES(work, i));
}

NK_INLINE vf NAME(term)(OPERANDS, Work work, int i, const int kind, const int term, vf centre) {
    vf x = NAME(line_vector)(ARGUMENTS, work, i);
    const vf distance = x - centre;
    if (term == SQUARED_DISTANCE) x = distance * distance;
    if (term == EXPONENTIAL_BELOW) x = distance == 0 ? 0 : vf_exp(distance);
    if (term == IS_CENTRE) x = vf_truth(distance == 0);
    if (term == PLACE_OF_CENTRE) {
        const vi places = ALONG ? i * LANES + CONVERT(int, vf_lane_numbers()) : (vi)(i);
        x = x == centre || x != x ? as_vf(places + LEAST_PLACE) : fold_nothing(kind);
    }
#if STORES_EXPONENTIALS
    if (term == STORED_EXPONENTIAL) {
        x = vf_exp(distance);
        store_float(AT(out, OUT, LINE_ROW(work, i), LINE_COLUMN(work, i)), OUT_STEP,
                    LINE_LANES(work, i), x);
    }
#endif
    return ALONG && LENGTH % LANES != 0
               ? vf_select(vf_lanes_below(LINE_LANES(work, i)), x, fold_nothing(kind))
               : x;
}

/* Adding up in blocks keeps a long sum accurate. */
NK_INLINE vf NAME(fold)(OPERANDS, Work work, const int kind, const int term, vf centre) {
    enum { BLOCK = 256 * TEAM };
    vf total = fold_nothing(kind);
    for (int first = work.member; first < LINE_VECTORS; first += BLOCK) {
        vf part = fold_nothing(kind);
#pragma unroll 1
        for (int i = first; i < MIN(LINE_VECTORS, first + BLOCK); i += TEAM)
            part = fold_pair(kind, part, NAME(term)(ARGUMENTS, work, i, kind, term, centre));
        total = fold_pair(kind, total, part);
    }
    return fold_team(work, TEAM, kind, ALONG ? fold_lanes(kind, total) : total);
}
