/* An instance: the memory, the threads and the bound sizes for one inference at a time. */
#ifndef NK_VM_INSTANCE_H
#define NK_VM_INSTANCE_H

#include "kernels/heap.h"
#include "kernels/thread_pool.h"
#include "vm/objects.h"

struct nnkiln_instance {
    NkContext context;
    const nnkiln_model *model;
    const NkProgram *program;
    NkContext arena; /* replaced when it must grow */
    size_t arena_bytes;
    int64_t *slots;
    int64_t *symbols; /* for the next run */
    bool bound;       /* the rest of the slots, and the geometry, match the slots' symbols */
    char **bases;
    NkAxis *geometry;
    NkResult *results;
    NkThreads threads;
    NkPool pool;
    NkAllocator allocator;
    NkHeapBlock *blocks;
    void *offloaded; /* belongs to the model's NkOffload */
};

/* instance.c: grows the arena to suit the slots, and keeps the state. */
nnkiln_status nk_fit_arena(nnkiln_instance *instance, nnkiln_error *error);
/* binding.c */
nnkiln_status nk_bind_symbols(nnkiln_instance *instance, nnkiln_error *error);
nnkiln_status nk_attach_ports(nnkiln_instance *instance, const nnkiln_tensor *inputs,
                              const nnkiln_tensor *outputs, nnkiln_error *error);

/* run.c */
nnkiln_status nk_execute_on_cpu(nnkiln_instance *instance, NkSpan span, const NkFrame *frame,
                                nnkiln_error *error);
nnkiln_status nk_run_body(nnkiln_instance *instance, nnkiln_layer_profile *profile,
                          nnkiln_error *error);

/* profile.c */
nnkiln_layer_profile nk_describe_layer(const nnkiln_instance *instance, int layer);
void nk_record_time(const nnkiln_instance *instance, nnkiln_layer_profile *profile, int first,
                    double seconds);

#endif
