/* Builds a model for an emulated CPU, and links it twice: with the harness to run it, and alone to
 * measure it. */
#include "api/emulator/emulator.h"
#include "harness/protocol.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct Build {
    NkContext *context;
    NkEmitter *e;
    const NkCpu *cpu;
    NkCommand compiler;
    NkText adapter;
    const char *advice, *workshop;
} Build;

/* Returns when the program was installed, or 0 if it is not on the PATH. */
static int64_t installed_at(NkContext *context, const char *program) {
    char *folders = nk_format(context, "%s", getenv("PATH") ? getenv("PATH") : "/usr/bin:/bin");
    struct stat status;
    while (folders) {
        const char *folder = strsep(&folders, ":"),
                   *path = nk_format(context, "%s/%s", *folder ? folder : ".", program);
        if (!access(path, X_OK) && !stat(path, &status)) return status.st_mtime | 1;
    }
    return 0;
}

static void require_tools(const Build *b) {
    const NkToolchain *tools = b->cpu->tools;
    const char *const needs[][2] = {{b->compiler.items[0], tools->compiler_packages},
                                    {tools->emulator, tools->emulator_package}};
    NkText programs = nk_text(b->context), packages = nk_text(b->context);
    for (int i = 0; i < NK_COUNT(needs); i++) {
        if (installed_at(b->context, needs[i][0])) continue;
        nk_print(&programs, "%s%s", programs.length ? " and " : "", needs[i][0]);
        nk_print(&packages, " %s", needs[i][1]);
    }
    if (programs.length)
        nk_fail(b->context, NNKILN_SYSTEM_ERROR,
                "running on %s needs %s on the PATH; on Debian, apt install%s", b->cpu->name,
                programs.data, packages.data);
}

static bool is_harness(const NkEmbeddedFile *file) { return !strncmp(file->path, "harness/", 8); }

static uint64_t hash_text(uint64_t key, const char *text) {
    return nk_hash(key, text, strlen(text) + 1);
}

static uint64_t hash_harness(uint64_t key) {
    for (const NkEmbeddedFile *file = nk_embedded_files; file->path; file++)
        if (is_harness(file)) key = hash_text(key, (const char *)file->text);
    return key;
}

/* A workshop with the harness's files in it. */
static const char *open_workshop(NkContext *context) {
    const char *workshop = nk_open_workshop(context);
    nk_make_directory(context, nk_format(context, "%s/harness", workshop), 0700);
    for (const NkEmbeddedFile *file = nk_embedded_files; file->path; file++)
        if (is_harness(file))
            nk_workshop_file(
                context, workshop, file->path,
                &(NkText){.data = (char *)file->text, .length = strlen((const char *)file->text)});
    return workshop;
}

static void add_all(NkContext *context, NkCommand *command, NkCommand words) {
    for (int i = 0; i < words.count; i++) nk_add_word(context, command, words.items[i]);
}

/* Returns the path of the output. */
static const char *compile(const Build *b, NkCommand arguments, const char *flags,
                           const char *output) {
    NkContext *context = b->context;
    const char *path = nk_format(context, "%s/%s", b->workshop, output);
    NkCommand command = {0};
    add_all(context, &command, b->compiler);
    nk_add_word(context, &command, nk_format(context, "-I%s", b->workshop));
    add_all(context, &command, arguments);
    nk_add_words(context, &command, flags);
    add_all(context, &command, (NkCommand){(char *[]){"-o", (char *)path}, 2, 2});
    nk_run_compiler(context, b->workshop, command, b->advice);
    return path;
}

static NkCommand compile_model(const Build *b) {
    NkContext *context = b->context;
    NkCommand objects = {0}, names = {0};
    if (b->e->weights != NNKILN_WEIGHTS_FILE) nk_write_sources(b->e, b->workshop);
    if (b->e->weights == NNKILN_WEIGHTS_C) nk_add_word(context, &names, "model_weights.c");
    for (int i = 0; i < b->e->files.count; i++) {
        const NkSourceFile *file = b->e->files.items[i];
        nk_workshop_file(context, b->workshop, file->name, &file->text);
        if (file->name[strlen(file->name) - 1] == 'c') nk_add_word(context, &names, file->name);
    }
    for (int i = 0; i < names.count; i++) {
        char *source = nk_format(context, "%s/%s", b->workshop, names.items[i]);
        nk_add_word(context, &objects,
                    compile(b, (NkCommand){&source, 1, 1}, "-c", nk_format(context, "%d.o", i)));
    }
    return objects;
}

