/* Nearest, linear and cubic resizing. The host works out the taps, which takes doubles.
 *
 * `taps` starts with the words that a position has. Then come the output's rows and its columns,
 * each as its first tap, the number of taps, and their weights. Taps past an edge read the edge. */
#include "backends/opencl/kernels/finish.cl"
#include "backends/opencl/kernels/window.cl"

NK_INLINE void NAME(run)(OPERANDS, Work work) {
    const Pixel p = pixel_at(work.row, OUT_DOWN, OUT_ACROSS);
    const int n = LANES_AT(work.column);
    global const int *down = taps + 1 + p.y * *taps, *across = taps + 1 + (OUT_DOWN + p.x) * *taps;
    vf sum = down[1] && across[1] ? -0.0f : OUTSIDE;
    for (int i = 0; i < down[1]; i++) {
        for (int j = 0; j < across[1]; j++) {
            const int y = clamp(down[0] + i, 0, IN_DOWN - 1),
                      x = clamp(across[0] + j, 0, IN_ACROSS - 1);
            const vf pixel =
                IN_READ(in + PIXEL_OFFSET(p.image, y, x) + work.column * IN_STEP, IN_STEP, n);
            sum = vf_fma(pixel, as_float(down[2 + i]) * as_float(across[2 + j]), sum);
        }
    }
    NAME(finish)(ARGUMENTS, sum, work.row, work.column, n);
}
