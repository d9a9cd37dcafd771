/* The public C API, on the example model. */
#include "kernels/cpu.h"
#include "nnkiln/compiler.h"
#include "nnkiln/emulator.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { BATCH = 64, PIXELS = 64, CLASSES = 10 };

typedef struct Fixture {
    nnkiln_module *module;
    nnkiln_model *model;
    nnkiln_instance *instance;
    float pixels[BATCH * PIXELS], scores[BATCH * CLASSES];
    nnkiln_tensor input, output;
} Fixture;

static Fixture f;

static int set_up(void **state) {
    (void)state;
    f.input = (nnkiln_tensor){NNKILN_F32, 4, {BATCH, 1, 8, 8}, f.pixels};
    f.output = (nnkiln_tensor){.data = f.scores};
    for (int i = 0; i < BATCH * PIXELS; i++) f.pixels[i] = (float)(i * 7 % 17);
    return nnkiln_compile_file(DIGITS, NULL, &f.module, NULL) ||
           nnkiln_model_create(f.module, NULL, &f.model, NULL) ||
           nnkiln_instance_create(f.model, 3, &f.instance, NULL) ||
           nnkiln_infer_shapes(f.instance, &f.input, &f.output, NULL);
}

static int tear_down(void **state) {
    (void)state;
    nnkiln_instance_free(f.instance);
    nnkiln_model_free(f.model);
    nnkiln_module_free(f.module);
    return 0;
}

static void ports_describe_the_model(void **state) {
    (void)state;
    const nnkiln_port *input = nnkiln_input(f.module, 0);
    assert_string_equal(input->name, "pixels");
    assert_int_equal(input->shape[0], -1);
    assert_string_equal(input->dimension_names[0], "batch");
    assert_null(nnkiln_input(f.module, 1));
    assert_int_equal(nnkiln_tensor_bytes(&f.output), sizeof f.scores);
}

static void a_run_gives_probabilities_and_keeps_the_float_mode(void **state) {
    (void)state;
    uint64_t flushing = nk_float_mode() & NK_FLUSH_DENORMALS;
    assert_int_equal(nnkiln_run(f.instance, &f.input, &f.output, NULL), NNKILN_OK);
    assert_int_equal(nk_float_mode() & NK_FLUSH_DENORMALS, flushing);
    float total = 0;
    for (int i = 0; i < BATCH * CLASSES; i++) total += f.scores[i];
    assert_float_equal(total, BATCH, 1e-3);
}

static void counting_for(void *calls, void (*task)(void *, int), void *data, int count) {
    assert_in_range(count, 2, 3);
    ++*(int *)calls;
    for (int i = 0; i < count; i++) task(data, i);
}

static void the_host_can_supply_threads(void **state) {
    (void)state;
    float before[BATCH * CLASSES];
    int calls = 0;
    assert_int_equal(nnkiln_run(f.instance, &f.input, &f.output, NULL), NNKILN_OK);
    memcpy(before, f.scores, sizeof before);
    memset(f.scores, 0, sizeof f.scores);
    nnkiln_set_parallel_for(f.instance, counting_for, &calls);
    assert_int_equal(nnkiln_run(f.instance, &f.input, &f.output, NULL), NNKILN_OK);
    assert_true(calls > 0);
    assert_memory_equal(before, f.scores, sizeof before);
}

static void bad_tensors_are_refused_and_do_no_harm(void **state) {
    (void)state;
    nnkiln_error error;
    nnkiln_tensor small = f.output, absent = f.input, narrow = f.input;
    small.shape[0] = 1, absent.data = NULL, narrow.shape[3] = 7;
    assert_int_equal(nnkiln_run(f.instance, &f.input, &small, &error), NNKILN_BAD_INPUT);
    assert_non_null(strstr(error.message, "output 'probabilities' is float32[1,10]"));
    assert_int_equal(nnkiln_run(f.instance, &absent, &f.output, &error), NNKILN_BAD_INPUT);
    assert_int_equal(nnkiln_run(f.instance, &narrow, &f.output, NULL), NNKILN_BAD_INPUT);
    assert_int_equal(nnkiln_run(f.instance, &f.input, &f.output, NULL), NNKILN_OK);
}

static void failures_leave_no_object(void **state) {
    (void)state;
    nnkiln_module *module = f.module;
    nnkiln_model *model = f.model;
    nnkiln_instance *instance = f.instance;
    assert_int_equal(nnkiln_module_load("nothing!", 8, &module, NULL), NNKILN_BAD_MODEL);
    assert_int_equal(nnkiln_model_create(f.module, "z80", &model, NULL), NNKILN_BAD_OPTION);
    assert_int_equal(nnkiln_instance_create(f.model, 0, &instance, NULL), NNKILN_BAD_OPTION);
    assert_true(!module && !model && !instance);
}

static void an_emulated_model_takes_the_target_of_its_module(void **state) {
    float scores[BATCH * CLASSES];
    nnkiln_tensor output = f.output;
    output.data = scores;
    assert_int_equal(nnkiln_run(f.instance, &f.input, &output, NULL), NNKILN_OK);
    assert_null(nnkiln_instance_costs(f.instance));
    tear_down(state);
    const nnkiln_options options = {.target = "cortex-m4"};
    nnkiln_error error;
    if (nnkiln_compile_file(DIGITS, &options, &f.module, &error) ||
        nnkiln_model_emulate(f.module, NULL, &f.model, &error) ||
        nnkiln_instance_create(f.model, 1, &f.instance, &error))
        fail_msg("%s", error.message);
    assert_null(nnkiln_instance_costs(f.instance));
    assert_int_equal(nnkiln_run(f.instance, &f.input, &f.output, NULL), NNKILN_OK);
    for (int i = 0; i < BATCH * CLASSES; i++) assert_float_equal(f.scores[i], scores[i], 1e-5);
    assert_string_equal(nnkiln_instance_costs(f.instance)->cpu, "cortex-m4");
    assert_int_equal(nnkiln_instance_costs(f.instance)->io_bytes, sizeof f.pixels + sizeof scores);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(ports_describe_the_model),    TEST(a_run_gives_probabilities_and_keeps_the_float_mode),
        TEST(the_host_can_supply_threads), TEST(bad_tensors_are_refused_and_do_no_harm),
        TEST(failures_leave_no_object),    TEST(an_emulated_model_takes_the_target_of_its_module)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
