/* The vector layer for OpenCL C 1.2. LANES is 4 on a GPU, and 8 or 16 on a CPU. */
#pragma OPENCL FP_CONTRACT OFF

#define JOIN_TOKENS(a, b) a##b
#define JOIN(a, b) JOIN_TOKENS(a, b)
#define WIDE(name) JOIN(name, LANES)
#define ON_GPU (LANES == 4)

#define NK_INLINE static inline __attribute__((always_inline, unused))
#define NK_TABLE const
#define NK_GLOBAL global

/* Clang takes plain "unroll" as leave to unroll a loop in part, before inlining gives its count. */
#ifdef __clang__
#define NK_UNROLL _Pragma("clang loop unroll(full)")
#else
#define NK_UNROLL _Pragma("unroll")
#endif

/* A GPU keeps an array in registers only if its indices are constants. A CPU's compiler takes much
 * longer over such code, and gains nothing. */
#if ON_GPU
#define UNROLL_ON_GPU NK_UNROLL
#else
#define UNROLL_ON_GPU _Pragma("unroll 1")
#endif

/* Unlike the built-in functions, these fold before a driver links its library. */
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define DIV_UP(a, b) (((a) + (b)-1) / (b))
#define nk_min MIN
#define nk_max MAX
#define nk_div_up DIV_UP

#define int32_t int
#define int64_t long
#define uint8_t uchar
#define uint16_t ushort
#define uint64_t ulong
#define INT32_MAX INT_MAX
#define UINT64_MAX ULONG_MAX

typedef WIDE(float) vf;
typedef WIDE(int) vi;
typedef WIDE(uint) vu;
#define vmask vi
#define as_vf WIDE(as_float)
#define as_vi WIDE(as_int)
#define as_vu WIDE(as_uint)

#ifdef __clang__
#define CONVERT(type, x) __builtin_convertvector(x, WIDE(type))
#else
#define CONVERT(type, x) WIDE(convert_##type)(x)
#endif

/* Where Clang can make a CPU's own instruction, PoCL's library takes many. */
#if defined(__clang__) && __clang_major__ >= 14 && (defined(__x86_64__) || defined(__aarch64__))
#define vf_round __builtin_elementwise_roundeven
#define vf_floor __builtin_elementwise_floor
#define DEFINE_VECTOR(type)                                                                        \
    typedef WIDE(type) __attribute__((aligned(sizeof(type)), may_alias)) type##_vector;
#define LOAD_WHOLE(type, p) (*(global const type##_vector *)(p))
#define STORE_WHOLE(type, p, value) (*(global type##_vector *)(p) = (value))
#else
#define vf_round rint
#define vf_floor floor
#define DEFINE_VECTOR(type)
#define LOAD_WHOLE(type, p) WIDE(vload)(0, p)
#define STORE_WHOLE(type, p, value) WIDE(vstore)(value, 0, p)
#endif

#define vf_set(x) ((vf)(x))
#define vf_load(p) WIDE(vload)(0, p)
#define vf_add(a, b) ((a) + (b))
#define vf_sub(a, b) ((a) - (b))
#define vf_mul(a, b) ((a) * (b))
#define vf_div(a, b) ((a) / (b))
#define vf_equal(a, b) ((a) == (b))
#define vf_less(a, b) ((a) < (b))
#define vf_sqrt sqrt

/* The built-in fma is slow on a device that has to emulate it. */
NK_INLINE vf vf_fma(vf a, vf b, vf c) {
#pragma OPENCL FP_CONTRACT ON
    return a * b + c;
}

NK_INLINE vf vf_select(vmask m, vf a, vf b) { return m ? a : b; }
NK_INLINE vf vf_abs(vf a) { return as_vf(as_vi(a) & INT_MAX); }
NK_INLINE vf vf_at_least(vf a, vf low) { return low > a ? low : a; }
NK_INLINE vf vf_at_most(vf a, vf high) { return high < a ? high : a; }
NK_INLINE vf vf_exponent(vf a) { return CONVERT(float, as_vi(as_vu(a) >> 23) - 127); }

