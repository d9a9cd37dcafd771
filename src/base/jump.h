/* setjmp and longjmp. WASI's libc may have neither, so there they are Clang's own, which it makes
 * from WebAssembly exceptions under -mllvm -wasm-enable-sjlj. */
#ifndef NK_BASE_JUMP_H
#define NK_BASE_JUMP_H

#ifdef __wasi__
#define NK_OWN_JUMPS 1

typedef struct NkJump {
    void *thrown; /* this and the value are what the exception carries */
    int value;
    void *frame;
    unsigned label;
} jmp_buf[1];

int setjmp(jmp_buf to) __attribute__((returns_twice));
_Noreturn void longjmp(jmp_buf to, int value);
#else
#include <setjmp.h>
#endif

#endif
