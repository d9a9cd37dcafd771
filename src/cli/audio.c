/* Feeds a WAV file to a model, a frame at a time. */
#include "cli/cli.h"
#include "kernels/number.h"

#include <math.h>
#include <sndfile.h>
#include <string.h>

struct Recording {
    SNDFILE *file;
    SF_INFO info;
    const char *path;
    nnkiln_port_quantization quantization;
    nnkiln_tensor frame;
    int64_t length, hop;
    float *window, *interleaved;
};

bool is_audio(NkBytes bytes) { return bytes.size >= 12 && !memcmp(bytes.data + 8, "WAVE", 4); }

static void close_recording(void *recording) { sf_close(((Recording *)recording)->file); }

/* The samples lie along the last axis that is not 1. Any free axis before it is a batch of one. */
static int axis_of_samples(NkContext *context, const nnkiln_port *port) {
    int axis = port->rank - 1;
    while (axis > 0 && port->shape[axis] == 1) axis--;
    bool suits = axis >= 0 && port->shape[axis];
    for (int i = 0; i < axis; i++) suits &= port->shape[i] == 1 || port->shape[i] < 0;
    if (!suits)
        nk_fail(context, NNKILN_BAD_INPUT,
                "input '%s' is not one row of samples, so it cannot take audio", port->name);
    if (!nk_is_real((NkElement)port->element) && port->element != NNKILN_I16 &&
        port->quantization.scale == 0)
        nk_fail(context, NNKILN_BAD_INPUT,
                "input '%s' is %s with no scale, so it cannot take audio", port->name,
                nnkiln_element_name(port->element));
    return axis;
}

static void write_sample(const Recording *r, int64_t index) {
    const NkElement element = (NkElement)r->frame.element;
    const NkFormat format = nk_element_format(element);
    NkNumber value = {r->window[index]};
    if (!nk_is_real(element)) {
        const double scale = r->quantization.scale != 0 ? r->quantization.scale : 0x1p-15,
                     end = ldexp(1, format.bits - format.is_signed);
        value.real = fmin(fmax(rint(value.real / scale) + r->quantization.zero_point,
                               format.is_signed ? -end : 0),
                          end - 1);
    }
    value = nk_convert(value, NK_F64, element);
    nk_write(element, (char *)r->frame.data + index * nk_element_bytes(element), 0, &value, 1);
}

/* Channels are averaged, and silence comes before the file and after it. */
static void advance(NkContext *context, const Recording *r) {
    const int channels = r->info.channels;
    const int64_t kept = r->length - r->hop,
                  count = sf_readf_float(r->file, r->interleaved, r->hop);
    if (sf_error(r->file))
        nk_fail(context, NNKILN_BAD_INPUT, "cannot read '%s': %s", r->path, sf_strerror(r->file));
    memmove(r->window, r->window + r->hop, (size_t)kept * sizeof *r->window);
    for (int64_t i = 0; i < r->hop; i++) {
        double sum = 0;
        for (int c = 0; c < channels && i < count; c++) sum += r->interleaved[i * channels + c];
        r->window[kept + i] = (float)(sum / channels);
    }
    for (int64_t i = 0; i < r->length; i++) write_sample(r, i);
}

Recording *open_recording(const Arguments *arguments, const char *path, const nnkiln_port *port) {
    NkContext *context = arguments->context;
    const AudioOptions *o = &arguments->audio;
    Recording *r = NK_NEW(context, Recording, 1);
    context->file = r->path = path;
    if (!(r->file = sf_open(path, SFM_READ, &r->info)))
        nk_fail(context, NNKILN_BAD_INPUT, "%s", sf_strerror(NULL));
    nk_defer(context, close_recording, r);
    const int axis = axis_of_samples(context, port);
    if (!r->info.frames) nk_fail(context, NNKILN_BAD_INPUT, "there are no samples in it");
    if (o->rate && o->rate != r->info.samplerate)
        nk_fail(context, NNKILN_BAD_INPUT, "it has %d samples a second, not %d; resample it",
                r->info.samplerate, o->rate);
    r->length = o->frame ? o->frame : port->shape[axis] > 0 ? port->shape[axis] : r->info.frames;
    r->hop = o->hop ? o->hop : r->length, r->quantization = port->quantization;
    if (r->hop > r->length)
        nk_fail(context, NNKILN_BAD_OPTION, "--hop is longer than the frame of %lld samples",
                (long long)r->length);
    r->frame = (nnkiln_tensor){.element = port->element, .rank = port->rank};
    for (int i = 0; i < port->rank; i++) r->frame.shape[i] = i == axis ? r->length : 1;
    r->frame.data = nk_allocate(context, nnkiln_tensor_bytes(&r->frame), 1);
    r->window = NK_NEW(context, float, r->length),
    r->interleaved = NK_NEW(context, float, r->hop * r->info.channels);
    context->file = NULL;
    return advance(context, r), r;
}

nnkiln_tensor frame_of(const Recording *recording) { return recording->frame; }

static nnkiln_tensor stack_for(NkContext *context, nnkiln_tensor part, int64_t count) {
    if (part.rank == NNKILN_MAX_RANK)
        nk_fail(context, NNKILN_UNSUPPORTED, "an output has no room for an axis of frames");
    memmove(part.shape + 1, part.shape, (size_t)part.rank++ * sizeof *part.shape),
        part.shape[0] = count;
    return part.data = nk_allocate(context, nnkiln_tensor_bytes(&part), 1), part;
}

void run_recording(const Arguments *arguments, Session *session) {
    NkContext *context = arguments->context;
    const Recording *r = session->recording;
    const int64_t frames = (r->info.frames + r->hop - 1) / r->hop;
    nnkiln_tensor *stacks = NK_NEW(context, nnkiln_tensor, session->output_count);
    fprintf(stderr, "%lld frame%s of %lld samples, at %d a second\n", (long long)frames,
            frames > 1 ? "s" : "", (long long)r->length, r->info.samplerate);
    for (int64_t frame = 0; frame < frames; frame++) {
        if (frame) advance(context, r);
        if (!frame) allocate_outputs(arguments, session);
        nk_check(context,
                 nnkiln_run(session->instance, session->inputs, session->outputs, context->error));
        for (int i = 0; i < session->output_count; i++) {
            const nnkiln_tensor *part = &session->outputs[i];
            const size_t bytes = nnkiln_tensor_bytes(part);
            if (!frame) stacks[i] = stack_for(context, *part, frames);
            if (memcmp(stacks[i].shape + 1, part->shape,
                       (size_t)part->rank * sizeof *part->shape) != 0)
                nk_fail(context, NNKILN_UNSUPPORTED,
                        "output '%s' changes its shape from frame to frame",
                        nnkiln_output(session->module, i)->name);
            if (bytes) memcpy((char *)stacks[i].data + (size_t)frame * bytes, part->data, bytes);
        }
    }
    session->outputs = stacks;
}
