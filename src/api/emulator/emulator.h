/* Cross-builds generated C with the harness, and talks to it in an emulator. */
#ifndef NK_API_EMULATOR_EMULATOR_H
#define NK_API_EMULATOR_EMULATOR_H

#include "api/workshop.h"

typedef enum NkPlatform { NK_BARE_METAL, NK_LINUX, NK_WASI } NkPlatform;

typedef struct NkTool {
    const char *command, *debian_packages;
} NkTool;

/* For a family of CPUs. */
typedef struct NkToolchain {
    NkTool compiler, emulator;
    NkPlatform platform;
    const char *start_up; /* a file of the harness, on bare metal */
} NkToolchain;

typedef struct NkBoard {
    uint32_t boot, flash, flash_bytes, ram, ram_bytes;
} NkBoard;

typedef struct NkCpu {
    const char *name;
    const char *targets[4]; /* that it can run, besides generic; its own comes first */
    const NkToolchain *tools;
    const char *compiler_flags, *emulator_flags;
    const NkBoard *board; /* NULL under an operating system */
} NkCpu;

/* cpus.c. Either name may be NULL, and `*target` is then filled in. */
const NkCpu *nk_choose_cpu(NkContext *context, const char **target, const char *name);

/* tools.c */
/* Names all that are missing. Returns the compiler's date, so that a new one builds again. */
uint64_t nk_require_tools(NkContext *context, const NkCpu *cpu);
uint64_t nk_hash_harness(uint64_t key);
/* A workshop with the files of harness/ in it. */
const char *nk_open_harness_workshop(NkContext *context);
NkCommand nk_emulator_command(NkContext *context, const NkCpu *cpu, const char *program);

/* sizes.c */
typedef struct NkImageSize {
    size_t flash_bytes, static_bytes;
} NkImageSize;

/* Of an ELF or WebAssembly file. */
NkImageSize nk_measure_image(NkContext *context, const char *path);

/* firmware.c */
typedef struct NkFirmware {
    const NkCpu *cpu;
    const NkExecutable *executable;
    NkCommand command; /* that starts it */
    NkBytes weights;   /* to send it, if they are not built in */
    size_t code_bytes, static_bytes;
} NkFirmware;

NkFirmware nk_build_firmware(NkContext *context, const NkProgram *program, const NkTarget *target,
                             const NkCpu *cpu);

/* process.c. All zeros has not started. Whatever fails says why, and stops the emulator. */
typedef struct NkProcess {
    const NkCpu *cpu;
    pid_t id, parent;
    int socket, log;
    double seconds, deadline;
} NkProcess;

bool nk_is_running(const NkProcess *process);
void nk_start_process(NkContext *context, NkProcess *process, const NkFirmware *firmware);
void nk_stop_process(NkProcess *process);
/* The time that the following transfers have between them. */
void nk_allow_seconds(NkProcess *process, double seconds);
void nk_send(NkContext *context, NkProcess *process, const void *data, size_t bytes);
void nk_receive(NkContext *context, NkProcess *process, void *data, size_t bytes);

#endif
