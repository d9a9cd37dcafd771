/* The harness on a bare board, which borrows the emulator's standard streams. */
#include "harness/harness.h"

enum { OPEN = 1, WRITE = 5, READ = 6, EXIT = 0x20, APPLICATION_EXIT = 0x20026 };

size_t nk_transfer(NkStream stream, void *data, size_t bytes) {
    static const char console[] = ":tt";
    static uintptr_t handles[NK_LOG + 1];
    // The console's modes "r", "w" and "a", which are 0, 4 and 8, give the three streams.
    if (!handles[stream])
        handles[stream] = (uintptr_t)nk_semihost(
            OPEN, (uintptr_t[]){(uintptr_t)console, 4 * (uintptr_t)stream, sizeof console - 1});
    size_t left = (size_t)nk_semihost(stream == NK_REQUESTS ? READ : WRITE,
                                      (uintptr_t[]){handles[stream], (uintptr_t)data, bytes});
    return left < bytes ? bytes - left : 0;
}

void nk_exit(int status) {
    for (;;) nk_semihost(EXIT, (uintptr_t[]){APPLICATION_EXIT, (uintptr_t)status});
}
