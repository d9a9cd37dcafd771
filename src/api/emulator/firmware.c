/* Builds a model for an emulated CPU, and links it twice: with the harness to run it, and alone to
 * measure it. */
#include "api/emulator/emulator.h"
#include "harness/protocol.h"

#include <unistd.h>

typedef struct Build {
    NkContext *context;
    NkEmitter *e;
    const NkCpu *cpu;
    const char *compiler; /* with the flags for every step */
    NkText adapter;
    const char *workshop;
} Build;

/* `paths` and `flags` are its arguments. Returns the path of the output. */
static const char *compile(const Build *b, NkCommand paths, const char *flags, const char *output) {
    NkContext *context = b->context;
    const char *path = nk_format(context, "%s/%s", b->workshop, output);
    NkCommand command = {0};
    nk_add_words(context, &command, b->compiler);
    nk_add_word(context, &command, nk_format(context, "-I%s", b->workshop));
    nk_add_all(context, &command, paths);
    nk_add_words(context, &command, nk_format(context, "%s -o", flags));
    nk_add_word(context, &command, path);
    nk_run_compiler(
        context, b->workshop, command,
        nk_format(context, "on Debian, apt install %s", b->cpu->tools->compiler.debian_packages));
    return path;
}

static NkCommand compile_model(const Build *b) {
    NkContext *context = b->context;
    NkCommand objects = {0}, sources = {0};
    for (int i = 0; i < b->e->files.count; i++) {
        const NkSourceFile *file = b->e->files.items[i];
        const char *path = nk_workshop_file(context, b->workshop, file->name, &file->text);
        if (path[strlen(path) - 1] == 'c') nk_add_word(context, &sources, path);
    }
    if (b->cpu->board) {
        nk_write_sources(b->e, b->workshop);
        nk_add_word(context, &sources, nk_format(context, "%s/model_weights.c", b->workshop));
    }
    for (int i = 0; i < sources.count; i++)
        nk_add_word(
            context, &objects,
            compile(b, (NkCommand){sources.items + i, 1, 1}, "-c", nk_format(context, "%d.o", i)));
    return objects;
}

static void add_harness_file(const Build *b, NkCommand *command, const char *flag,
                             const char *name) {
    nk_add_word(b->context, command,
                nk_format(b->context, "%s%s/harness/%s", flag, b->workshop, name));
}

static NkCommand linker_inputs(const Build *b, NkCommand objects) {
    enum { HARNESS_STACK = 4096 };
    const NkBoard *board = b->cpu->board;
    const int arguments = b->e->program->inputs.count + b->e->program->outputs.count;
    NkCommand inputs = {0};
    nk_add_word(b->context, &inputs, "-Wl,--gc-sections");
    nk_add_all(b->context, &inputs, objects);
    if (!board) return inputs;
    nk_add_words(b->context, &inputs,
                 nk_format(b->context,
                           "-nostartfiles -Wl,--defsym=nk_boot=%u,--defsym=nk_flash=%u,--defsym="
                           "nk_ram=%u,--defsym=nk_ram_bytes=%u,--defsym=nk_stack_room=%d",
                           board->boot, board->flash, board->ram, board->ram_bytes,
                           NK_STACK_BYTES + HARNESS_STACK + 4 * arguments));
    add_harness_file(b, &inputs, "-T", "board.ld");
    return inputs;
}

/* With what a program must call to run it. Linux's C library is the system's, so it stays out. */
static const char *link_alone(const Build *b, NkCommand objects) {
    static const char *const calls[] = {"run",   "init",   "arena_bytes",
                                        "input", "output", "set_allocator"};
    static const char *const flags[] = {
        [NK_BARE_METAL] = "-Wl,-e,model_run -lm",
        [NK_LINUX] = "-Wl,-e,model_run,--unresolved-symbols=ignore-all -static -nostdlib -lgcc",
        [NK_WASI] = "-Wl,--no-entry,--strip-all,--compress-relocations -nostartfiles -lm"};
    const NkPlatform platform = b->cpu->tools->platform;
    NkCommand inputs = linker_inputs(b, objects);
    if (b->cpu->board) nk_add_word(b->context, &inputs, "-Wl,--undefined=model_weights");
    for (int i = 0; i < NK_COUNT(calls); i++)
        nk_add_word(b->context, &inputs,
                    nk_format(b->context, "-Wl,--%s=model_%s",
                              platform == NK_WASI ? "export-if-defined" : "undefined", calls[i]));
    return compile(b, inputs, flags[platform], "alone");
}

