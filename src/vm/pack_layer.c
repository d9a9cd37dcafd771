/* Packs a layer's constant weights. Packing works in float32, so half-precision weights are widened
 * before it and narrowed after it. */
#include "kernels/number.h"
#include "kernels/pack.h"
#include "vm/executable.h"

#include <stdlib.h>

void nk_widen_halves(float *to, const uint16_t *from, size_t count, NkElement half) {
    for (size_t i = 0; i < count; i++)
        to[i] =
            half == NK_BF16 ? nk_float_from_bits((uint32_t)from[i] << 16) : nk_from_f16(from[i]);
}

/* Bfloat16 panels only hold values that came from that type, and pair up their rows. */
static void narrow(uint16_t *to, const float *from, size_t count, NkElement half) {
    for (size_t i = 0; i < count; i++) {
        size_t in_pair = i % ((size_t)2 * NK_PANEL);
        if (half == NK_BF16)
            to[i] = (uint16_t)(nk_float_bits(
                                   from[i - in_pair + in_pair % 2 * NK_PANEL + in_pair / 2]) >>
                               16);
        else
            to[i] = nk_to_f16(from[i]);
    }
}

static void pack_halves(NkContext *context, const NkExecutable *e, int layer, NkCall *call,
                        float *to) {
    const NkPlan *plan = &call->layer->plan;
    const NkReference *weights = &e->facts[layer].instruction->operands[2];
    NkBytes constant = e->program->constants.items[weights->index];
    size_t given = constant.size / 2, packed = (size_t)e->facts[layer].packed_floats;
    size_t kept = plan->weights == NK_F32 ? packed : (size_t)plan->biases;
    float *wide = calloc(packed + given, sizeof *wide);
    if (!wide) nk_fail(context, NNKILN_OUT_OF_MEMORY, "out of memory");
    nk_widen_halves(wide + packed, (const uint16_t *)constant.data, given, weights->element);
    call->data[2] = (char *)(wide + packed + weights->offset.value / 2);
    nk_pack(call, wide);
    memcpy(to, wide, kept * sizeof *to);
    narrow((uint16_t *)(to + kept), wide + kept, packed - kept, (NkElement)plan->weights);
    free(wide);
}

void nk_pack_layer(NkContext *context, const NkExecutable *e, int layer, float *to) {
    const NkLayerFacts *facts = &e->facts[layer];
    if (!facts->packed_bytes) return;
    NkCall call;
    nk_resolve(&call, &e->layers[layer], e->bases, e->geometry.items);
    const int padding = nk_alignment(e->target); // the most that rounding up can have added
    memset((char *)to + facts->packed_bytes - padding, 0, (size_t)padding);
    if (nk_is_micro_kernel(call.layer->plan.kernel))
        nk_pack_micro(&call, e->target->core, to, (size_t)facts->packed_bytes);
    else if (facts->instruction->op == NK_OP_byte_conv)
        nk_pack_bytes(&call, to, (size_t)facts->packed_bytes);
    else if (nk_has_half_weights(facts->instruction))
        pack_halves(context, e, layer, &call, to);
    else
        nk_pack(&call, to);
}

void nk_weights_to_memory(void *cursor, const void *bytes, size_t count) {
    if (count) memcpy(*(char **)cursor, bytes, count);
    *(char **)cursor += count;
}
