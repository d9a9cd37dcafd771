/* Start-up for a RISC-V core. The emulator loads the data and zeroes the rest of RAM. */
#include "harness/harness.h"

/* -march=rv32imc leaves out the instructions for control registers. */
#define WITH_CSRS(code) ".option push\n.option arch, +zicsr\n" code "\n.option pop\n"

intptr_t nk_semihost(int operation, const uintptr_t *arguments) {
    register intptr_t a0 __asm__("a0") = operation;
    register const uintptr_t *a1 __asm__("a1") = arguments;
    // The emulator knows these three, if they are uncompressed and in one page.
    __asm__ volatile(".balign 16\n.option push\n.option norvc\n"
                     "slli zero, zero, 31\nebreak\nsrai zero, zero, 7\n.option pop"
                     : "+r"(a0)
                     : "r"(a1)
                     : "memory");
    return a0;
}

__attribute__((used)) static void report_fault(uintptr_t address) {
    nk_die("a fault at address 0x%\n", address, 16);
}

__attribute__((naked, used, aligned(4))) static void fault(void) {
    __asm__(WITH_CSRS("csrr a0, mepc") "la sp, nk_stack_top\nj report_fault");
}

__attribute__((naked, section(".vectors"))) void nk_start(void) {
    __asm__("la sp, nk_stack_top\nla tp, nk_thread_data\nla t0, fault\n" //
            WITH_CSRS("csrw mtvec, t0") "tail nk_serve");
}
