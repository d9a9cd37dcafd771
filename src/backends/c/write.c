/* Writes the weights, and puts the whole set of files in place. */
#include "backends/accel/emit.h"
#include "backends/c/emit.h"
#include "backends/opencl/plan.h"

#include <stdio.h>
#include <unistd.h>

ptrdiff_t nk_device_weights_offset(const NkEmitter *e) {
    return nk_round_up(e->executable->weight_bytes, 64);
}

ptrdiff_t nk_weight_bytes(const NkEmitter *e) {
    if (e->tiler) return nk_device_weights_offset(e) + e->tiler->weight_bytes;
    return e->opencl ? nk_device_weights_offset(e) + (ptrdiff_t)e->opencl->plan.weight_bytes
                     : e->executable->weight_bytes;
}

const char *nk_weights_header(const NkEmitter *e) {
    return nk_format(e->context, NK_FILE_MARK ": weights for code %016llx */",
                     (unsigned long long)e->fingerprint);
}

/* One layer at a time, so that the packed weights never exist whole. */
static void produce_weights(const NkEmitter *e, NkWeightSink sink, void *destination) {
    static const char zeros[64];
    const NkExecutable *x = e->executable;
    ptrdiff_t largest = 0, position = x->total_packed_bytes;
    for (int i = 0; i < e->executable->layer_count; i++)
        largest = nk_max(largest, x->facts[i].packed_bytes);
    float *packed = nk_allocate(e->context, (size_t)largest, 1);
    for (int i = 0; i < e->executable->layer_count; i++) {
        nk_pack_layer(e->context, x, i, packed);
        sink(destination, packed, (size_t)x->facts[i].packed_bytes);
    }
    for (int i = 0; i < e->program->constants.count; i++) {
        NkBytes constant = e->program->constants.items[i];
        if (x->constant_offsets[i] < 0) continue;
        sink(destination, zeros, (size_t)(x->constant_offsets[i] - position));
        sink(destination, constant.data, constant.size);
        position = x->constant_offsets[i] + (ptrdiff_t)constant.size;
    }
    if (!e->opencl && !e->tiler) return;
    sink(destination, zeros, (size_t)(nk_device_weights_offset(e) - position));
    if (e->opencl) nk_cl_produce_weights(e->opencl, sink, destination);
    if (e->tiler) nk_produce_tiled_weights(e->tiler, sink, destination);
}

static void produce_with_header(const NkEmitter *e, NkWeightSink sink, void *destination) {
    char header[NK_WEIGHTS_HEADER + 1] = {0};
    snprintf(header, sizeof header, "%s", nk_weights_header(e));
    sink(destination, header, NK_WEIGHTS_HEADER);
    produce_weights(e, sink, destination);
}

const char *nk_weights_in_memory(const NkEmitter *e) {
    char *weights = NK_NEW(e->context, char, NK_WEIGHTS_HEADER + nk_weight_bytes(e)),
         *cursor = weights;
    produce_with_header(e, nk_weights_to_memory, &cursor);
    return weights;
}

static void to_file(void *output, const void *bytes, size_t count) {
    nk_output_write(output, bytes, count);
}

typedef struct Literals {
    NkOutput *output;
    NkText line;
} Literals;

/* Compilers read string literals twenty times faster than lists of numbers. */
static void to_literals(void *destination, const void *bytes, size_t count) {
    enum { LINE_BYTES = 256 };
    Literals *literals = destination;
    for (size_t start = 0; start < count; start += LINE_BYTES) {
        literals->line.length = 0;
        nk_print_literal(&literals->line, (const char *)bytes + start,
                         (size_t)nk_size_min((int64_t)(count - start), LINE_BYTES));
        nk_append(&literals->line, "\n", 1);
        nk_output_write(literals->output, literals->line.data, literals->line.length);
    }
}

typedef struct Writer {
    NkEmitter *e;
    const char *directory;
    NK_LIST(NkOutput *) outputs;
    NkTable written;
} Writer;

static bool is_ours(const char *path) {
    char start[sizeof NK_FILE_MARK] = "";
    FILE *file = fopen(path, "rbe");
    if (!file) return false;
    size_t count = fread(start, 1, sizeof start - 1, file);
    fclose(file);
    return count && !strcmp(start, NK_FILE_MARK);
}