/* a * 2^n, for a whole n between -252 and 254. */
NK_INLINE vf vf_scale(vf a, vf n) {
    const vi whole = as_vi(n + 0x1.8p23f) - 0x4B400000, first = whole >> 1;
    return a * as_vf((first + 127) << 23) * as_vf((whole - first + 127) << 23);
}

/* OpenCL lets a quotient be 2.5 units off. This takes the neighbour that leaves the least over. */
NK_INLINE vf vf_exact_div(vf a, vf b) {
    const vf rough = a / b, near = rough + fma(-rough, b, a) / b, left = fma(-near, b, a);
    const vi step = (as_vi(left) ^ as_vi(a)) < 0 ? (vi)(-1) : (vi)(1);
    const vf other = as_vf(as_vi(near) + step);
    const vf best = vf_abs(fma(-other, b, a)) < vf_abs(left) ? other : near;
    return vf_abs(near) < INFINITY ? best : rough;
}

/* How many lanes a vector at `at` has, in a row of `count`. */
#define LANES_OF(count, at)                                                                        \
    ((count) % LANES == 0 || (at) + LANES <= (count) ? LANES : (count) % LANES)

/* These touch only `n` elements, which are `step` apart. The other lanes load as zero or repeat. */
#define DEFINE_ACCESS(type)                                                                        \
    DEFINE_VECTOR(type)                                                                            \
    NK_INLINE WIDE(type) load_##type(global const type *p, int step, int n) {                      \
        if (step == 1 && n == LANES) return LOAD_WHOLE(type, p);                                   \
        if (!step) return (WIDE(type))(*p);                                                        \
        type lanes[LANES] = {0};                                                                   \
        for (int i = 0; i < n; i++) lanes[i] = p[i * step];                                        \
        return WIDE(vload)(0, lanes);                                                              \
    }                                                                                              \
    NK_INLINE void store_##type(global type *p, int step, int n, WIDE(type) value) {               \
        if (step == 1 && n == LANES) {                                                             \
            STORE_WHOLE(type, p, value);                                                           \
            return;                                                                                \
        }                                                                                          \
        type lanes[LANES];                                                                         \
        WIDE(vstore)(value, 0, lanes);                                                             \
        for (int i = 0; i < n; i++) p[i * step] = lanes[i];                                        \
    }
DEFINE_ACCESS(float)
DEFINE_ACCESS(int)
DEFINE_ACCESS(char)
DEFINE_ACCESS(uchar)
DEFINE_ACCESS(ushort)
DEFINE_ACCESS(uint)
DEFINE_ACCESS(ulong)

/* Rounds the bits of float32, a scalar or a vector, to the upper half. NaN stays NaN. */
#define TO_BFLOAT16(bits)                                                                          \
    ((((bits)&0x7FFFFFFFu) > 0x7F800000u ? (bits) | 0x400000u                                      \
                                         : (bits) + 0x7FFFu + ((bits) >> 16 & 1u)) >>              \
     16)

/* Each type of element as floats, by NumPy's name for it. */
#define read_float32 load_float
#define write_float32 store_float
#define read_int8(p, step, n) CONVERT(float, load_char(p, step, n))
#define read_bfloat16(p, step, n) as_vf(CONVERT(uint, load_ushort(p, step, n)) << 16)
#define write_bfloat16(p, step, n, x)                                                              \
    store_ushort(p, step, n, CONVERT(ushort, TO_BFLOAT16(as_vu(x))))
#define write_bool(p, step, n, x) store_uchar(p, step, n, CONVERT(uchar, -((x) != 0)))

NK_INLINE vf read_float16(global const ushort *p, int step, int n) {
    if (step == 1 && n == LANES) return WIDE(vload_half)(0, (global const half *)p);
    const WIDE(ushort) bits = load_ushort(p, step, n);
    return WIDE(vload_half)(0, (const half *)&bits);
}

NK_INLINE void write_float16(global ushort *p, int step, int n, vf x) {
    WIDE(ushort) bits;
    JOIN(WIDE(vstore_half), _rte)(x, 0, (half *)&bits);
    store_ushort(p, step, n, bits);
}
