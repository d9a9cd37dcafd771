/* Start-up for a Cortex-M. The emulator loads the data and zeroes the rest of RAM. */
#include "harness/harness.h"

extern char nk_stack_top[], heap_start[] __asm__("__heap_start"), heap_end[] __asm__("__heap_end");

enum { FAULT_STACK_WORDS = 128 };
static uint64_t fault_stack[FAULT_STACK_WORDS];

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
    // Threads take the second stack pointer, which leaves the first for reporting an overflow.
    __asm__ volatile("msr psp, %0\nmsr control, %1\nisb\nbl nk_serve"
                     :
                     : "r"(nk_stack_top), "r"(2));
}

static void fault(void) {
    const uint32_t *pushed; // r0 to r3, r12, lr and pc
    __asm__ volatile("mrs %0, psp" : "=r"(pushed));
    if ((uintptr_t)pushed < (uintptr_t)nk_stack_top - NK_STACK_BYTES) nk_die_of_overflow();
    nk_die("a fault at address 0x%\n", pushed[6], 16);
}

/* Faults that are not enabled all become the hard fault. */
__attribute__((used, section(".vectors"))) static const struct {
    char *stack;
    void (*reset)(void), (*non_maskable)(void), (*hard_fault)(void);
} vectors = {(char *)(fault_stack + FAULT_STACK_WORDS), nk_start, fault, fault};
