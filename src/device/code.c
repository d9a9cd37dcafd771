/* Selects and runs the chosen kernels. This ends their file, which defines these names. */
#include "device/code.h"

#ifndef NK_DEVICE_KERNELS
#define NK_DEVICE_KERNELS NULL
#endif
/* Float weights are packed into scratch each time that they are used. */
#ifndef NK_DEVICE_PACK
#define NK_DEVICE_PACK NULL
#define NK_DEVICE_INTERPRET NULL
#endif

static const NkEvaluate nk_expressions[] = {NULL, NK_DEVICE_INTERPRET};
static const NkCode nk_code = {{NK_DEVICE_KERNELS}, nk_expressions};

bool nnkiln_device_select(NkSelection *s, NkOp op) {
    // Weights that are not packed lie the same for every core.
    static const NkTarget target = {NULL, 1u << NK_ISA_generic, NK_MICRO_CACHE_BYTES, NK_CORE_PLAIN,
                                    .in_place = true};
    NkSelect select = NULL;
#define NK_ROW(name, ...)                                                                          \
    if (NK_IS(op, name)) select = nk_select_##name;
    NK_TENSOR_INSTRUCTIONS(NK_ROW)
#undef NK_ROW
    s->target = &target;
    nk_select(s, select);
    return nk_code.kernels[s->plan.kernel];
}

NkOutcome nnkiln_device_execute(const NkLayer *layers, char *const *bases) {
    const NkFrame frame = {&nk_code, bases, (const NkAxis *)layers, .pack = NK_DEVICE_PACK};
    return nk_execute_alone(layers, &(NkSpan){0, 1}, &frame);
}
