/* Symbolic dimensions: simplifying must never change a value, and bounds must hold. */
#include "base/dim.h"

#include <cmocka.h>

enum { SYMBOLS = 3 };

typedef struct Sample {
    NkDim dim;
    int64_t value; /* at the symbols' typical sizes, by plain arithmetic */
} Sample;

static uint64_t draws;

static int64_t draw(int64_t low, int64_t high) {
    draws++;
    return low + (int64_t)(nk_hash(0, &draws, sizeof draws) % (uint64_t)(high - low + 1));
}

static Sample random_sample(const NkDim *symbols, int depth) {
    static NkDim (*const symbolic[])(NkDim, NkDim) = {nk_dim_add, nk_dim_mul, nk_dim_min,
                                                      nk_dim_max, nk_dim_div};
    static int64_t (*const plain[])(int64_t, int64_t) = {nk_size_add, nk_size_mul, nk_size_min,
                                                         nk_size_max, nk_size_div};
    if (!depth || !draw(0, 5)) {
        NkDim leaf = draw(0, 1) ? symbols[draw(0, SYMBOLS - 1)] : nk_dim(draw(-4, 8));
        return (Sample){leaf, nk_dim_range(leaf).typical};
    }
    Sample a = random_sample(symbols, depth - 1), b = random_sample(symbols, depth - 1);
    int64_t op = draw(0, NK_COUNT(plain) - 1);
    if (plain[op] == nk_size_div && !b.value) return a;
    return (Sample){symbolic[op](a.dim, b.dim), plain[op](a.value, b.value)};
}

static void check_random_expressions(NkContext *context, void *unused) {
    NkDimPool pool = {.context = context};
    NkDim symbols[SYMBOLS];
    (void)unused;
    for (int i = 0; i < SYMBOLS; i++) {
        int64_t low = draw(0, 3), high = low + draw(1, 40);
        symbols[i] = nk_dim_symbol(&pool, "n", (NkRange){low, high, draw(low, high)});
    }
    for (int i = 0; i < 100; i++) {
        Sample sample = random_sample(symbols, 3);
        NkRange range = nk_dim_range(sample.dim);
        assert_int_equal(range.typical, sample.value);
        assert_true(range.low <= sample.value && sample.value <= range.high);
    }
}

static void simplifying_keeps_values(void **state) {
    (void)state;
    for (int round = 0; round < 500; round++)
        assert_int_equal(nk_try_once(check_random_expressions, NULL, NULL), NNKILN_OK);
}

static void check_identities(NkContext *context, void *unused) {
    NkDimPool pool = {.context = context};
    NkDim n = nk_dim_symbol(&pool, "n", (NkRange){1, 512, 8}),
          m = nk_dim_symbol(&pool, "m", (NkRange){1, 512, 8});
    NkDim area = nk_dim_mul(nk_dim_plus(n, -2), nk_dim_plus(m, 3));
    (void)unused;
    assert_true(nk_dim_equal(nk_dim_mul(n, m), nk_dim_mul(m, n)));
    assert_true(nk_dim_is(nk_dim_div(nk_dim_times(area, 384), nk_dim_times(area, 32)), 12));
    assert_true(nk_dim_equal(nk_dim_div(area, nk_dim_plus(m, 3)), nk_dim_plus(n, -2)));
    assert_true(nk_dim_equal(nk_dim_div_up(nk_dim_div_up(n, 2), 2), nk_dim_div_up(n, 4)));
    assert_true(nk_dim_equal(nk_dim_min(n, nk_dim(INT64_MAX)), n));
    assert_true(nk_dim_equal(nk_dim_max(n, m), nk_dim_max(m, n)));
    assert_string_equal(nk_dim_text(context, nk_dim_plus(nk_dim_times(n, 2), -1)), "2*n-1");
}

static void equal_sizes_compare_equal(void **state) {
    (void)state;
    assert_int_equal(nk_try_once(check_identities, NULL, NULL), NNKILN_OK);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(simplifying_keeps_values),
                                       cmocka_unit_test(equal_sizes_compare_equal)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
