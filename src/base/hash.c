#include "base/hash.h"

#if __STDC_HOSTED__ || !defined(__GNUC__)
#include <string.h>
#else
#define memcpy __builtin_memcpy
#endif

#if defined(__GNUC__) && !NK_DEVICE
#define EACH_CHAIN(i) _Pragma("GCC unroll 4") for (int i = 0; i < 4; i++)
#else
#define EACH_CHAIN(i) for (int i = 0; i < 4; i++)
#endif

static uint64_t mix(uint64_t state, uint64_t word) {
    state = (state ^ word) * 0x9E3779B97F4A7C15u;
    return state ^ state >> 29;
}

uint64_t nk_hash(uint64_t seed, const void *bytes, size_t count) {
    const char *cursor = bytes;
    uint64_t states[] = {1, 2, 3, 4}; // four chains hide the multiplier's latency
    for (size_t done = 0; done < count; done += 32) {
        uint64_t words[4] = {0};
        if (!NK_DEVICE && count - done >= sizeof words)
            memcpy(words, cursor + done, sizeof words);
        else
            memcpy(words, cursor + done, count - done < sizeof words ? count - done : sizeof words);
        EACH_CHAIN(i) states[i] = mix(states[i], words[i]);
    }
    seed = mix(seed, count);
    EACH_CHAIN(i) seed = mix(seed, states[i]);
    return seed;
}
