/* Start-up and a serial port for Arm's MPS2 board with the AN386 image, a Cortex-M4. */
#include "board.h"

#include <stdint.h>
#include <string.h>

typedef struct Uart {
    uint32_t data, state, control, interrupts, baud_divisor;
} Uart;

#define UART ((volatile Uart *)0x40004000)
#define RESET_CONTROL (*(volatile uint32_t *)0xE000ED0C)
#define COPROCESSOR_ACCESS (*(volatile uint32_t *)0xE000ED88)
enum { CLOCK_HZ = 25000000, BAUD = 115200, TRANSMITTER_FULL = 1, TRANSMITTER_ON = 1 };

/* From board.ld. */
extern char data_in_flash[], data_start[], data_end[], bss_end[], stack_top[];

int main(void);

void board_print(const char *text) {
    for (; *text; text++) {
        while (UART->state & TRANSMITTER_FULL) continue;
        UART->data = (uint8_t)*text;
    }
}

/* With -no-reboot, this ends QEMU. */
static void restart(void) {
    RESET_CONTROL = 0x05FA0004;
    for (;;) continue;
}

void start(void) {
    COPROCESSOR_ACCESS = 0xF << 20; // turns on the floating-point unit
    __asm__ volatile("dsb\nisb" : : : "memory");
    memcpy(data_start, data_in_flash, (uintptr_t)data_end - (uintptr_t)data_start);
    memset(data_end, 0, (uintptr_t)bss_end - (uintptr_t)data_end);
    UART->baud_divisor = CLOCK_HZ / BAUD, UART->control = TRANSMITTER_ON;
    main();
    restart();
}

static void fault(void) {
    board_print("fault\n");
    restart();
}

__attribute__((used, section(".vectors"))) static const struct {
    char *stack;
    void (*reset)(void), (*non_maskable)(void), (*hard_fault)(void);
} vectors = {stack_top, start, fault, fault};
