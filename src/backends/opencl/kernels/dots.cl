/* Adds to each lane the four products of the levels in `quad` and the lane's signed weights. */
#ifndef NK_DOTS
#define NK_DOTS

#if defined(__AVX512BW__) && LANES == 16
#define MULTIPLY_PAIRS __builtin_ia32_pmaddwd512
#elif defined(__AVX2__) && LANES == 8
#define MULTIPLY_PAIRS __builtin_ia32_pmaddwd256
#endif

NK_INLINE vi dot_quads(vi sum, uint quad, vi weights) {
#ifdef MULTIPLY_PAIRS
    typedef short Pairs __attribute__((vector_size(4 * LANES)));
    const Pairs w = __builtin_astype(weights, Pairs), levels = __builtin_astype((vu)(quad), Pairs);
    const Pairs low = __builtin_astype((vu)(0x00FF00FF), Pairs);
    return sum + as_vi(MULTIPLY_PAIRS(levels & low, w << 8 >> 8)) +
           as_vi(MULTIPLY_PAIRS(levels >> 8 & low, w >> 8));
#else
    NK_UNROLL
    for (int i = 0; i < 4; i++) sum += (int)(quad >> 8 * i & 255) * (weights << (24 - 8 * i) >> 24);
    return sum;
#endif
}
#endif
