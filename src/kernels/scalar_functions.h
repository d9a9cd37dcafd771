/* The double and integer forms of each elementwise function. */
#ifndef NK_KERNELS_SCALAR_FUNCTIONS_H
#define NK_KERNELS_SCALAR_FUNCTIONS_H

#include "kernels/integer_math.h"
#include "kernels/number.h"

NK_INLINE double nk_real_function(int function, double a, double b, double c) {
#define NK_LIBM(name, arity, real)                                                                 \
    case NK_FN_##name:                                                                             \
        return (real);
#define NK_REAL(name, arity, vector, real) NK_LIBM(name, arity, real)
#define NK_ANY(name, arity, vector, real, integer) NK_LIBM(name, arity, real)
#define NK_EXACT(name, arity, real, integer) NK_LIBM(name, arity, real)
#define NK_BITS(...)
    switch (function) { NK_FUNCTIONS(NK_ANY, NK_REAL, NK_LIBM, NK_EXACT, NK_BITS) }
    return b;
#undef NK_LIBM
#undef NK_REAL
#undef NK_ANY
#undef NK_EXACT
#undef NK_BITS
}

NK_INLINE uint64_t nk_integer_function(int function, uint64_t a, uint64_t b, uint64_t c,
                                       bool is_signed) {
#define NK_BITS(name, arity, integer)                                                              \
    case NK_FN_##name:                                                                             \
        return (integer);
#define NK_ANY(name, arity, vector, real, integer) NK_BITS(name, arity, integer)
#define NK_EXACT(name, arity, real, integer) NK_BITS(name, arity, integer)
#define NK_NONE(...)
    switch (function) { NK_FUNCTIONS(NK_ANY, NK_NONE, NK_NONE, NK_EXACT, NK_BITS) }
    return b;
#undef NK_BITS
#undef NK_ANY
#undef NK_EXACT
#undef NK_NONE
}

/* A number that is not a function gives `b`, which is what a scatter that replaces needs. */
NK_SHARED NkNumber nk_compute(int function, NkElement element, NkNumber a, NkNumber b, NkNumber c) {
    if (nk_is_real(element)) return (NkNumber){nk_real_function(function, a.real, b.real, c.real)};
    return (NkNumber){.integer = nk_integer_function(function, a.integer, b.integer, c.integer,
                                                     element != NK_U64)};
}

#endif
