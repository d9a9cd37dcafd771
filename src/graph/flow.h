/* Structured control flow over tensors. A body is a function that builds it, perhaps several times.
 */
#ifndef NK_GRAPH_FLOW_H
#define NK_GRAPH_FLOW_H

#include "graph/builder.h"

/* Nodes built apart from the graph, as code that may not run. */
typedef struct NkFragment {
    NkNodes nodes, results;
    const char *failure; /* why it is ill-formed, if it is */
} NkFragment;

/* `ill_formed_is_fatal` false turns a bad shape or type into `failure`. */
NkFragment nk_build_fragment(NkGraph *g, NkNodes (*build)(NkGraph *g, void *data), void *data,
                             bool ill_formed_is_fatal);
void nk_append_fragment(NkGraph *g, const NkFragment *fragment);

/* The results of `yes` unless the condition is zero. They agree in type and rank, and sizes in
 * which they differ come to depend on data. */
NkNodes nk_if_else(NkGraph *g, NkDim condition, const NkFragment *yes, const NkFragment *no);
/* The same where one branch has a failure: a run that chooses that one fails. */
NkNodes nk_only_branch(NkGraph *g, NkDim condition, const NkFragment *yes, const NkFragment *no);

typedef struct NkLoop {
    const NkDim *trips; /* NULL for no limit */
    NkDim go;           /* whether to start */
    NkNodes initial;
    /* Returns a bool that says whether to go on, the next carried values, and then any values to
     * collect from each round. */
    NkNodes (*body)(NkGraph *g, void *data, NkDim round, NkNodes carried);
    void *data;
} NkLoop;

/* The last carried values, then the collected ones, each along a new first axis. */
NkNodes nk_loop(NkGraph *g, NkLoop loop);

#endif
