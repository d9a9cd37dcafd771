/* Every kernel. The entry nk_run_NAME is in kernels/NAME.h. */
#ifndef NK_KERNELS_KERNEL_LIST_H
#define NK_KERNELS_KERNEL_LIST_H

#define NK_VECTOR_KERNELS(X)                                                                       \
    X(copy)                                                                                        \
    X(cast)                                                                                        \
    X(iota)                                                                                        \
    X(map)                                                                                         \
    X(map_scalar)                                                                                  \
    X(matmul)                                                                                      \
    X(block_matmul)                                                                                \
    X(matmul_scalar)                                                                               \
    X(conv)                                                                                        \
    X(dots)                                                                                        \
    X(by_tap)                                                                                      \
    X(winograd)                                                                                    \
    X(toom_cook)                                                                                   \
    X(depthwise)                                                                                   \
    X(pool)                                                                                        \
    X(resize)                                                                                      \
    X(slide_planes)                                                                                \
    X(resize_planes)                                                                               \
    X(reduce)                                                                                      \
    X(reduce_scalar)                                                                               \
    X(arg_extreme)                                                                                 \
    X(accumulate)                                                                                  \
    X(sort)                                                                                        \
    X(suppress)                                                                                    \
    X(softmax)                                                                                     \
    X(normalize)                                                                                   \
    X(recurrent)                                                                                   \
    X(attention)                                                                                   \
    X(gather)                                                                                      \
    X(scatter)                                                                                     \
    X(byte_conv)                                                                                   \
    X(byte_winograd)                                                                               \
    X(byte_depthwise)                                                                              \
    X(byte_pool)                                                                                   \
    X(byte_map)                                                                                    \
    X(byte_lookup)                                                                                 \
    X(byte_round)                                                                                  \
    X(byte_softmax)
/* These need a header of cores/, and no vector layer. */
#define NK_MICRO_KERNELS(X)                                                                        \
    X(micro_conv)                                                                                  \
    X(micro_depthwise)                                                                             \
    X(micro_pool)                                                                                  \
    X(micro_map)                                                                                   \
    X(micro_copy)
#define NK_KERNELS(X) NK_VECTOR_KERNELS(X) NK_MICRO_KERNELS(X)

#define NK_ROW(name) NK_KERNEL_##name,
typedef enum NkKernelId { NK_KERNELS(NK_ROW) NK_KERNEL_COUNT } NkKernelId;
#undef NK_ROW

static inline int nk_is_micro_kernel(int kernel) { return kernel >= NK_KERNEL_micro_conv; }
static inline int nk_needs_no_vectors(int kernel) {
    return nk_is_micro_kernel(kernel) || kernel == NK_KERNEL_byte_softmax;
}

#endif
