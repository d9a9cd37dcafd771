/* What running on a CPU needs besides the model: its programs, the harness, and the counter of
 * instructions. */
#include "api/emulator/emulator.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Returns when the program was installed, or 0 if it is not on the PATH. */
static uint64_t installed_at(NkContext *context, const char *program) {
    char *folders = nk_format(context, "%s", getenv("PATH") ? getenv("PATH") : "/usr/bin:/bin");
    struct stat status;
    while (folders) {
        const char *folder = strsep(&folders, ":"),
                   *path = nk_format(context, "%s/%s", *folder ? folder : ".", program);
        if (!access(path, X_OK) && !stat(path, &status)) return (uint64_t)status.st_mtime | 1;
    }
    return 0;
}

uint64_t nk_require_tools(NkContext *context, const NkCpu *cpu) {
    const NkTool tools[] = {cpu->tools->compiler, cpu->tools->emulator};
    NkText programs = nk_text(context), packages = nk_text(context);
    uint64_t dates[NK_COUNT(tools)];
    for (int i = 0; i < NK_COUNT(tools); i++) {
        const char *command = tools[i].command,
                   *program = nk_format(context, "%.*s", (int)strcspn(command, " "), command);
        if ((dates[i] = installed_at(context, program))) continue;
        nk_print(&programs, "%s%s", programs.length ? " and " : "", program);
        nk_print(&packages, " %s", tools[i].debian_packages);
    }
    if (programs.length)
        nk_fail(context, NNKILN_SYSTEM_ERROR,
                "running on %s needs %s on the PATH; on Debian, apt install%s", cpu->name,
                programs.data, packages.data);
    return dates[0];
}

static bool is_harness(const NkEmbeddedFile *file) { return !strncmp(file->path, "harness/", 8); }

uint64_t nk_hash_harness(uint64_t key) {
    for (const NkEmbeddedFile *file = nk_embedded_files; file->path; file++)
        if (is_harness(file)) key = nk_hash(key, file->text, strlen((const char *)file->text));
    return key;
}

const char *nk_open_harness_workshop(NkContext *context) {
    const char *workshop = nk_open_workshop(context);
    nk_make_directory(context, nk_format(context, "%s/harness", workshop), 0700);
    for (const NkEmbeddedFile *file = nk_embedded_files; file->path; file++) {
        const NkText text = {.data = (char *)file->text, strlen((const char *)file->text)};
        if (is_harness(file)) nk_workshop_file(context, workshop, file->path, &text);
    }
    return workshop;
}

static const char *build_plugin(NkContext *context, const char *workshop) {
    const char *plugin = nk_format(context, "%s/count.so", workshop);
    NkCommand command = {0};
    nk_add_words(context, &command, nk_format(context, "%s -O2 -fPIC -shared", nk_host_compiler()));
    nk_add_word(context, &command, nk_format(context, "-I%s", workshop));
    nk_add_word(context, &command, nk_format(context, "%s/harness/count.c", workshop));
    nk_add_word(context, &command, nk_format(context, "-o%s", plugin));
    nk_run_compiler(context, workshop, command,
                    "install one for this machine (on Debian, gcc) or set CC");
    return plugin;
}

/* A plugin for QEMU, or the script that Node runs. */
static const char *counter(NkContext *parent, bool for_node) {
    const char *path = nk_cache_path(parent, nk_hash_harness(0), for_node ? "mjs" : "so");
    if (!access(path, R_OK)) return path;
    NkContext *context = nk_subcontext(parent);
    const char *workshop = nk_open_harness_workshop(context);
    nk_move_to_cache(context,
                     for_node ? nk_format(context, "%s/harness/wasm.mjs", workshop)
                              : build_plugin(context, workshop),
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

NkCommand nk_emulator_command(NkContext *context, const NkCpu *cpu, const char *program) {
    const NkPlatform platform = cpu->tools->platform;
    const char *path = counter(context, platform == NK_WASI);
    NkCommand command = {0};
    nk_add_word(context, &command, cpu->tools->emulator.command);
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
