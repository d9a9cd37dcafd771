/* Schedules and their execution, through the C interface. */
#include "nnkiln/accelerator.h"
#include "nnkiln/compiler.h"
#include "nnkiln/opencl.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { PIXELS = 64, CLASSES = 10 };
static nnkiln_error error;

static void succeed(nnkiln_status status) {
    if (status) fail_msg("%s", error.message);
}

static void add_moved_bytes(void *total, const nnkiln_event *event) {
    if (event->activity >= NNKILN_LOAD) *(int64_t *)total += event->bytes;
}

/* Frees the model, and returns the bytes that the run's copies moved. */
static int64_t run_once(nnkiln_model *model, float *scores) {
    float pixels[PIXELS];
    nnkiln_instance *instance;
    nnkiln_tensor input = {NNKILN_F32, 4, {1, 1, 8, 8}, pixels}, output = {.data = scores};
    for (int i = 0; i < PIXELS; i++) pixels[i] = (float)(i % 7) / 7;
    succeed(nnkiln_instance_create(model, 1, &instance, &error));
    succeed(nnkiln_infer_shapes(instance, &input, &output, &error));
    output.data = scores;
    nnkiln_reset(instance);
    succeed(nnkiln_run(instance, &input, &output, &error));
    assert_int_equal(nnkiln_opencl_finish(instance, &error), NNKILN_BAD_OPTION);
    const int64_t bytes = nnkiln_instance_dma_bytes(instance);
    nnkiln_instance_free(instance), nnkiln_model_free(model);
    return bytes;
}

static void executes_what_it_predicts(void **state) {
    const char *change = "scratchpads.sram.bytes=512";
    const nnkiln_accelerator_options options = {"sram", .changes = &change, 1};
    float expected[CLASSES], scores[CLASSES];
    int64_t moved = 0;
    nnkiln_module *module;
    nnkiln_schedule *schedule;
    nnkiln_model *model;
    (void)state;
    succeed(nnkiln_compile_file(DIGITS, &(nnkiln_options){.fix_batch = 1, .for_accelerator = 1},
                                &module, &error));
    succeed(nnkiln_schedule_create(module, &options, add_moved_bytes, &moved, &schedule, &error));
    assert_true(moved > 0);
    assert_int_equal(nnkiln_schedule_simulation(schedule)->total.dma_bytes, moved);
    succeed(nnkiln_model_create(module, NULL, &model, &error));
    assert_int_equal(run_once(model, expected), 0);
    succeed(nnkiln_schedule_model(schedule, &model, &error));
    assert_int_equal(run_once(model, scores), moved);
    for (int i = 0; i < CLASSES; i++) assert_float_equal(scores[i], expected[i], 1e-5);
    nnkiln_schedule_free(schedule), nnkiln_module_free(module);
}

static void needs_a_module_that_was_compiled_for_it(void **state) {
    nnkiln_module *module;
    nnkiln_schedule *schedule;
    (void)state;
    succeed(nnkiln_compile_file(DIGITS, NULL, &module, &error));
    assert_int_equal(nnkiln_schedule_create(module, &(nnkiln_accelerator_options){.name = "smv"},
                                            NULL, NULL, &schedule, &error),
                     NNKILN_BAD_OPTION);
    assert_non_null(strstr(error.message, "for_accelerator"));
    nnkiln_module_free(module);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(executes_what_it_predicts),
                                       cmocka_unit_test(needs_a_module_that_was_compiled_for_it)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
