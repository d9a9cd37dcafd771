/* Instruction sets, and the descriptions of CPUs that select plans for. */
#ifndef NK_KERNELS_TARGET_H
#define NK_KERNELS_TARGET_H

#include "base/freestanding.h"
#include "kernels/stream.h"
#include "kernels/tile_shape.h"

/* Best first, with their lanes and registers. Each has a header in simd/, a file in isa/, and its
 * test in cpu.h. */
#define NK_INSTRUCTION_SETS(X)                                                                     \
    X(avx512, 16, 32)                                                                              \
    X(avx2, 8, 16)                                                                                 \
    X(neon, 4, 32) X(neon32, 4, 16) X(rvv, 8, 16) X(simd128, 4, 12) X(mve, 4, 9) X(generic, 1, 16)

#define NK_ROW(name, ...) NK_ISA_##name,
typedef enum NkIsa { NK_INSTRUCTION_SETS(NK_ROW) NK_ISA_COUNT } NkIsa;
#undef NK_ROW

#define NK_ROW(name, ...) extern const NkCode nk_code_##name;
NK_INSTRUCTION_SETS(NK_ROW)
#undef NK_ROW

#define NK_ROW(name) NkOutcome nk_shared_##name(const NkCall *call, const NkWorker *worker);
NK_MICRO_KERNELS(NK_ROW)
#undef NK_ROW

/* Any but the first is a microcontroller's, and says how it multiplies bytes. */
typedef enum NkCore { NK_CORE_APPLICATION, NK_CORE_PLAIN, NK_CORE_DSP, NK_CORE_HELIUM } NkCore;

enum { NK_MICRO_CACHE_BYTES = 1 << 13 };

typedef struct NkTarget {
    const char *name;
    unsigned instruction_sets; /* a bit for each NkIsa */
    ptrdiff_t cache_bytes;     /* that one core can keep a block of work in */
    NkCore core;
    bool for_size;          /* less code and smaller weights matter more than speed */
    bool in_place;          /* weights are read where the module has them, as by the device VM */
    NK_HOSTED(bool opencl;) /* the rest then describes the CPU, for layers that stay there */
    NK_HOSTED(bool for_accelerator;) /* and here its host */
} NkTarget;

/* Of the arena, the tensors in it and the weights: a cache line, where there is a cache. */
static inline int nk_alignment(const NkTarget *target) { return target->core ? 8 : 64; }

extern const NkTarget nk_targets[];
extern const int nk_target_count;

const char *nk_isa_name(NkIsa isa);
NkVectorUnit nk_vector_unit(NkIsa isa);
const char *nk_kernel_name(int kernel);
/* Whether any CPU of the target has addresses of 32 bits. */
bool nk_target_is_32_bit(const NkTarget *target);
/* The lanes of the target's best instruction set. */
#if NK_DEVICE
static inline int nk_target_lanes(const NkTarget *target) { return (void)target, 1; }
#else
int nk_target_lanes(const NkTarget *target);
#endif

#endif
