/* The program that runs generated C on an emulated CPU. It serves runs over its standard input and
 * output, until the input ends. */
#ifndef NK_HARNESS_HARNESS_H
#define NK_HARNESS_HARNESS_H

#include "harness/protocol.h"

#include <stddef.h>

typedef enum NkStream { NK_REQUESTS, NK_REPLIES, NK_LOG } NkStream;

/* posix.c or semihosting.c. Moves some of the bytes, and returns how many; 0 at the end. */
size_t nk_transfer(NkStream stream, void *data, size_t bytes);
_Noreturn void nk_exit(int status);

/* serve.c */
_Noreturn void nk_serve(void);
/* Logs the text with the number in place of its '%', and exits. */
_Noreturn void nk_die(const char *text, uint64_t number, unsigned base);
_Noreturn void nk_die_of_overflow(void);
extern size_t nk_stack_bytes;

/* cortex_m.c or riscv.c: asks the emulator for a service. */
intptr_t nk_semihost(int operation, const uintptr_t *arguments);

/* The model, and its adapter. */
size_t native_arena_bytes(const int64_t *slot);
void native_init(void *arena, const char *weights);
void native_set_allocator(void *arena, void *(*function)(void *, void *, size_t), void *context);
void native_reset(void *arena);
const char *native_failure(const void *arena);
int native_run(void *arena, const int64_t *slot, char *const *ports);

#if defined(__wasm__)
#define NK_READ_STACK_POINTER                                                                      \
    ".globaltype __stack_pointer, i32\nglobal.get __stack_pointer\nlocal.set %0"
#elif defined(__x86_64__)
#define NK_READ_STACK_POINTER "mov %%rsp, %0"
#elif defined(__riscv)
#define NK_READ_STACK_POINTER "mv %0, sp"
#else
#define NK_READ_STACK_POINTER "mov %0, sp"
#endif

/* Paints the stack, makes the call, and finds the deepest word that it changed. This is a macro
 * because any other call would leave marks of its own. */
#define NK_CALL(call)                                                                              \
    do {                                                                                           \
        const uint32_t paint = 0xC5A9D36B;                                                         \
        volatile uint32_t *top, *word;                                                             \
        __asm__ volatile(NK_READ_STACK_POINTER : "=r"(top) : : "memory");                          \
        for (word = top; word > top - NK_STACK_BYTES / sizeof paint;) *--word = paint;             \
        call;                                                                                      \
        while (word < top && *word == paint) word++;                                               \
        nk_stack_bytes = (size_t)(top - word) * sizeof paint;                                      \
    } while (0)

#endif
