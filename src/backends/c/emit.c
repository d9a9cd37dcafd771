/* The set of files, and what printing C needs. */
#include "backends/c/emit.h"
#include "backends/accel/emit.h"
#include "backends/opencl/emit.h"

#include <ctype.h>
#include <stdio.h>

enum { MAX_NAME = 64, C_WEIGHTS_LIMIT = 8 << 20 };

NkText *nk_new_source(NkEmitter *e, const char *suffix) {
    NkSourceFile *file = NK_NEW(e->context, NkSourceFile, 1);
    *file =
        (NkSourceFile){nk_format(e->context, "%s%s", e->name, suffix), nk_text(e->context), {0}};
    NK_PUSH(e->context, e->files, file);
    nk_print(&file->text, NK_FILE_MARK " " NNKILN_VERSION ". Changes will be lost. */\n");
    return &file->text;
}

void nk_code(const NkEmitter *e, NkText *text, const char *format, ...) {
    NkText expanded = nk_text(e->context);
    for (const char *c = format; *c; c++) {
        const char *name = *c == '$' ? e->name : *c == '@' ? e->macro : NULL;
        nk_append(&expanded, name ? name : c, name ? strlen(name) : 1);
    }
    va_list arguments;
    va_start(arguments, format);
    nk_print_arguments(text, expanded.data, arguments);
    va_end(arguments);
}

const char *nk_embedded_text(NkContext *context, const char *path) {
    const NkEmbeddedFile *file = nk_embedded_files;
    while (file->path && strcmp(file->path, path) != 0) file++;
    if (!file->path)
        nk_fail(context, NNKILN_UNSUPPORTED, "this build of nnkiln lacks the kernel file %s", path);
    return (const char *)file->text;
}

const char *nk_included_path(NkContext *context, const char *line) {
    static const char directive[] = "#include \"";
    if (strncmp(line, directive, strlen(directive)) != 0) return NULL;
    line += strlen(directive);
    return nk_format(context, "%.*s", (int)strcspn(line, "\""), line);
}

void nk_include_source(NkEmitter *e, const char *path) {
    NkSourceFile *source = e->files.items[e->files.count - 1];
    void **seen = nk_entry(e->context, &source->included, path, strlen(path));
    if (*seen || nk_find(&e->runtime->included, path, strlen(path))) return;
    *seen = e;
    for (const char *line = nk_embedded_text(e->context, path); *line;) {
        const size_t length = strcspn(line, "\n") + 1;
        const char *included = nk_included_path(e->context, line);
        if (included)
            nk_include_source(e, included);
        else
            nk_append(&source->text, line, length);
        line += length;
    }
}

const char *nk_c_float(NkContext *context, float value) {
    if (isnan(value)) return "NAN";
    if (isinf(value)) return value < 0 ? "-INFINITY" : "INFINITY";
    // Built from integers, so that it is exact and no locale can change its decimal point.
    int exponent;
    long long mantissa = llrintf(ldexpf(frexpf(fabsf(value), &exponent), 24));
    const char *sign = signbit(value) ? "-" : "";
    if (value == rintf(value) && fabsf(value) < 1e7f)
        return nk_format(context, "%s%ld.0f", sign, lrintf(fabsf(value)));
    return nk_format(context, "%s0x%llxp%df", sign, mantissa, exponent - 24);
}

void nk_print_literal(NkText *text, const void *bytes, size_t count) {
    nk_append(text, "\"", 1);
    for (size_t i = 0; i < count; i++) {
        uint8_t byte = ((const uint8_t *)bytes)[i];
        const char octal[] = {'\\', (char)('0' + (byte >> 6)), (char)('0' + (byte >> 3 & 7)),
                              (char)('0' + (byte & 7))};
        bool plain = byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\' && byte != '?';
        nk_append(text, plain ? (const char *)&byte : octal, plain ? 1 : sizeof octal);
    }
    nk_append(text, "\"", 1);
}

const char *nk_c_comment(NkContext *context, const char *text) {
    char *copy = nk_format(context, "%.120s", text);
    for (char *c = copy; *c; c++) {
        bool ends_or_starts = (*c == '*' && (c[1] == '/' || (c > copy && c[-1] == '/')));
        if (ends_or_starts || *c < ' ' || *c > '~' || *c == '\\' || *c == '?') *c = '_';
    }
    return copy;
}

static bool is_word_character(char c) { return c > 0 && (isalnum((unsigned char)c) || c == '_'); }

const char *nk_c_identifier(NkContext *context, const char *text) {
    char *copy = nk_format(context, "%.40s", text);
    for (char *c = copy; *c; c++)
        if (!is_word_character(*c)) *c = '_';
    return copy;
}

bool nk_packs_while_running(const NkEmitter *e) {
    for (int i = 0; i < e->executable->layer_count; i++)
        if (e->executable->layers[i].plan.shared_scratch) return true;
    return false;
}

bool nk_has_reals(const NkEmitter *e) {
    for (int at = 0; at < e->program->body.count; at++)
        for (int i = 0; i < e->program->body.items[at].operand_count; i++)
            if (nk_is_real(e->program->body.items[at].operands[i].element)) return true;
    return false;
}

/* A vector layer moves even integers as floats, so a microcontroller's integer model has none. */
static const NkTarget *target_for(const NkEmitter *e, const NkTarget *target) {
    if (!target->core || nk_has_reals(e)) return target;
    NkTarget *scalar = nk_duplicate(e->context, target, sizeof *target);
    return scalar->instruction_sets = 1u << NK_ISA_generic, scalar;
}

bool nk_runs_alone(const NkEmitter *e) {
    for (int i = 0; i < e->program->body.count; i++)
        if (nk_feeds_chain(&e->program->body.items[i])) return false;
    return nk_is_micro(e) && !nk_has_reals(e);
}

