#ifndef NK_BACKENDS_C_DEVICE_H
#define NK_BACKENDS_C_DEVICE_H

#include "program/program.h"

/* What a build of the device VM is to hold. */
typedef struct NkDeviceBuild {
    const NkTarget *target;
    bool kernels[NK_KERNEL_COUNT];
    bool has_reals;
} NkDeviceBuild;

/* Each adds to the build. Commas separate the names in a list. */
void nk_choose_named_kernels(NkContext *context, NkDeviceBuild *build, const char *list);
void nk_choose_kernels_for(NkContext *context, NkDeviceBuild *build, const NkProgram *program);

void nk_write_device_vm(NkContext *context, const NkDeviceBuild *build, const char *directory);

#endif