static NkOutput *open_file(Writer *w, const char *name) {
    NkContext *context = w->e->context;
    const char *path = nk_format(context, "%s/%s", w->directory, name);
    if (!access(path, F_OK) && !is_ours(path))
        nk_fail(context, NNKILN_BAD_OPTION,
                "'%s' was not written by nnkiln; move it, or choose another --name or folder",
                path);
    *nk_entry(context, &w->written, name, strlen(name)) = w;
    NK_PUSH(context, w->outputs, nk_output_open(context, path));
    return w->outputs.items[w->outputs.count - 1];
}

static void print_incbin(const NkEmitter *e, NkText *text) {
    nk_code(e, text,
            "#ifdef __APPLE__\n#define NK_SYMBOL \"_$_weights\"\n#else\n"
            "#define NK_SYMBOL \"$_weights\"\n#endif\n\n"
            "#if defined(__APPLE__)\n#define NK_SECTION \".const_data\"\n"
            "#elif defined(_WIN32)\n#define NK_SECTION \".section .rdata,\\\"dr\\\"\"\n"
            "#elif defined(__wasm__)\n#define NK_SECTION \".section .rodata.$,\\\"\\\",%c\\n.size "
            "\" NK_SYMBOL \", %td\"\n"
            "#else\n#define NK_SECTION \".section %s\"\n#endif\n"
            "\nextern const char $_weights[];\n"
            "__asm__(NK_SECTION \"\\n.globl \" NK_SYMBOL \"\\n.balign 64\\n\" NK_SYMBOL \":\\n\"\n"
            "        \".incbin \\\"\" __FILE__ \".bin\\\", %d\\n.byte 0\\n.text\\n\");\n",
            '@', nk_weight_bytes(e) + 1,
            e->section ? nk_format(e->context, "%s,\\\"a\\\"", e->section) : ".rodata",
            NK_WEIGHTS_HEADER);
}

static void write_weights(Writer *w) {
    NkEmitter *e = w->e;
    if (e->weights != NNKILN_WEIGHTS_C) {
        produce_with_header(
            e, to_file,
            open_file(
                w, nk_format(e->context,
                             e->weights == NNKILN_WEIGHTS_FILE ? "%s.weights" : "%s_weights.c.bin",
                             e->name)));
        if (e->weights == NNKILN_WEIGHTS_INCBIN) print_incbin(e, nk_new_source(e, "_weights.c"));
        return;
    }
    NkText *text = nk_new_source(e, "_weights.c");
    NkOutput *output = open_file(w, e->files.items[--e->files.count]->name);
    if (e->section) nk_print(text, "__attribute__((section(\"%s\")))\n", e->section);
    nk_code(e, text, "_Alignas(%d) const char $_weights[%td] = \"\"\n",
            nk_alignment(e->executable->target), nk_weight_bytes(e) + 1);
    nk_output_write(output, text->data, text->length);
    produce_weights(e, to_literals, &(Literals){output, nk_text(e->context)});
    nk_output_write(output, ";\n", 2);
}

static void remove_if_stale(const Writer *w, const char *suffix) {
    const char *name = nk_format(w->e->context, "%s%s", w->e->name, suffix),
               *path = nk_format(w->e->context, "%s/%s", w->directory, name);
    if (!nk_find(&w->written, name, strlen(name)) && is_ours(path) && remove(path))
        nk_fail_system(w->e->context, "remove", path);
}

void nk_write_sources(NkEmitter *e, const char *directory) {
    static const char *const optional[] = {"_threads.c", "_weights.c", "_weights.c.bin", ".weights",
                                           "_opencl.h",  "_hooks.h",   "_tiles.c"};
    Writer w = {.e = e, .directory = directory};
    nk_make_directory(e->context, directory, 0777);
    if (e->executable) write_weights(&w); // the device VM has none
    for (int i = 0; i < e->files.count; i++)
        nk_output_write(open_file(&w, e->files.items[i]->name), e->files.items[i]->text.data,
                        e->files.items[i]->text.length);
    for (int i = 0; i < w.outputs.count; i++) nk_output_close(w.outputs.items[i]);
    for (int i = 0; i < w.outputs.count; i++) nk_output_publish(w.outputs.items[i]);
    // Files from other options would break `cc *.c`.
    for (int i = 0; i < NK_COUNT(optional); i++) remove_if_stale(&w, optional[i]);
    for (NkIsa isa = 0; isa < NK_ISA_COUNT; isa++)
        remove_if_stale(&w, nk_format(e->context, "_%s.c", nk_isa_name(isa)));
}