bool nk_takes_dims(const NkEmitter *e) {
    for (int i = 0; i < e->program->symbols.count; i++)
        if (!e->program->symbols.items[i].is_state) return true;
    return false;
}

static void set_name(NkEmitter *e, const char *name) {
    char *macro = nk_format(e->context, "%s", name);
    bool valid = *name && !isdigit((unsigned char)*name) && strlen(name) <= MAX_NAME;
    for (char *c = macro; *c; c++)
        valid &= is_word_character(*c), *c = (char)(*c >= 'a' && *c <= 'z' ? *c - 'a' + 'A' : *c);
    if (!valid || !strcmp(macro, "NK") || !strncmp(macro, "NK_", 3))
        nk_fail(
            e->context, NNKILN_BAD_OPTION,
            "the name '%s' must be a C identifier of up to %d characters, without the prefix nk",
            name, MAX_NAME);
    e->name = name, e->macro = macro;
}

static void check_32_bit_sizes(const NkEmitter *e) {
    const NkExecutable *x = e->executable;
    int64_t largest = nk_size_max(x->weight_bytes, nk_arena_bytes(x, x->typical_slots, e->threads));
    for (int i = 0; i < e->program->inputs.count; i++)
        largest =
            nk_size_max(largest, nk_port_bytes(&e->program->inputs.items[i], x->typical_slots));
    for (int i = 0; i < e->program->outputs.count; i++)
        largest =
            nk_size_max(largest, nk_port_bytes(&e->program->outputs.items[i], x->typical_slots));
    if (largest >= NK_MAX_BYTES_32)
        nk_fail(
            e->context, NNKILN_UNSUPPORTED,
            "the arena, the weights and each input and output must take less than " NK_MAX_TEXT_32
            ", but for target '%s' one takes %lld bytes",
            x->target->name, (long long)largest);
}

static void set_section(NkEmitter *e, const char *section) {
    if (!(e->section = section)) return;
    bool valid = *section && strlen(section) <= MAX_NAME;
    for (const char *c = section; *c; c++) valid &= is_word_character(*c) || *c == '.';
    if (!valid)
        nk_fail(e->context, NNKILN_BAD_OPTION,
                "the section '%s' must have up to %d letters, digits, dots and underscores",
                section, MAX_NAME);
    if (e->weights == NNKILN_WEIGHTS_FILE)
        nk_fail(e->context, NNKILN_BAD_OPTION, "weights in a file have no section");
}

static bool uses_cpu(const NkExecutable *x) {
    for (int i = 0; i < x->layer_count; i++)
        if (!x->facts[i].offloaded) return true;
    return false;
}

int64_t nk_whole_arena_bytes(const NkEmitter *e) {
    const NkExecutable *x = e->executable;
    return e->tiler ? nk_tiled_arena_bytes(e, true)
                    : nk_header_bytes(x) + nk_arena_bytes(x, x->typical_slots, e->threads);
}

static void prepare(NkEmitter *e, const NkTarget *target, const nnkiln_c_options *options) {
    if (options->accelerator) {
        e->tiler =
            nk_tile_program(e->context, e->program, target_for(e, target), options->accelerator);
        e->executable = e->tiler->executable;
        return;
    }
    if (!target->opencl) {
        e->executable = nk_prepare(e->context, e->program, target_for(e, target));
        return;
    }
    NkTarget *cpu = nk_duplicate(e->context, target, sizeof *target);
    e->opencl = nk_plan_opencl(e->context, e->program, cpu), e->executable = e->opencl->executable;
    if (!uses_cpu(e->executable)) cpu->instruction_sets = 1u << NK_ISA_generic;
}

NkEmitter *nk_emit_sources(NkContext *context, const NkProgram *program, const NkTarget *target,
                           const nnkiln_c_options *options) {
    NkEmitter *e = NK_NEW(context, NkEmitter, 1);
    *e =
        (NkEmitter){context, .program = program, .threads = options->threads ? options->threads : 1,
                    .weights = options->weights};
    set_name(e, options->name ? options->name : "model");
    if (e->threads < 1 || e->threads > NNKILN_MAX_THREADS)
        nk_fail(context, NNKILN_BAD_OPTION, "threads must be from 1 to %d", NNKILN_MAX_THREADS);
    if (target->core && e->threads > 1)
        nk_fail(context, NNKILN_BAD_OPTION, "code for %s runs on one thread", target->name);
    set_section(e, options->section);
    prepare(e, target, options);
    if (nk_target_is_32_bit(target)) check_32_bit_sizes(e);
    if (!e->weights)
        e->weights =
            nk_weight_bytes(e) <= C_WEIGHTS_LIMIT ? NNKILN_WEIGHTS_C : NNKILN_WEIGHTS_INCBIN;
    nk_emit_header(e);
    if (e->tiler) nk_emit_tile_hooks(e);
    nk_emit_kernels(e);
    if (e->tiler) nk_emit_tiles(e);
    if (e->opencl) nk_cl_emit_plan(e);
    const NkText *plan = &e->files.items[e->files.count - 1]->text;
    NkText *text = nk_new_source(e, ".c");
    nk_code(e, text, "#include \"$.h\"\n#include \"$_runtime.h\"\n\n");
    if (e->opencl) nk_code(e, text, "#include \"$_opencl.h\"\n\n");
    NkText tables = nk_text(context);
    nk_emit_tables(e, &tables);
    e->fingerprint = nk_hash(e->opencl || e->tiler ? nk_hash(0, plan->data, plan->length) : 0,
                             tables.data, tables.length);
    nk_append(text, tables.data, tables.length);
    nk_emit_entry_points(e, text);
    if (e->threads > 1) nk_emit_thread_pool(e);
    return e;
}
