# Cross-builds for RISC-V Linux with vectors. Static, so that qemu-riscv64 runs it as it is.
# Without the -march, the runtime asks Linux whether the CPU has them.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR riscv64)
set(CMAKE_C_COMPILER clang-19)
set(CMAKE_C_COMPILER_TARGET riscv64-linux-gnu)
set(CMAKE_C_FLAGS_INIT -march=rv64gcv)
set(CMAKE_EXE_LINKER_FLAGS_INIT "-static -fuse-ld=lld")
