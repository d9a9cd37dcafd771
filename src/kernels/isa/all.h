/* Every kernel, for the VM. A file in this folder includes it after one vector layer. */
#ifndef NK_KERNELS_ISA_ALL_H
#define NK_KERNELS_ISA_ALL_H

#include "kernels/accumulate.h"
#include "kernels/arg_extreme.h"
#include "kernels/attention.h"
#include "kernels/block_matmul.h"
#include "kernels/by_tap.h"
#include "kernels/byte_conv.h"
#include "kernels/byte_depthwise.h"
#include "kernels/byte_lookup.h"
#include "kernels/byte_map.h"
#include "kernels/byte_pool.h"
#include "kernels/byte_round.h"
#include "kernels/byte_softmax.h"
#include "kernels/byte_winograd.h"
#include "kernels/cast.h"
#include "kernels/conv.h"
#include "kernels/copy.h"
#include "kernels/depthwise.h"
#include "kernels/dots.h"
#include "kernels/gather.h"
#include "kernels/interpret.h"
#include "kernels/iota.h"
#include "kernels/map.h"
#include "kernels/map_scalar.h"
#include "kernels/matmul.h"
#include "kernels/matmul_scalar.h"
#include "kernels/normalize.h"
#include "kernels/pool.h"
#include "kernels/recurrent.h"
#include "kernels/reduce.h"
#include "kernels/reduce_scalar.h"
#include "kernels/resize.h"
#include "kernels/resize_planes.h"
#include "kernels/scatter.h"
#include "kernels/slide_planes.h"
#include "kernels/softmax.h"
#include "kernels/sort.h"
#include "kernels/suppress.h"
#include "kernels/toom_cook.h"
#include "kernels/winograd.h"

static const NkEvaluate nk_interpreters[] = {NULL, nk_interpret};

#define NK_ENTRY(name) nk_run_##name,
#define NK_SHARED_ENTRY(name) nk_shared_##name,
#define NK_ALL_CODE                                                                                \
    { {NK_VECTOR_KERNELS(NK_ENTRY) NK_MICRO_KERNELS(NK_SHARED_ENTRY)}, nk_interpreters }

#endif
