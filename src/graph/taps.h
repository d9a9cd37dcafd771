/* Reading images at computed positions: each sample is a weighted sum of gathered pixels. */
#ifndef NK_GRAPH_TAPS_H
#define NK_GRAPH_TAPS_H

#include "graph/compose.h"

/* The first axis of each tensor counts the taps, and the others broadcast over the samples. */
typedef struct NkSampleTaps {
    NkNode *places, *weights;
} NkSampleTaps;

/* The taps of a filter around each position. They may lie outside the image. */
NkSampleTaps nk_taps_around(NkGraph *g, NkNode *positions, int method);
/* Moves taps onto the image's edge, where those from outside count as zeros if `hide` is set. */
NkSampleTaps nk_taps_within(NkGraph *g, NkSampleTaps taps, NkDim size, bool hide);
/* `x` is [images, spatial axes..., channels], and `images` says which one each sample reads. There
 * are taps for each spatial axis. Gives the weighted pixels, as [taps, samples..., channels]. */
NkNode *nk_read_taps(NkGraph *g, NkNode *x, NkNode *images, const NkSampleTaps *taps);

#endif
