/* Any board. The command line defines nk_boot, nk_flash, nk_ram, nk_ram_bytes and nk_stack_room. */
SECTIONS
{
    .vectors nk_boot : { KEEP(*(.vectors)) }
    .text MAX(., nk_flash) : { *(.text .text.*) }
    .rodata : { *(SORT_BY_ALIGNMENT(.rodata*)) *(.srodata .srodata.*) }
    .ARM.exidx : { *(.ARM.exidx*) }

    /* The stack comes first, so that an overflow spoils no data. */
    nk_stack_top = nk_ram + nk_stack_room;
    .data nk_stack_top : { *(.data .data.* .sdata .sdata.*) }
    .tdata : { nk_thread_data = .; *(.tdata .tdata.* .tbss .tbss.*) }
    .bss : { *(.sbss .sbss.* .bss .bss.* COMMON) }
    __heap_start = ALIGN(16);
    __heap_end = nk_ram + nk_ram_bytes;

    /DISCARD/ : { *(.eh_frame) }
}
