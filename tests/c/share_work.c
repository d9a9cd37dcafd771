/* share_work MODEL: checks that the outputs have the same bits however the work is cut, among any
 * number of workers, or into bands whose input rows lie in a ring. Prints how many layers ran from
 * a ring. */
#include "kernels/simd/generic.h"

#include "kernels/conv.h"
#include "kernels/depthwise.h"
#include "kernels/dots.h"
#include "kernels/interpret.h"
#include "kernels/pack.h"
#include "kernels/pool.h"
#include "kernels/resize.h"
#include "kernels/toom_cook.h"
#include "kernels/winograd.h"
#include "nnkiln/compiler.h"
#include "tensors.h"
#include "vm/objects.h"

#include <stdio.h>

enum { MAX_WORKERS = 7 };

typedef struct Run {
    NkContext *context;
    const nnkiln_module *module;
    const nnkiln_tensor *inputs;
    int ring_layers;
} Run;

/* Backwards, so that a worker that relies on an earlier one is caught. */
static void serial_for(void *context, void (*task)(void *, int), void *data, int count) {
    (void)context;
    while (count--) task(data, count);
}

static NkBandTask band_task(int kernel) {
    static const NkBandTask tasks[NK_KERNEL_COUNT] = {
        [NK_KERNEL_conv] = nk_conv_band,           [NK_KERNEL_winograd] = nk_winograd_band,
        [NK_KERNEL_toom_cook] = nk_toom_band,      [NK_KERNEL_dots] = nk_dots_band,
        [NK_KERNEL_depthwise] = nk_depthwise_band, [NK_KERNEL_pool] = nk_pool_band,
        [NK_KERNEL_resize] = nk_resize_band};
    (void)nk_run_conv, (void)nk_run_dots, (void)nk_run_winograd, (void)nk_run_toom_cook,
        (void)nk_run_depthwise, (void)nk_run_pool, (void)nk_run_resize;
    return tasks[kernel];
}

static NkSpan rows_needed(const NkCall *call, NkSpan rows) {
    NkSpan needed = call->layer->plan.kernel == NK_KERNEL_resize ? nk_resize_input(call, rows)
                                                                 : nk_window_input(call, 0, rows);
    return (NkSpan){nk_max(needed.begin, 0), nk_min(needed.end, call->axes[1][NK_HEIGHT].size)};
}

/* The ring holds only the rows that the layer says it needs, and NaN elsewhere. */
static void run_band(NkContext *context, const NkCall *call, NkBand band) {
    NkImage whole = band.in;
    NkSpan needed = rows_needed(call, band.rows);
    band.in.ring = nk_max(nk_length(needed), 0) + 1;
    band.in.channel = 1, band.in.pixel = whole.channels, band.in.row = whole.width * whole.channels;
    band.in.data = NK_NEW(context, float, band.in.ring *band.in.row);
    nk_fill_floats(band.in.data, NAN, band.in.ring * band.in.row);
    for (ptrdiff_t y = needed.begin; y < needed.end; y++)
        nk_move(&(NkMove){nk_image_row(&band.in, y), nk_image_row(&whole, y), whole.width,
                          whole.channels, whole.channels, 1, whole.pixel, whole.channel},
                sizeof(float));
    band_task(call->layer->plan.kernel)(call, &band);
}

static void run_from_rings(Run *run, const NkExecutable *e, NkLayer layer, const NkFrame *frame) {
    NkCall call;
    nk_resolve(&call, &layer, frame->bases, frame->geometry);
    if ((layer.plan.kernel == NK_KERNEL_conv || layer.plan.kernel == NK_KERNEL_dots) &&
        layer.plan.factor == 1) {
        NkSelection selection = {&call, e->target, .ring_input = true};
        nk_select(&selection, nk_select_conv);
        layer.plan.block[1] = selection.plan.block[1],
        layer.plan.worker_scratch = selection.plan.worker_scratch;
    }
    call.packed = (const float *)(frame->bases[NK_BASE_WEIGHTS] + layer.packed_offset),
    call.evaluate = nk_interpret;
    void *scratch = nk_allocate(run->context, (size_t)layer.plan.worker_scratch, 1);
    ptrdiff_t step = layer.plan.kernel == NK_KERNEL_winograd ? layer.plan.factor : 2;
    for (ptrdiff_t image = 0; image < call.axes[0][0].size; image++) {
        NkImage in = nk_image(&call, 1, image), out = nk_image(&call, 0, image);
        for (ptrdiff_t y = 0; y < out.height; y += step)
            run_band(
                run->context, &call,
                (NkBand){
                    in, out, image, {y, nk_min(y + step, out.height)}, {0, out.channels}, scratch});
    }
    run->ring_layers++;
}

/* With no workers, spatial layers run from rings. */
static const nnkiln_tensor *run_with(Run *run, const char *target, int workers) {
    const NkExecutable *e =
        nk_prepare(run->context, run->module->program, nk_find_target(run->context, target, true));
    const nnkiln_tensor *outputs = new_outputs(run->context, run->module);
    size_t arena = (size_t)nk_arena_bytes(e, e->typical_slots, workers ? workers : 1);
    const char *name;
    char **port = e->bases + NK_BASE_PORTS;
    e->bases[NK_BASE_ARENA] = memset(nk_allocate(run->context, arena, 1), 0xFF, arena);
    e->bases[NK_BASE_WEIGHTS] = nk_pack_weights(run->context, e, (NkBytes){0});
    for (int i = 0; i < nnkiln_input_count(run->module); i++) *port++ = run->inputs[i].data;
    for (int i = 0; i < nnkiln_output_count(run->module); i++) *port++ = outputs[i].data;
    NkFrame frame = {nk_target_code(e->target, &name),
                     e->bases,
                     e->geometry.items,
                     {serial_for, NULL, workers},
                     nk_pack};
    for (int i = 0; i < e->layer_count; i++) {
        NkLayer *layer = &e->layers[i];
        layer->plan.cost = 1e9f;
        expect(nk_bind_layer(e, i, e->typical_slots, workers ? workers : 1, e->geometry.items),
               "a layer is unsound");
        if (nk_follows_in_chain(e, i)) continue;
        if (!workers && band_task(layer->plan.kernel) && !layer->plan.shared_scratch &&
            !layer->plan.link.followers)
            run_from_rings(run, e, *layer, &frame);
        else
            expect(!nk_execute(layer, &frame), "a layer failed");
    }
    return outputs;
}

static void expect_same(const Run *run, const nnkiln_tensor *a, const nnkiln_tensor *b,
                        int workers) {
    for (int i = 0; i < nnkiln_output_count(run->module); i++)
        expect(!memcmp(a[i].data, b[i].data, nnkiln_tensor_bytes(&a[i])),
               nk_format(run->context, "%s differs with %d workers",
                         nnkiln_output(run->module, i)->name, workers));
}

static void check(NkContext *context, void *arguments) {
    nnkiln_error error;
    nnkiln_module *module;
    expect(!nnkiln_compile_file(((char **)arguments)[1], NULL, &module, &error), error.message);
    Run run = {context, module, read_inputs(context, module), 0};
    const nnkiln_tensor *alone = run_with(&run, NULL, 1);
    for (int workers = 2; workers <= MAX_WORKERS; workers += workers - 1)
        expect_same(&run, alone, run_with(&run, NULL, workers), workers);
    expect_same(&run, run_with(&run, "generic", 1), run_with(&run, "generic", 0), 0);
    printf("%d\n", run.ring_layers);
    nnkiln_module_free(module);
}

int main(int count, char **arguments) { return count == 2 ? run_main(check, arguments) : 2; }
