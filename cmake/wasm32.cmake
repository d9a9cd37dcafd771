# Cross-builds for WebAssembly with WASI. Errors unwind by its exceptions: see src/base/jump.h.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR wasm32)
set(CMAKE_C_COMPILER clang-19)
set(CMAKE_C_COMPILER_TARGET wasm32-wasi)
set(CMAKE_C_FLAGS_INIT "-mexception-handling -mllvm -wasm-enable-sjlj")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-Wno-unused-command-line-argument -Wl,-z,stack-size=1048576")
