#ifndef NK_BASE_HASH_H
#define NK_BASE_HASH_H

#include "base/freestanding.h"

/* Fast enough for gigabytes of weights; not cryptographic. docs/module-format.md defines it. */
NK_INTERNAL uint64_t nk_hash(uint64_t seed, const void *bytes, size_t count);

#endif
