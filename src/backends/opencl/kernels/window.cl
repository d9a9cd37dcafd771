/* The geometry of a convolution or a pool, as in kernels/band.h. Each macro of the window comes in
 * two forms, which end in DOWN and ACROSS. */
#ifndef REACH
#define REACH(A) ((TAPS_##A - 1) * DILATION_##A + 1)
#define SAME_PADDING(A) MAX((OUT_##A - 1) * STRIDE_##A + REACH(A) - IN_##A, 0)
#define BEFORE(A) (PADDING ? (SAME_PADDING(A) + (PADDING == NK_PAD_SAME_LOWER)) / 2 : BEFORE_##A)
#define AFTER(A) (PADDING ? SAME_PADDING(A) - BEFORE(A) : AFTER_##A)
/* Where the window of an output starts in the input. */
#define START(A, position) ((position)*STRIDE_##A - BEFORE(A))
#define INSIDE(A, position) ((uint)(position) < (uint)IN_##A)

typedef struct Pixel {
    int image, y, x;
} Pixel;

NK_INLINE Pixel pixel_at(uint index, uint height, uint width) {
    return (Pixel){(int)(index / width / height), (int)(index / width % height),
                   (int)(index % width)};
}

#define PIXEL_OFFSET(image, y, x) ((image)*IN_IMAGE + (y)*IN_NEXT_DOWN + (x)*IN_NEXT_ACROSS)

/* The first tap of a window at `start` that falls in [0, size), and the end of those that do. */
#define TAPS_WITHIN(A, start, size)                                                                \
    (int2)(DIV_UP(MAX(-(start), 0), DILATION_##A),                                                 \
           MIN(DIV_UP(MAX((size) - (start), 0), DILATION_##A), TAPS_##A))
#endif
