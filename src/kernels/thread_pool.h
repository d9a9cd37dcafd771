/* A parallel-for which allocates nothing.
 *
 * Helper i prefers task i, so a thread keeps the same rows from layer to layer. The caller takes
 * whatever no helper has claimed, so a busy machine, or a fork that left the helpers behind, costs
 * speed but never hangs. Helpers spin between layers, and sleep between inferences. */
#ifndef NK_KERNELS_THREAD_POOL_H
#define NK_KERNELS_THREAD_POOL_H

#include "kernels/threads.h"

#include <stdatomic.h>

enum { NK_HELPER_IDLE, NK_HELPER_OFFERED, NK_HELPER_BUSY, NK_HELPER_STOP };
enum { NK_SPINS_BEFORE_YIELD = 1 << 10, NK_SPINS_BEFORE_SLEEP = 1 << 14 };

typedef struct NkHelper {
    _Alignas(64) atomic_int state;
    atomic_bool asleep;
    int index;
    void (*task)(void *data, int index);
    void *data;
    NkThread thread;
} NkHelper;

typedef struct NkPool {
    NkHelper *helpers;
    int count;
    long owner;
} NkPool;

static inline void nk_spin(unsigned spins) {
    if (spins % NK_SPINS_BEFORE_YIELD == 0) nk_thread_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__) || __ARM_ARCH >= 7
    __asm__ volatile("yield");
#endif
}

static inline bool nk_claim(NkHelper *helper, int next) {
    int offered = NK_HELPER_OFFERED;
    return helper->state == offered &&
           atomic_compare_exchange_strong(&helper->state, &offered, next);
}

static inline void nk_helper_sleep(NkHelper *helper) {
    nk_thread_lock(&helper->thread);
    helper->asleep = true;
    while (helper->asleep && helper->state == NK_HELPER_IDLE) nk_thread_wait(&helper->thread);
    helper->asleep = false;
    nk_thread_unlock(&helper->thread);
}

static inline NkThreadResult nk_helper_main(void *argument) {
    NkHelper *helper = argument;
    for (unsigned spins = 1; helper->state != NK_HELPER_STOP; spins++) {
        if (nk_claim(helper, NK_HELPER_BUSY)) {
            helper->task(helper->data, helper->index);
            atomic_store_explicit(&helper->state, NK_HELPER_IDLE, memory_order_release);
            spins = 0;
        } else if (spins < NK_SPINS_BEFORE_SLEEP) {
            nk_spin(spins);
        } else {
            nk_helper_sleep(helper);
            spins = 0;
        }
    }
    return 0;
}

static inline void nk_signal(const NkPool *pool, NkHelper *helper, int state) {
    helper->state = state;
    if (!helper->asleep || pool->owner != nk_process()) return;
    nk_thread_lock(&helper->thread);
    helper->asleep = false;
    nk_thread_wake(&helper->thread);
    nk_thread_unlock(&helper->thread);
}

/* Starts as many of `count` helpers as the system allows. */
static inline void nk_pool_start(NkPool *pool, NkHelper *helpers, int count) {
    *pool = (NkPool){helpers, 0, nk_process()};
    for (; pool->count < count; pool->count++) {
        NkHelper *helper = &helpers[pool->count];
        *helper = (NkHelper){.index = pool->count + 1};
        if (!nk_thread_start(&helper->thread, nk_helper_main, helper)) break;
    }
}

static inline void nk_pool_stop(NkPool *pool) {
    for (; pool->count && pool->owner == nk_process(); pool->count--) {
        NkHelper *helper = &pool->helpers[pool->count - 1];
        nk_signal(pool, helper, NK_HELPER_STOP);
        nk_thread_join(&helper->thread);
    }
}

static inline void nk_pool_run(void *context, void (*task)(void *data, int index), void *data,
                               int count) {
    NkPool *pool = context;
    int offers = count - 1 < pool->count ? count - 1 : pool->count;
    for (int i = 0; i < offers; i++) {
        pool->helpers[i].task = task, pool->helpers[i].data = data;
        nk_signal(pool, &pool->helpers[i], NK_HELPER_OFFERED);
    }
    for (int i = 0; i < count; i++)
        if (i == 0 || i > offers || nk_claim(&pool->helpers[i - 1], NK_HELPER_IDLE)) task(data, i);
    for (int i = 0; i < offers; i++)
        for (unsigned spins = 1; pool->helpers[i].state != NK_HELPER_IDLE; spins++) nk_spin(spins);
}

#endif