static const char *board_flags(NkContext *context, NkBoard board) {
    enum { HARNESS_STACK = 4096 };
    return nk_format(context,
                     "-nostartfiles -Wl,--defsym=nk_boot=%u,--defsym=nk_flash=%u,--defsym=nk_ram=%u"
                     ",--defsym=nk_ram_bytes=%u,--defsym=nk_stack_room=%d",
                     board.boot, board.flash, board.ram, board.ram_bytes,
                     NK_STACK_BYTES + HARNESS_STACK);
}

static NkCommand linker_inputs(const Build *b, NkCommand objects) {
    NkCommand inputs = {0};
    nk_add_word(b->context, &inputs, "-Wl,--gc-sections");
    if (b->cpu->tools->platform == NK_BARE_METAL) {
        nk_add_words(b->context, &inputs, board_flags(b->context, b->cpu->board));
        nk_add_word(b->context, &inputs,
                    nk_format(b->context, "-T%s/harness/board.ld", b->workshop));
    }
    add_all(b->context, &inputs, objects);
    return inputs;
}

/* With what a program must call to run it. Linux's C library is the system's, so it stays out. */
static const char *link_alone(const Build *b, NkCommand objects) {
    static const char *const
        calls[] = {"run", "init", "arena_bytes", "input", "output", "set_allocator"},
        *const flags[] = {
            [NK_BARE_METAL] = "-Wl,-e,model_run -lm",
            [NK_LINUX] = "-Wl,-e,model_run,--unresolved-symbols=ignore-all -static -nostdlib -lgcc",
            [NK_WASI] = "-Wl,--no-entry,--strip-all,--compress-relocations -nostartfiles -lm"};
    const NkPlatform platform = b->cpu->tools->platform;
    NkCommand inputs = linker_inputs(b, objects);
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
    NkContext *context = b->context;
    NkCommand inputs = linker_inputs(b, objects), names = {0};
    nk_add_word(context, &inputs, nk_workshop_file(context, b->workshop, "adapter.c", &b->adapter));
    nk_add_words(context, &names, nk_format(context, "serve.c %s", b->cpu->tools->harness));
    for (int i = 0; i < names.count; i++)
        nk_add_word(context, &inputs,
                    nk_format(context, "%s/harness/%s", b->workshop, names.items[i]));
    return compile(b, inputs, flags[b->cpu->tools->platform], "program");
}

static void require_flash(const Build *b, const char *what, size_t bytes) {
    const uint32_t room = b->cpu->board.flash_bytes;
    if (room && bytes > room)
        nk_fail(b->context, NNKILN_UNSUPPORTED,
                "%s take %zu bytes, but the emulated %s board has %u of flash", what, bytes,
                b->cpu->name, room);
}

static void build(Build b, const char *alone, const char *program) {
    NkContext *context = b.context = nk_subcontext(b.context);
    b.workshop = open_workshop(context);
    NkCommand objects = compile_model(&b);
    const char *built = link_with_harness(&b, objects);
    require_flash(&b, "the model and its harness", nk_measure_image(context, built).flash_bytes);
    nk_move_to_cache(context, link_alone(&b, objects), alone);
    nk_move_to_cache(context, built, program);
    nk_empty(context);
}

/* What counts instructions: a plugin for QEMU, or the script that Node runs. */
static const char *counter(NkContext *parent, bool for_node) {
    const char *path = nk_cache_path(parent, hash_harness(0), for_node ? "mjs" : "so");
    if (!access(path, R_OK)) return path;
    NkContext *context = nk_subcontext(parent);
    Build b = {context, .workshop = open_workshop(context),
               .advice = "install one (on Debian, gcc) or set CC, to build QEMU's counter"};
    char *source =
        nk_format(context, "%s/harness/%s", b.workshop, for_node ? "wasm.mjs" : "count.c");
    nk_add_words(context, &b.compiler, nk_host_compiler());
    nk_move_to_cache(context,
                     for_node
                         ? source
                         : compile(&b, (NkCommand){&source, 1, 1}, "-O2 -fPIC -shared", "count.so"),
                     path);
    nk_empty(context);
    return path;
}

