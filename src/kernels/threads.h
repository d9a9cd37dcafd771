/* What the pool needs of the system: a thread, and a lock with a condition to sleep on. Where there
 * are no threads, none starts, and the caller does all the work. */
#ifndef NK_KERNELS_THREADS_H
#define NK_KERNELS_THREADS_H

#include <stdbool.h>

#if defined(_WIN32)
#define WIN32_LEAN_AND_MEAN
#define NOGDI
#include <windows.h>
#undef near
#undef far

typedef struct NkThread {
    HANDLE handle;
    SRWLOCK lock;
    CONDITION_VARIABLE wake;
} NkThread;
typedef DWORD NkThreadResult;

static inline bool nk_thread_start(NkThread *t, LPTHREAD_START_ROUTINE body, void *argument) {
    *t = (NkThread){NULL, SRWLOCK_INIT, CONDITION_VARIABLE_INIT};
    return (t->handle = CreateThread(NULL, 0, body, argument, 0, NULL));
}

static inline void nk_thread_join(NkThread *t) {
    WaitForSingleObject(t->handle, INFINITE);
    CloseHandle(t->handle);
}

static inline void nk_thread_lock(NkThread *t) { AcquireSRWLockExclusive(&t->lock); }
static inline void nk_thread_unlock(NkThread *t) { ReleaseSRWLockExclusive(&t->lock); }
static inline void nk_thread_wait(NkThread *t) {
    SleepConditionVariableSRW(&t->wake, &t->lock, INFINITE, 0);
}
static inline void nk_thread_wake(NkThread *t) { WakeConditionVariable(&t->wake); }
static inline void nk_thread_yield(void) { SwitchToThread(); }
static inline long nk_process(void) { return (long)GetCurrentProcessId(); }

#elif defined(__wasm__) && !defined(_REENTRANT)
typedef char NkThread;
typedef int NkThreadResult;

#define nk_thread_start(t, body, argument) ((void)(body), false)
#define nk_thread_join(t) ((void)0)
#define nk_thread_lock(t) ((void)0)
#define nk_thread_unlock(t) ((void)0)
#define nk_thread_wait(t) ((void)0)
#define nk_thread_wake(t) ((void)0)
#define nk_thread_yield() ((void)0)
#define nk_process() 0

#else
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

typedef struct NkThread {
    pthread_t handle;
    pthread_mutex_t lock;
    pthread_cond_t wake;
} NkThread;
typedef void *NkThreadResult;

static inline bool nk_thread_start(NkThread *t, void *(*body)(void *), void *argument) {
    *t = (NkThread){.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
    return !pthread_create(&t->handle, NULL, body, argument);
}

static inline void nk_thread_join(NkThread *t) {
    pthread_join(t->handle, NULL);
    pthread_cond_destroy(&t->wake);
    pthread_mutex_destroy(&t->lock);
}

static inline void nk_thread_lock(NkThread *t) { pthread_mutex_lock(&t->lock); }
static inline void nk_thread_unlock(NkThread *t) { pthread_mutex_unlock(&t->lock); }
static inline void nk_thread_wait(NkThread *t) { pthread_cond_wait(&t->wake, &t->lock); }
static inline void nk_thread_wake(NkThread *t) { pthread_cond_signal(&t->wake); }
static inline void nk_thread_yield(void) { sched_yield(); }
static inline long nk_process(void) { return getpid(); }
#endif

#endif
