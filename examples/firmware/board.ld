/* The board has far more, but these sizes show that the firmware suits a small part. */
MEMORY
{
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 64K
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 8K
}
ENTRY(start)
SECTIONS
{
    .text : { KEEP(*(.vectors)) *(.text .text.* .rodata .rodata.*) } > FLASH
    .weights : { *(.weights) } > FLASH /* named by --section */
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH

    .stack (NOLOAD) : { . += 1K; stack_top = .; } > RAM
    .data : { data_start = .; *(.data .data.*) data_end = .; } > RAM AT > FLASH
    .bss (NOLOAD) : { *(.bss .bss.* COMMON) bss_end = .; } > RAM AT > RAM
    data_in_flash = LOADADDR(.data);
}