static const char *link_with_harness(const Build *b, NkCommand objects) {
    static const char *const flags[] = {[NK_BARE_METAL] = "-Wl,-e,nk_start -lm",
                                        [NK_LINUX] = "-static -lm",
                                        [NK_WASI] = "-Wl,--stack-first,-z,stack-size=1048576 -lm"};
    const NkToolchain *tools = b->cpu->tools;
    NkCommand inputs = linker_inputs(b, objects);
    nk_add_word(b->context, &inputs,
                nk_workshop_file(b->context, b->workshop, "adapter.c", &b->adapter));
    add_harness_file(b, &inputs, "", "serve.c");
    add_harness_file(b, &inputs, "", tools->start_up ? "semihosting.c" : "posix.c");
    if (tools->start_up) add_harness_file(b, &inputs, "", tools->start_up);
    return compile(b, inputs, flags[tools->platform], "program");
}

static void require_flash(const Build *b, const char *what, size_t bytes) {
    const NkBoard *board = b->cpu->board;
    if (board && bytes > board->flash_bytes)
        nk_fail(b->context, NNKILN_UNSUPPORTED,
                "%s take %zu bytes, but the emulated %s board has %u of flash", what, bytes,
                b->cpu->name, board->flash_bytes);
}

static void build(Build b, const char *alone, const char *program) {
    NkContext *context = b.context = nk_subcontext(b.context);
    b.workshop = nk_open_harness_workshop(context);
    NkCommand objects = compile_model(&b);
    const char *built = link_with_harness(&b, objects);
    require_flash(&b, "the model and its harness", nk_measure_image(context, built).flash_bytes);
    nk_move_to_cache(context, link_alone(&b, objects), alone);
    nk_move_to_cache(context, built, program);
    nk_empty(context);
}

static uint64_t cache_key(const Build *b, uint64_t compiler_date, NkBytes weights) {
    uint64_t key = nk_hash(nk_hash_harness(compiler_date), b->compiler, strlen(b->compiler));
    key = nk_hash_sources(b->e, nk_hash(key, b->adapter.data, b->adapter.length));
    if (!b->cpu->board) return key;
    return nk_hash(nk_hash(key, b->cpu->board, sizeof(NkBoard)), weights.data, weights.size);
}

/* A board keeps the weights in flash. Other CPUs are sent them, so the cache holds only code. */
NkFirmware nk_build_firmware(NkContext *context, const NkProgram *program, const NkTarget *target,
                             const NkCpu *cpu) {
    const uint64_t compiler_date = nk_require_tools(context, cpu);
    const nnkiln_c_options options = {.weights =
                                          cpu->board ? NNKILN_WEIGHTS_C : NNKILN_WEIGHTS_FILE};
    Build b = {context, nk_emit_sources(context, program, target, &options), cpu,
               nk_format(context, "%s %s %s -ffunction-sections -fdata-sections -fno-pie",
                         cpu->tools->compiler.command, cpu->compiler_flags,
                         target->for_size ? "-Os" : "-O2"),
               .adapter = nk_text(context)};
    const size_t weight_bytes = (size_t)b.e->executable->weight_bytes;
    require_flash(&b, "the weights", weight_bytes);
    nk_print(&b.adapter, "#include \"harness/harness.h\"\n#include \"model.h\"\n\n");
    nk_print_adapter(b.e, &b.adapter);
    NkBytes weights = {(const uint8_t *)nk_weights_in_memory(b.e),
                       NK_WEIGHTS_HEADER + weight_bytes};
    const uint64_t key = cache_key(&b, compiler_date, weights);
    const char *alone = nk_cache_path(context, key, "alone"),
               *path = nk_cache_path(context, key, "program");
    if (access(alone, R_OK) || access(path, R_OK)) build(b, alone, path);
    NkImageSize size = nk_measure_image(context, alone);
    if (cpu->board) size.flash_bytes -= weight_bytes, weights.size = 0;
    return (NkFirmware){cpu,     b.e->executable,  nk_emulator_command(context, cpu, path),
                        weights, size.flash_bytes, size.static_bytes};
}
