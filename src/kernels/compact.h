/* In generated C, the kernels after this favour size: the compiler chooses what to inline. */
#ifdef __GNUC__
#undef NK_INLINE
#define NK_INLINE static __attribute__((cold, unused))
#endif
#undef NK_UNROLL
#define NK_UNROLL
