/* The stored clips. write_clips.py writes their data. */
#ifndef CLIPS_H
#define CLIPS_H

#include <stdint.h>

enum { CLIP_FEATURES = 49 * 40 }; /* frames, and bands of frequency */

typedef struct Clip {
    const char *name;
    int8_t features[CLIP_FEATURES];
} Clip;

/* Ends with one that has no name. */
extern const Clip clips[];

#endif
