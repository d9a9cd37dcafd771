/* The harness as a Linux or WASI process. */
#include "harness/harness.h"

#include <unistd.h>

size_t nk_transfer(NkStream stream, void *data, size_t bytes) {
    ssize_t moved = stream == NK_REQUESTS ? read(stream, data, bytes) : write(stream, data, bytes);
    return moved < 0 ? 0 : (size_t)moved;
}

void nk_exit(int status) { _exit(status); }

int main(void) { nk_serve(); }