/* In QEMU's options, a comma is written twice. */
static const char *plugin_option(NkContext *context, const char *path) {
    NkText option = nk_text(context);
    nk_print(&option, "file=");
    for (const char *c = path; *c; c++) nk_append(&option, *c == ',' ? ",," : c, 1 + (*c == ','));
    return option.data;
}

static NkCommand emulator_command(NkContext *context, const NkCpu *cpu, const char *program) {
    const NkPlatform platform = cpu->tools->platform;
    const char *path = counter(context, platform == NK_WASI);
    NkCommand command = {0};
    nk_add_word(context, &command, cpu->tools->emulator);
    nk_add_words(context, &command, cpu->emulator_flags);
    if (platform != NK_WASI) nk_add_word(context, &command, "-plugin");
    nk_add_word(context, &command, platform == NK_WASI ? path : plugin_option(context, path));
    // qemu-user reads the program's symbols only if it has a log.
    if (platform == NK_LINUX) nk_add_words(context, &command, "-d guest_errors");
    if (platform == NK_BARE_METAL)
        nk_add_words(context, &command, "-nodefaults -display none -semihosting -kernel");
    nk_add_word(context, &command, program);
    return command;
}

static uint64_t cache_key(const Build *b, NkBytes built_in_weights) {
    uint64_t key = hash_harness((uint64_t)installed_at(b->context, b->compiler.items[0]));
    for (int i = 0; i < b->compiler.count; i++) key = hash_text(key, b->compiler.items[i]);
    key = nk_hash(key, &b->cpu->board, sizeof b->cpu->board);
    key = nk_hash(key, built_in_weights.data, built_in_weights.size);
    return nk_hash_sources(b->e, hash_text(key, b->adapter.data));
}

/* A board keeps the weights in flash. Other CPUs are sent them, so the cache holds only code. */
NkFirmware nk_build_firmware(NkContext *context, const NkProgram *program, const NkTarget *target,
                             const NkCpu *cpu) {
    const bool on_board = cpu->tools->platform == NK_BARE_METAL;
    Build b = {context, .cpu = cpu, .adapter = nk_text(context),
               .advice =
                   nk_format(context, "on Debian, apt install %s", cpu->tools->compiler_packages)};
    nk_add_words(context, &b.compiler,
                 nk_format(context, "%s %s %s -ffunction-sections -fdata-sections -fno-pie",
                           cpu->tools->compiler, cpu->compiler_flags,
                           target->for_size ? "-Os" : "-O2"));
    require_tools(&b);
    b.e = nk_emit_sources(
        context, program, target,
        &(nnkiln_c_options){.weights = on_board ? NNKILN_WEIGHTS_C : NNKILN_WEIGHTS_FILE});
    const size_t weight_bytes = (size_t)b.e->executable->weight_bytes;
    require_flash(&b, "the weights", weight_bytes);
    nk_print(&b.adapter, "#include \"harness/harness.h\"\n#include \"model.h\"\n\n");
    nk_print_adapter(b.e, &b.adapter);
    const NkBytes weights = {(const uint8_t *)nk_weights_in_memory(b.e),
                             NK_WEIGHTS_HEADER + weight_bytes},
                  none = {weights.data, 0};
    const uint64_t key = cache_key(&b, on_board ? weights : none);
    const char *alone = nk_cache_path(context, key, "alone"),
               *path = nk_cache_path(context, key, "program");
    if (access(alone, R_OK) || access(path, R_OK)) build(b, alone, path);
    const NkImageSize size = nk_measure_image(context, alone);
    const size_t built_in = on_board && size.flash_bytes > weight_bytes ? weight_bytes : 0;
    return (NkFirmware){cpu,
                        b.e->executable,
                        emulator_command(context, cpu, path),
                        on_board ? none : weights,
                        size.flash_bytes - built_in,
                        size.static_bytes};
}
