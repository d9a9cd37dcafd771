/* The microcontrollers' kernels in ISO C, which every instruction set shares. */
#include "kernels/cores/plain.h"

#include "kernels/micro_conv.h"
#include "kernels/micro_copy.h"
#include "kernels/micro_depthwise.h"
#include "kernels/micro_map.h"
#include "kernels/micro_pool.h"
#include "kernels/target.h"

#define NK_ROW(name)                                                                               \
    NkOutcome nk_shared_##name(const NkCall *call, const NkWorker *worker) {                       \
        return nk_run_##name(call, worker);                                                        \
    }
NK_MICRO_KERNELS(NK_ROW)
