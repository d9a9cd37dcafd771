/* The sum, difference or product of two quantised tensors, or a table of one. */
#ifndef NK_KERNELS_MICRO_MAP_H
#define NK_KERNELS_MICRO_MAP_H

#include "kernels/micro_combine.h"

static NkOutcome nk_run_micro_map(const NkCall *call, const NkWorker *worker) {
    const int outer = nk_rank(call, 0) - 1, walked = nk_rank(call, 2) > 1 ? 3 : 2;
    const NkSpan rows = nk_share(worker, nk_count(call->axes[0], outer), 1);
    NkByteRun run;
    run.step = nk_inner(call, 2, 0).stride != 0, run.count = nk_inner(call, 0, 0).size;
    for (ptrdiff_t row = rows.begin; row < rows.end; row++) {
        for (int i = 0; i < 3; i++) {
            run.data[i] = i < walked ? nk_at(call, i, outer, row) : call->data[i];
            run.flip[i] = (uint8_t)nk_sign_flip(call, i);
        }
        if (walked == 3)
            nk_combine_run(&run, &call->layer->attributes.bytes.combination);
        else
            nk_look_up_run(&run, run.data[2]);
    }
    return NK_DONE;
}

#endif
