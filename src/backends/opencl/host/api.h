/* The part of OpenCL 1.2 that nnkiln calls. It is found at run time, so neither nnkiln nor
 * generated C needs its headers or its library to build. A test holds this against Khronos's
 * headers. */
#ifndef NK_OPENCL_API_H
#define NK_OPENCL_API_H

#include "kernels/layer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef _WIN32
#include <windows.h>
#define NK_CL_CALL __stdcall
#else
#include <dlfcn.h>
#define NK_CL_CALL
#endif

// NOLINTBEGIN(bugprone-reserved-identifier): these are the tags of Khronos's types
typedef struct _cl_platform_id *NkClPlatform;
typedef struct _cl_device_id *NkClDevice;
typedef struct _cl_context *NkClContext;
typedef struct _cl_command_queue *NkClQueue;
typedef struct _cl_mem *NkClMemory;
typedef struct _cl_program *NkClProgram;
typedef struct _cl_kernel *NkClKernel;
typedef struct _cl_event *NkClEvent;
// NOLINTEND(bugprone-reserved-identifier)

// clang-format off
#define NK_CL_CONSTANTS(X) \
    X(DEVICE_TYPE_CPU, 2) X(DEVICE_TYPE_GPU, 4) X(PLATFORM_NAME, 0x0902) X(PLATFORM_VERSION, 0x0901) \
    X(DEVICE_TYPE, 0x1000) X(DEVICE_MAX_COMPUTE_UNITS, 0x1002) X(DEVICE_MAX_WORK_GROUP_SIZE, 0x1004) \
    X(DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010) X(DEVICE_GLOBAL_MEM_SIZE, 0x101F) X(DEVICE_NAME, 0x102B) \
    X(DRIVER_VERSION, 0x102D) X(DEVICE_VERSION, 0x102F) X(DEVICE_PLATFORM, 0x1031) \
    X(DEVICE_NATIVE_VECTOR_WIDTH_FLOAT, 0x103A) X(CONTEXT_DEVICES, 0x1081) X(CONTEXT_PLATFORM, 0x1084) \
    X(QUEUE_CONTEXT, 0x1090) X(QUEUE_DEVICE, 0x1091) X(QUEUE_PROPERTIES, 0x1093) \
    X(QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 1) X(QUEUE_PROFILING_ENABLE, 2) \
    X(MEM_READ_WRITE, 1) X(MEM_READ_ONLY, 4) X(MEM_SIZE, 0x1102) X(MEM_CONTEXT, 0x1106) \
    X(PROGRAM_NUM_DEVICES, 0x1162) X(PROGRAM_DEVICES, 0x1163) X(PROGRAM_BINARY_SIZES, 0x1165) \
    X(PROGRAM_BINARIES, 0x1166) X(PROGRAM_BUILD_LOG, 0x1183) \
    X(PROFILING_COMMAND_START, 0x1282) X(PROFILING_COMMAND_END, 0x1283) \
    X(MEM_OBJECT_ALLOCATION_FAILURE, -4) X(OUT_OF_RESOURCES, -5) X(OUT_OF_HOST_MEMORY, -6)

#define NK_CL_INFO uint32_t, size_t, void *, size_t *
#define NK_CL_EVENTS uint32_t, const NkClEvent *, NkClEvent *
#define NK_CL_FUNCTIONS(X) \
    X(int32_t, GetPlatformIDs, uint32_t, NkClPlatform *, uint32_t *) \
    X(int32_t, GetPlatformInfo, NkClPlatform, NK_CL_INFO) \
    X(int32_t, GetDeviceIDs, NkClPlatform, uint64_t, uint32_t, NkClDevice *, uint32_t *) \
    X(int32_t, GetDeviceInfo, NkClDevice, NK_CL_INFO) \
    X(NkClContext, CreateContext, const intptr_t *, uint32_t, const NkClDevice *, \
      void (NK_CL_CALL *)(const char *, const void *, size_t, void *), void *, int32_t *) \
    X(int32_t, GetContextInfo, NkClContext, NK_CL_INFO) \
    X(int32_t, RetainContext, NkClContext) \
    X(int32_t, ReleaseContext, NkClContext) \
    X(NkClQueue, CreateCommandQueue, NkClContext, NkClDevice, uint64_t, int32_t *) \
    X(int32_t, GetCommandQueueInfo, NkClQueue, NK_CL_INFO) \
    X(int32_t, RetainCommandQueue, NkClQueue) \
    X(int32_t, ReleaseCommandQueue, NkClQueue) \
    X(NkClMemory, CreateBuffer, NkClContext, uint64_t, size_t, void *, int32_t *) \
    X(int32_t, GetMemObjectInfo, NkClMemory, NK_CL_INFO) \
    X(int32_t, ReleaseMemObject, NkClMemory) \
    X(NkClProgram, CreateProgramWithSource, NkClContext, uint32_t, const char **, const size_t *, int32_t *) \
    X(NkClProgram, CreateProgramWithBinary, NkClContext, uint32_t, const NkClDevice *, \
      const size_t *, const unsigned char **, int32_t *, int32_t *) \
    X(int32_t, BuildProgram, NkClProgram, uint32_t, const NkClDevice *, const char *, \
      void (NK_CL_CALL *)(NkClProgram, void *), void *) \
    X(int32_t, GetProgramInfo, NkClProgram, NK_CL_INFO) \
    X(int32_t, GetProgramBuildInfo, NkClProgram, NkClDevice, NK_CL_INFO) \
    X(int32_t, ReleaseProgram, NkClProgram) \
    X(NkClKernel, CreateKernel, NkClProgram, const char *, int32_t *) \
    X(int32_t, SetKernelArg, NkClKernel, uint32_t, size_t, const void *) \
    X(int32_t, ReleaseKernel, NkClKernel) \
    X(int32_t, EnqueueReadBuffer, NkClQueue, NkClMemory, uint32_t, size_t, size_t, void *, NK_CL_EVENTS) \
    X(int32_t, EnqueueWriteBuffer, NkClQueue, NkClMemory, uint32_t, size_t, size_t, const void *, NK_CL_EVENTS) \
    X(int32_t, EnqueueFillBuffer, NkClQueue, NkClMemory, const void *, size_t, size_t, size_t, NK_CL_EVENTS) \
    X(int32_t, EnqueueCopyBuffer, NkClQueue, NkClMemory, NkClMemory, size_t, size_t, size_t, NK_CL_EVENTS) \
    X(int32_t, EnqueueNDRangeKernel, NkClQueue, NkClKernel, uint32_t, const size_t *, \
      const size_t *, const size_t *, NK_CL_EVENTS) \
    X(int32_t, GetEventProfilingInfo, NkClEvent, NK_CL_INFO) \
    X(int32_t, ReleaseEvent, NkClEvent) \
    X(int32_t, Flush, NkClQueue) \
    X(int32_t, Finish, NkClQueue)
