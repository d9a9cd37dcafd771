/* Discrete Fourier transforms, as matrix products. */
#ifndef NK_GRAPH_FOURIER_H
#define NK_GRAPH_FOURIER_H

#include "graph/compose.h"

#define NK_TURN 6.283185307179586

typedef struct NkComplex {
    NkNode *real, *imaginary; /* the latter is NULL for zeros */
} NkComplex;

/* The first `bins` bins of the forward transform along the last axis. */
NkComplex nk_fourier(NkGraph *g, NkComplex x, NkDim bins);

#endif
