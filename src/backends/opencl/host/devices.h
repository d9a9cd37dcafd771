/* Lists the OpenCL devices, and chooses one. */
#ifndef NK_OPENCL_DEVICES_H
#define NK_OPENCL_DEVICES_H

#include "backends/opencl/host/api.h"

#include <ctype.h>

enum { NK_CL_MOST_DEVICES = 64, NK_CL_TEXT = 256 };

typedef struct NkClDevices {
    NkClDevice items[NK_CL_MOST_DEVICES];
    uint32_t count;
} NkClDevices;

typedef struct NkClFacts {
    char name[NK_CL_TEXT], version[NK_CL_TEXT], driver[NK_CL_TEXT];
    char platform[NK_CL_TEXT], platform_version[NK_CL_TEXT];
    NkClPlatform platform_id;
    uint64_t type, memory, largest_buffer;
    size_t largest_group;
    uint32_t units, native_lanes;
} NkClFacts;

/* A platform that fails has no devices, and must not hide the others. */
static inline NkClDevices nk_cl_list_devices(const NkClApi *cl) {
    NkClPlatform platforms[NK_CL_MOST_DEVICES];
    NkClDevices devices = {{0}, 0};
    uint32_t count = 0, found;
    if (cl->GetPlatformIDs(NK_CL_MOST_DEVICES, platforms, &count)) return devices;
    for (uint32_t i = 0; i < count && i < NK_CL_MOST_DEVICES; i++) {
        const uint32_t room = NK_CL_MOST_DEVICES - devices.count;
        if (room && !cl->GetDeviceIDs(platforms[i], UINT32_MAX, room, devices.items + devices.count,
                                      &found))
            devices.count += found < room ? found : room;
    }
    return devices;
}

/* What a driver does not answer stays zero. */
static inline NkClFacts nk_cl_describe(const NkClApi *cl, NkClDevice device) {
    NkClFacts f;
    memset(&f, 0, sizeof f);
#define NK_ASK(what, field) cl->GetDeviceInfo(device, NK_CL_##what, sizeof f.field, &f.field, NULL)
    NK_ASK(DEVICE_NAME, name), NK_ASK(DEVICE_VERSION, version), NK_ASK(DRIVER_VERSION, driver);
    NK_ASK(DEVICE_PLATFORM, platform_id), NK_ASK(DEVICE_TYPE, type);
    NK_ASK(DEVICE_GLOBAL_MEM_SIZE, memory), NK_ASK(DEVICE_MAX_MEM_ALLOC_SIZE, largest_buffer);
    NK_ASK(DEVICE_MAX_WORK_GROUP_SIZE, largest_group), NK_ASK(DEVICE_MAX_COMPUTE_UNITS, units);
    NK_ASK(DEVICE_NATIVE_VECTOR_WIDTH_FLOAT, native_lanes);
#undef NK_ASK
    cl->GetPlatformInfo(f.platform_id, NK_CL_PLATFORM_NAME, NK_CL_TEXT, f.platform, NULL);
    cl->GetPlatformInfo(f.platform_id, NK_CL_PLATFORM_VERSION, NK_CL_TEXT, f.platform_version,
                        NULL);
    return f;
}

static inline bool nk_cl_mentions(const char *text, const char *part) {
    for (size_t i = 0; *text; text++) {
        for (i = 0; part[i] && tolower((unsigned char)text[i]) == tolower((unsigned char)part[i]);)
            i++;
        if (!part[i]) return true;
    }
    return false;
}

/* `wish` is a position in the list, or part of a device's or a platform's name. Without one, the
 * first GPU is taken, or else the first device. Returns its position, or -1. */
static inline int nk_cl_choose(const NkClApi *cl, const NkClDevices *devices, const char *wish,
                               NkClError *error) {
    if (!devices->count)
        return nk_cl_fail(error, NK_CL_DEVICE_FAILED,
                          "there is no OpenCL device; install a driver for one"),
               -1;
    const bool is_number = wish && !wish[strspn(wish, "0123456789")];
    for (uint32_t i = 0; i < devices->count; i++) {
        const NkClFacts f = nk_cl_describe(cl, devices->items[i]);
        if (!wish       ? (f.type & NK_CL_DEVICE_TYPE_GPU) != 0
            : is_number ? strtoull(wish, NULL, 10) == i
                        : nk_cl_mentions(f.name, wish) || nk_cl_mentions(f.platform, wish))
            return (int)i;
    }
    if (!wish) return 0;
    return nk_cl_fail(error, NK_CL_BAD_ARGUMENT,
                      "no OpenCL device matches '%s'; 'nnkiln devices' lists the %u that there are",
                      wish, (unsigned)devices->count),
           -1;
}

#endif
