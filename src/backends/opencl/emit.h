/* What generated C gains for the target "opencl". */
#ifndef NK_OPENCL_EMIT_H
#define NK_OPENCL_EMIT_H

#include "backends/c/emit.h"
#include "backends/opencl/plan.h"

/* emit_tables.c: NAME_opencl.h, with the host's code, the kernels and the plan. */
void nk_cl_emit_plan(NkEmitter *e);

/* emit_calls.c */
void nk_cl_declare_calls(const NkEmitter *e, NkText *text);
/* These go round nk_run, which entry_points.c prints: the first before it, and the second after. */
void nk_cl_print_helpers(NkText *text);
void nk_cl_print_calls(const NkEmitter *e, NkText *text);

#endif