// clang-format on

#define NK_ROW(name, value) NK_CL_##name = (value),
enum { NK_CL_CONSTANTS(NK_ROW) };
#undef NK_ROW

#define NK_ROW(result, name, ...) result(NK_CL_CALL *name)(__VA_ARGS__);
typedef struct NkClApi {
    NK_CL_FUNCTIONS(NK_ROW)
} NkClApi;
#undef NK_ROW

/* These follow the outcomes of a layer, and a model's bad weights. */
enum { NK_CL_DEVICE_FAILED = NK_NO_MEMORY + 2, NK_CL_BAD_ARGUMENT };

/* Keeps the first failure. */
typedef struct NkClError {
    int outcome;
    char text[1024];
} NkClError;

/* Returns false. */
static inline bool nk_cl_fail(NkClError *error, int outcome, const char *format, ...) {
    if (error->outcome) return false;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    return error->outcome = outcome, false;
}

static inline bool nk_cl_check(NkClError *error, int32_t code, const char *action) {
    const bool is_full =
        code == NK_CL_MEM_OBJECT_ALLOCATION_FAILURE || code == NK_CL_OUT_OF_HOST_MEMORY;
    if (!code) return true;
    return nk_cl_fail(error, is_full ? NK_NO_MEMORY : NK_CL_DEVICE_FAILED,
                      "the OpenCL device %s %s (error %d)",
                      is_full                          ? "has too little memory to"
                      : code == NK_CL_OUT_OF_RESOURCES ? "lacks the resources to"
                                                       : "failed to",
                      action, (int)code);
}

/* Zeroed. */
static inline void *nk_cl_allocate(NkClError *error, size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory) nk_cl_fail(error, NK_NO_MEMORY, "out of memory");
    return memory;
}

/* NULL if it is unset or empty. */
static inline const char *nk_cl_variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

#ifdef _WIN32
#define NK_CL_LIBRARY "OpenCL.dll"
#define nk_cl_open_library LoadLibraryA
#define nk_cl_find_function GetProcAddress
#else
#if defined(__APPLE__)
#define NK_CL_LIBRARY "/System/Library/Frameworks/OpenCL.framework/OpenCL"
#elif defined(__ANDROID__)
#define NK_CL_LIBRARY "libOpenCL.so"
#else
#define NK_CL_LIBRARY "libOpenCL.so.1"
#endif
#define nk_cl_open_library(name) dlopen(name, RTLD_NOW | RTLD_LOCAL)
#define nk_cl_find_function dlsym
#endif

/* The library stays loaded, since drivers leave threads running. */
static inline bool nk_cl_load(NkClApi *cl, NkClError *error) {
#define NK_ROW(result, name, ...) {"cl" #name, offsetof(NkClApi, name)},
    static const struct {
        const char *name;
        size_t offset;
    } functions[] = {NK_CL_FUNCTIONS(NK_ROW)};
#undef NK_ROW
    const char *given = nk_cl_variable("NNKILN_OPENCL_LIBRARY"),
               *name = given ? given : NK_CL_LIBRARY;
    void *library = nk_cl_open_library(name);
    if (!library)
        return nk_cl_fail(error, NK_CL_DEVICE_FAILED,
                          "cannot load the OpenCL library '%s'; install a driver, or name its "
                          "library in NNKILN_OPENCL_LIBRARY",
                          name);
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        const uintptr_t address = (uintptr_t)nk_cl_find_function(library, functions[i].name);
        if (!address)
            return nk_cl_fail(error, NK_CL_DEVICE_FAILED, "'%s' lacks %s, so it is not OpenCL 1.2",
                              name, functions[i].name);
        memcpy((char *)cl + functions[i].offset, &address, sizeof address);
    }
    return true;
}

#endif
