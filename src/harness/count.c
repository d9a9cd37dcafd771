/* A QEMU plugin, built for the host. It counts the instructions of each function, from the start of
 * model_run until that returns, and sends the counts ahead of the harness's reply. */
#include "harness/protocol.h"

#include <poll.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* QEMU's side, since Debian ships no header for it. */
typedef struct Translation Translation;
typedef struct Instruction Instruction;
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*function)(uint64_t, Translation *));
void qemu_plugin_register_vcpu_tb_exec_cb(Translation *block, void (*function)(unsigned, void *),
                                          int flags, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(Instruction *instruction,
                                            void (*function)(unsigned, void *), int flags,
                                            void *data);
uint64_t qemu_plugin_insn_vaddr(const Instruction *instruction);
size_t qemu_plugin_tb_n_insns(const Translation *block);
Instruction *qemu_plugin_tb_get_insn(const Translation *block, size_t index);
const char *qemu_plugin_insn_symbol(const Instruction *instruction);
void *qemu_plugin_scoreboard_new(size_t bytes) __attribute__((weak));

int qemu_plugin_version = 1;

/* The releases that have scoreboards refuse version 1, though the calls above are the same. */
__attribute__((constructor)) static void choose_version(void) {
    if (qemu_plugin_scoreboard_new) qemu_plugin_version = 2;
}

typedef struct Function {
    struct Function *next;
    const char *name;
    uint64_t instructions;
} Function;

/* Straight-line code. */
typedef struct Block {
    Function *function;
    size_t instructions;
} Block;

static Function *functions;
static bool running;

static void *allocate(size_t bytes) {
    void *memory = calloc(1, bytes);
    if (!memory) _exit(1);
    return memory;
}

static void send_bytes(const void *data, size_t bytes) {
    if (write(STDOUT_FILENO, data, bytes) != (ssize_t)bytes) _exit(1);
}

static void count(unsigned cpu, void *data) {
    static uint32_t blocks;
    const Block *block = data;
    (void)cpu;
    block->function->instructions += block->instructions;
    // A model that hangs must not outlive nnkiln.
    if (!(++blocks << 8) && poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, 0) > 0) _exit(1);
}

static void count_in_model_run(unsigned cpu, void *data) {
    for (Function *f = functions; f && !running; f = f->next) f->instructions = 0;
    running = true;
    count(cpu, data);
}

static void report(unsigned cpu, void *data) {
    (void)cpu, (void)data;
    if (!running) return;
    running = false;
    for (const Function *f = functions; f; f = f->next) {
        if (!f->instructions) continue;
        send_bytes(&(NkCount){f->instructions, strlen(f->name)}, sizeof(NkCount));
        send_bytes(f->name, strlen(f->name));
    }
    send_bytes(&(NkCount){0}, sizeof(NkCount));
}

static Function *function_named(const char *name) {
    Function **link = &functions;
    while (*link && strcmp((*link)->name, name) != 0) link = &(*link)->next;
    if (!*link) *link = allocate(sizeof **link), (*link)->name = name;
    return *link;
}

/* On x86, QEMU may list a last instruction that crosses a page, and then leave it for the next
 * block. Such a one is counted only if it runs. */
static void count_last_apart(Block *block, Translation *translation) {
    enum { PAGE = 4096, LONGEST = 15 };
    Instruction *last = qemu_plugin_tb_get_insn(translation, block->instructions - 1);
    if (block->instructions == 1 || qemu_plugin_insn_vaddr(last) % PAGE < PAGE - LONGEST) return;
    Block *rest = allocate(sizeof *rest);
    *rest = (Block){block->function, 1}, block->instructions--;
    qemu_plugin_register_vcpu_insn_exec_cb(last, count, 0, rest);
}

static void translate(uint64_t id, Translation *translation) {
    const char *symbol = qemu_plugin_insn_symbol(qemu_plugin_tb_get_insn(translation, 0)),
               *name = symbol ? symbol : "(unnamed)";
    Block *block = allocate(sizeof *block);
    (void)id;
    *block = (Block){function_named(name), qemu_plugin_tb_n_insns(translation)};
    count_last_apart(block, translation);
    qemu_plugin_register_vcpu_tb_exec_cb(translation,
                                         !strcmp(name, "native_run")  ? report
                                         : !strcmp(name, "model_run") ? count_in_model_run
                                                                      : count,
                                         0, block);
}

int qemu_plugin_install(uint64_t id, const void *info, int argument_count, char **arguments) {
    (void)info, (void)argument_count, (void)arguments;
    qemu_plugin_register_vcpu_tb_trans_cb(id, translate);
    return 0;
}
