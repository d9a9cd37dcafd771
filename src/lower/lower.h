/* From a graph to a program. */
#ifndef NK_LOWER_LOWER_H
#define NK_LOWER_LOWER_H

#include "graph/builder.h"

/* An empty graph that folds constants by lowering them and running them on the VM. */
NkGraph *nk_new_graph(NkContext *context);
const NkProgram *nk_lower(NkGraph *graph);

#endif
