/* Max and average pooling of floats or of levels. Members of a team take turns along each row, in
 * the inner loop: PoCL gives wrong sums if they split the outer one.  */
#include "backends/opencl/kernels/finish.cl"
#include "backends/opencl/kernels/levels.cl"
#include "backends/opencl/kernels/window.cl"

#define TAP_COUNT(taps) MAX((taps).y - (taps).x, 0)
/* How many taps a mean divides by. What overhangs the padding never counts. */
#define MEAN_TAPS(A, start, inside)                                                                \
    MAX(TAP_COUNT(POOLING == NK_POOL_MEAN_WITH_PADDING                                             \
                      ? TAPS_WITHIN(A, (start) + BEFORE(A), BEFORE(A) + IN_##A + AFTER(A))         \
                      : (inside)),                                                                 \
        1)

/* Returns the sum or the maximum, and how many taps it has and how many a mean would have. */
NK_INLINE vf NAME(fold_window)(OPERANDS, Work work, int2 *counts) {
    const int kind = POOLING == NK_POOL_MAX ? NK_REDUCE_MAX
                     : BYTES                ? FOLD_INTEGER_SUM
                                            : NK_REDUCE_SUM;
    const Pixel p = pixel_at(work.row, OUT_DOWN, OUT_ACROSS);
    const int top = START(DOWN, p.y), left = START(ACROSS, p.x), n = LANES_AT(work.column);
    const int2 down = TAPS_WITHIN(DOWN, top, IN_DOWN),
               across = TAPS_WITHIN(ACROSS, left, IN_ACROSS);
    vf total = BYTES ? 0 : fold_nothing(kind);
    for (int i = down.x; i < down.y; i++) {
        for (int j = across.x + work.member; j < across.y; j += TEAM) {
            global const IN_TYPE *from =
                in + PIXEL_OFFSET(p.image, top + i * DILATION_DOWN, left + j * DILATION_ACROSS) +
                work.column * IN_STEP;
#if BYTES
            const vi levels = LOAD_LEVELS(from, IN, n);
            total = fold_pair(kind, total,
                              kind == NK_REDUCE_MAX ? CONVERT(float, levels) : as_vf(levels));
#else
            total = fold_pair(kind, total, IN_READ(from, IN_STEP, n));
#endif
        }
    }
    *counts = (int2)(TAP_COUNT(down) * TAP_COUNT(across),
                     MEAN_TAPS(DOWN, top, down) * MEAN_TAPS(ACROSS, left, across));
    return fold_team(work, TEAM, kind, total);
}

#if BYTES
/* With no method of scaling, ties go away from the input's zero. */
NK_INLINE vi NAME(mean_levels)(vi sums, int2 counts) {
    vi x = sums - INPUT_ZERO * counts.x, sign = x >> 31;
    if (SCALING_METHOD == NK_SCALE_FLOAT)
        x = round_steps(CONVERT(float, x) *
                        vf_exact_div(as_float(SCALING_MULTIPLIER), (float)counts.y));
    else if (SCALING_METHOD == NK_SCALE_FIXED)
        x = scale_sums(x, NK_SCALE_FIXED, SCALING_MULTIPLIER, SCALING_SHIFT);
    else
        x = (((x ^ sign) - sign + counts.y / 2) / counts.y ^ sign) - sign;
    return TO_LEVELS(x, SCALING);
}
#endif

NK_INLINE void NAME(run)(OPERANDS, Work work) {
    int2 counts;
    const vf total = NAME(fold_window)(ARGUMENTS, work, &counts);
    const int n = LANES_AT(work.column);
    if (work.member) return;
#if BYTES
    WRITE_LEVELS(work.row, work.column, n,
                 POOLING == NK_POOL_MAX ? CONVERT(int, total)
                                        : NAME(mean_levels)(as_vi(total), counts));
#else
    NAME(finish)
    (ARGUMENTS, POOLING == NK_POOL_MAX ? total : total / (float)counts.y, work.row, work.column, n);
#endif
}
