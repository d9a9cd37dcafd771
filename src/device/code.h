/* What the VM's file needs from the file of its kernels. */
#ifndef NK_DEVICE_CODE_H
#define NK_DEVICE_CODE_H

#include "program/instructions.h"

/* Plans a layer of one of this build's instructions. Returns whether the build has its kernel. */
bool nnkiln_device_select(NkSelection *selection, NkOp op);
/* Runs the first layer, with the rest of its stream. The layers' tables are also their geometry. */
NkOutcome nnkiln_device_execute(const NkLayer *layers, char *const *bases);

#endif
