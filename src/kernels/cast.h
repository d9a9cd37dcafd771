/* Conversion between element types. */
#ifndef NK_KERNELS_CAST_H
#define NK_KERNELS_CAST_H

#include "kernels/runs.h"

static void nk_cast_run(const NkCall *call, NkNumber values[][NK_RUN], ptrdiff_t count) {
    NkElement from = nk_element(call, 1), to = nk_element(call, 0);
    for (ptrdiff_t i = 0; i < count; i++) values[0][i] = nk_convert(values[0][i], from, to);
}

/* The result goes through a local array, since it may replace the input. */
#define NK_EACH(to, from, value)                                                                   \
    {                                                                                              \
        to result[NK_CHUNK];                                                                       \
        NK_FOR_CHUNK(i) {                                                                          \
            from x = ((const from *)in)[i];                                                        \
            result[i] = (to)(value);                                                               \
        }                                                                                          \
        memcpy(out, result, sizeof result);                                                        \
        return true;                                                                               \
    }

NK_INLINE bool nk_chunk_to_float(float *out, const void *in, NkElement from) {
#define NK_ROW(name, number, storage, text)                                                        \
    case NK_##name: NK_EACH(float, storage, x)
    switch (from) {
        NK_INTEGER_ELEMENTS(NK_ROW)
    case NK_F64: NK_EACH(float, double, x)
    case NK_BF16: NK_EACH(float, uint16_t, nk_float_from_bits((uint32_t)x << 16))
    case NK_F16:
        for (int i = 0; i < NK_CHUNK; i += NK_LANES)
            vf_store(out + i, vf_load_f16((const uint16_t *)in + i));
        return true;
    default: return false;
    }
#undef NK_ROW
}

#ifndef NK_TRUNCATES
NK_INLINE int32_t nk_whole_part(float x) { return (int32_t)x; }
#endif

NK_INLINE bool nk_chunk_from_float(void *out, const float *in, NkElement to) {
    if (to == NK_F16) {
        for (int i = 0; i < NK_CHUNK; i += NK_LANES)
            vf_store_f16((uint16_t *)out + i, vf_load(in + i));
        return true;
    }
    if (to == NK_BOOL) NK_EACH(uint8_t, float, x != 0)
    if (to == NK_F64) NK_EACH(double, float, x)
    vf size = vf_set(0); // a NaN or a huge value needs the careful conversion
    for (int i = 0; i < NK_CHUNK; i += NK_LANES) size = vf_add(size, vf_abs(vf_load(in + i)));
    if (vf_any(vf_equal(vf_truth(vf_less(size, vf_set(0x1p31f))), vf_set(0)))) return false;
#define NK_ROW(name, number, storage, text)                                                        \
    case NK_##name: NK_EACH(storage, float, nk_whole_part(x))
    switch (to) {
        NK_INTEGER_ELEMENTS(NK_ROW)
    default: return false;
    }
#undef NK_ROW
}

#undef NK_EACH

static ptrdiff_t nk_cast_chunks(const NkCall *call, NkChunks chunks) {
    const NkElement from = nk_element(call, 1), to = nk_element(call, 0);
    ptrdiff_t done = 0;
    for (; done < chunks.count; done++, nk_next_chunk(&chunks))
        if (to == NK_F32 ? !nk_chunk_to_float((float *)chunks.data[0], chunks.data[1], from)
                         : from != NK_F32 || !nk_chunk_from_float(
                                                 chunks.data[0], (const float *)chunks.data[1], to))
            break;
    return done;
}

static NkOutcome nk_run_cast(const NkCall *call, const NkWorker *worker) {
    return nk_for_runs(call, worker, nk_cast_run, NK_LANES > 1 ? nk_cast_chunks : NULL);
}

#endif
