/* Sizes that attention's select and run steps must agree on. */
#ifndef NK_KERNELS_ATTENTION_SHAPE_H
#define NK_KERNELS_ATTENTION_SHAPE_H

/* Keys and values are packed once for the first number of queries. */
enum {
    NK_MOST_QUERIES = 1024,
    NK_QUERIES_AT_ONCE = 24,
    NK_MOST_KEYS = 256,
    NK_LARGEST_HEAD = 1024
};

#endif
