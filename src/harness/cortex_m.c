/* Start-up for a Cortex-M. The emulator loads the data and zeroes the rest of RAM. */
#include "harness/harness.h"

extern char nk_stack_top[], heap_start[] __asm__("__heap_start"), heap_end[] __asm__("__heap_end");

/* For newlib's malloc. */
void *grow_heap(ptrdiff_t bytes) __asm__("_sbrk");
void *grow_heap(ptrdiff_t bytes) {
    static char *end = heap_start;
    if (bytes > (ptrdiff_t)((uintptr_t)heap_end - (uintptr_t)end)) return (void *)-1;
    return (end += bytes) - bytes;
}

intptr_t nk_semihost(int operation, const uintptr_t *arguments) {
    register intptr_t r0 __asm__("r0") = operation;
    register const uintptr_t *r1 __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

void nk_start(void) {
#ifdef __ARM_FP
    *(volatile uint32_t *)0xE000ED88 = 0xF << 20; // CPACR: turns on floats and vectors
    __asm__ volatile("dsb\nisb" : : : "memory");
#endif
    nk_serve();
}

/* The CPU has pushed r0 to r3, r12, lr and pc. */
__attribute__((used)) static void report_fault(const uint32_t *pushed) {
    nk_die("a fault at address 0x%\n", pushed[6], 16);
}

__attribute__((naked)) static void fault(void) { __asm__("mov r0, sp\nbl report_fault"); }

/* Faults that are not enabled all become the hard fault. */
__attribute__((used, section(".vectors"))) static const struct {
    char *stack;
    void (*reset)(void), (*non_maskable)(void), (*hard_fault)(void);
} vectors = {nk_stack_top, nk_start, fault, fault};
