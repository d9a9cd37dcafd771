/* GCC for Windows aligns the stack to 16 bytes, yet spills wider vectors with moves that fault
 * unless they are aligned. So the assembler takes each for its unaligned twin, which is as fast. */
#ifndef NK_SIMD_WINDOWS_STACK_H
#define NK_SIMD_WINDOWS_STACK_H

#if defined(_WIN32) && !defined(__clang__)
#define NK_RENAME_MOVE(from, to)                                                                   \
    __asm__(".ifndef .Lnk_" #from "\n.set .Lnk_" #from ", 1\n.macro " #from                        \
            " operands:vararg\n" #to " \\operands\n.endm\n.endif");
NK_RENAME_MOVE(vmovaps, vmovups)
NK_RENAME_MOVE(vmovapd, vmovupd)
NK_RENAME_MOVE(vmovdqa, vmovdqu)
NK_RENAME_MOVE(vmovdqa32, vmovdqu32)
NK_RENAME_MOVE(vmovdqa64, vmovdqu64)
#endif

#endif
