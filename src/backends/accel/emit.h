/* What generated C gains for an accelerator. */
#ifndef NK_ACCEL_EMIT_H
#define NK_ACCEL_EMIT_H

#include "backends/accel/plan.h"
#include "backends/c/emit.h"

/* NAME_hooks.h, which comes before the runtime header, and NAME_tiles.c, which comes after it. */
void nk_emit_tile_hooks(NkEmitter *e);
void nk_emit_tiles(NkEmitter *e);

/* The arena ends with any float16 tensors, and then the default scratchpads. */
int64_t nk_tiled_arena_bytes(const NkEmitter *e, bool with_scratchpads);
void nk_declare_tiled_memory(const NkEmitter *e, NkText *text);
/* For NAME.c: the function that sets the hooks, and the call for a layer, or for -1 the first one.
 */
void nk_print_tile_functions(const NkEmitter *e, NkText *text);
void nk_print_stage(const NkEmitter *e, NkText *text, int layer);

#endif
