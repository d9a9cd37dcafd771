/* A yardstick: a copy with as much traffic as reading the inputs and writing the outputs. */
#include "contest.h"

#include <stdlib.h>
#include <string.h>

static char *from, *to;
static size_t bytes;

static void run(void) { memcpy(to, from, bytes); }

Run start_memcpy(Task *task) {
    for (int i = 0; i < task->inputs.count; i++)
        bytes += nnkiln_tensor_bytes(&task->inputs.tensors[i]);
    for (int i = 0; i < task->outputs.count; i++)
        bytes += nnkiln_tensor_bytes(&task->outputs.tensors[i]);
    bytes = (bytes / 2 + 63) / 64 * 64;
    from = aligned_alloc(64, bytes), to = aligned_alloc(64, bytes);
    if (!from || !to) give_up("out of memory");
    memset(from, 1, bytes);
    return run;
}
