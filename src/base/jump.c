/* The three calls that Clang turns setjmp and longjmp into on WebAssembly. */
#include "base/jump.h"

#ifdef NK_OWN_JUMPS
// NOLINTBEGIN(bugprone-reserved-identifier)
void __wasm_setjmp(struct NkJump *to, unsigned label, void *frame) {
    to->frame = frame, to->label = label;
}

/* Which of the frame's calls to setjmp the jump is for, or zero for none. */
unsigned __wasm_setjmp_test(const struct NkJump *to, const void *frame) {
    return to->frame == frame ? to->label : 0;
}

void __wasm_longjmp(struct NkJump *to, int value) {
    enum { LONGJMP_TAG = 1 };
    to->thrown = to, to->value = value ? value : 1;
    __builtin_wasm_throw(LONGJMP_TAG, to);
}
// NOLINTEND(bugprone-reserved-identifier)
#endif
