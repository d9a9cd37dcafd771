/* Depthwise convolution, where MULTIPLIER outputs read each input channel. A tile is neighbours in
 * one row of the output, which share their loads. Levels multiply as floats, which is exact for the
 * windows that come here. */
#include "backends/opencl/kernels/drain.cl"
#include "backends/opencl/kernels/weights.cl"
#include "backends/opencl/kernels/window.cl"

NK_INLINE vf NAME(channels_at)(OPERANDS, global const IN_TYPE *pixel, int column) {
#if MULTIPLIER == 1
    const WIDE(IN_TYPE) x =
        JOIN(load_, IN_TYPE)(pixel + column * IN_STEP, IN_STEP, LANES_AT(column));
#else
    IN_TYPE lanes[LANES];
    NK_UNROLL
    for (int i = 0; i < LANES; i++)
        lanes[i] = pixel[MIN(column + i, COLUMNS - 1) / MULTIPLIER * IN_STEP];
    const WIDE(IN_TYPE) x = WIDE(vload)(0, lanes);
#endif
#if BYTES
    return CONVERT(float, (CONVERT(int, x) ^ IN_FLIP) - (int)*zero);
#else
    return x;
#endif
}

NK_INLINE vf NAME(tap_at)(OPERANDS, int tap, int column) {
    vf weight = NAME(weights_at)(ARGUMENTS, 0, tap, 0, column);
#if BYTES && HAS_ZEROS
    weight -= CONVERT(float, COLUMN_ROW(NK_ROW_WEIGHT_ZERO, 0, column));
#endif
    return weight;
}

/* Adds the products of the SLIDE taps from `tap` on, where the first one's window starts at `left`.
 */
NK_INLINE void NAME(slide)(OPERANDS, vf *sums, global const IN_TYPE *row, int left, int tap,
                           int column) {
    vf taps[SLIDE];
    NK_UNROLL
    for (int k = 0; k < SLIDE; k++) taps[k] = NAME(tap_at)(ARGUMENTS, tap + k, column);
    enum { PITCH = MIN(STRIDE_ACROSS, SLIDE) }; // the inputs between two windows are skipped
    NK_UNROLL
    for (int j = 0; j < (TILE_ROWS - 1) * PITCH + SLIDE; j++) {
        const int x = left + j / PITCH * STRIDE_ACROSS + j % PITCH;
        const vf input =
            INSIDE(ACROSS, x) ? NAME(channels_at)(ARGUMENTS, row + x * IN_NEXT_ACROSS, column) : 0;
        NK_UNROLL
        for (int k = 0; k < SLIDE; k++)
            if (j >= k && (j - k) % PITCH == 0 && (j - k) / PITCH < TILE_ROWS)
                sums[(j - k) / PITCH] = vf_fma(input, taps[k], sums[(j - k) / PITCH]);
    }
}

NK_INLINE void NAME(filter)(OPERANDS, Work work) {
    const Pixel p = pixel_at(work.outer, OUT_DOWN, 1);
    const int top = START(DOWN, p.y), left = START(ACROSS, work.row);
    const int2 down = TAPS_WITHIN(DOWN, top, IN_DOWN);
    vf sums[TILE_ROWS] = {0}, done[TILE_ROWS];
#pragma unroll 1
    for (int i = down.x; i < down.y; i++) {
#pragma unroll 1
        for (int j = 0; j < TAPS_ACROSS; j += SLIDE) {
            NAME(slide)
            (ARGUMENTS, sums, in + PIXEL_OFFSET(p.image, top + i * DILATION_DOWN, 0),
             left + j * DILATION_ACROSS, i * TAPS_ACROSS + j, work.column);
        }
    }
    NK_UNROLL
    for (int r = 0; r < TILE_ROWS; r++) done[r] = sums[r];
    UNROLL_ON_GPU
    for (int r = 0; r < TILE_ROWS; r++) {
        if (ROWS % TILE_ROWS && work.row + r >= ROWS) break;
#if BYTES
        const vi sum = CONVERT(int, done[r]);
#else
        const vf sum = done[r];
#endif
        NAME(drain)(ARGUMENTS, sum, work.outer * ROWS + work.row + r, 0, work.column);
    }
}

NK_INLINE void NAME(run)(OPERANDS, Work work) {
    const int end = MIN(work.column + TILE_VECTORS * LANES, COLUMNS);
#pragma unroll 1
    for (; work.column < end; work.column += LANES) NAME(filter)(ARGUMENTS, work);
}
