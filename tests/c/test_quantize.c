/* The quantiser's C API, on the example model. */
#include "nnkiln/quantize.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

enum { SAMPLES = 12, PIXELS = 64, CLASSES = 10 };

typedef struct Source {
    float pixels[PIXELS];
    int64_t broken; /* the sample that cannot be read */
    int side;
} Source;

static nnkiln_status read_sample(void *context, int64_t index, nnkiln_tensor *inputs,
                                 int64_t *label, nnkiln_error *error) {
    Source *source = context;
    (void)label;
    if (index == source->broken) {
        snprintf(error->message, sizeof error->message, "the camera is off");
        return NNKILN_SYSTEM_ERROR;
    }
    for (int i = 0; i < PIXELS; i++) source->pixels[i] = (float)((i * i + 5 * index * i) % 17);
    *inputs = (nnkiln_tensor){NNKILN_F32, 4, {1, 1, source->side, source->side}, source->pixels};
    return NNKILN_OK;
}

static void classify(const nnkiln_options *options, int64_t index, float *scores) {
    nnkiln_module *module;
    nnkiln_model *model;
    nnkiln_instance *instance;
    Source source = {.broken = -1, .side = 8};
    nnkiln_tensor input, output = {NNKILN_F32, 2, {1, CLASSES}, scores};
    read_sample(&source, index, &input, NULL, NULL);
    assert_int_equal(nnkiln_compile_file(DIGITS, options, &module, NULL), NNKILN_OK);
    assert_int_equal(nnkiln_model_create(module, NULL, &model, NULL), NNKILN_OK);
    assert_int_equal(nnkiln_instance_create(model, 1, &instance, NULL), NNKILN_OK);
    assert_int_equal(nnkiln_run(instance, &input, &output, NULL), NNKILN_OK);
    nnkiln_instance_free(instance), nnkiln_model_free(model), nnkiln_module_free(module);
}

static void a_scheme_has_the_error_that_it_reports(void **state) {
    (void)state;
    nnkiln_samples samples = {SAMPLES, read_sample, &(Source){.broken = -1, .side = 8}};
    nnkiln_scheme *scheme;
    assert_int_equal(nnkiln_quantize_file(DIGITS, NULL, &samples, NULL, &scheme, NULL), NNKILN_OK);
    double error = 0, norm = 0;
    for (int index = 0; index < SAMPLES; index++) {
        float exact[CLASSES], quantized[CLASSES];
        classify(NULL, index, exact);
        classify(&(nnkiln_options){.scheme_text = nnkiln_scheme_text(scheme)}, index, quantized);
        for (int i = 0; i < CLASSES; i++)
            error += pow(quantized[i] - exact[i], 2), norm += pow(exact[i], 2);
    }
    const nnkiln_quantize_report *report = nnkiln_scheme_report(scheme);
    assert_true(report->error > 0 && report->error < 0.05 && isnan(report->accuracy));
    assert_true(fabs(sqrt(error / norm) / report->error - 1) < 0.02);
    assert_non_null(
        strstr(nnkiln_scheme_text(scheme), report->layers[report->layer_count - 1].name));
    nnkiln_scheme_free(scheme);
}

static void expect_failure(Source source, int64_t count, const nnkiln_quantize_options *how,
                           nnkiln_status status, const char *message) {
    nnkiln_scheme *scheme;
    nnkiln_error error;
    nnkiln_samples samples = {count, read_sample, &source};
    assert_int_equal(nnkiln_quantize_file(DIGITS, NULL, &samples, how, &scheme, &error), status);
    assert_null(scheme);
    assert_non_null(strstr(error.message, message));
}

static void failures_name_their_cause(void **state) {
    (void)state;
    Source good = {.broken = -1, .side = 8};
    expect_failure((Source){.broken = 3, .side = 8}, SAMPLES, NULL, NNKILN_SYSTEM_ERROR,
                   "the camera is off");
    expect_failure((Source){.broken = -1, .side = 4}, SAMPLES, NULL, NNKILN_BAD_INPUT,
                   "sample 0: input 'pixels' is float32[1,1,4,4]");
    expect_failure(good, 0, NULL, NNKILN_BAD_INPUT, "no samples");
    expect_failure(good, SAMPLES, &(nnkiln_quantize_options){.weights = NNKILN_F16},
                   NNKILN_BAD_OPTION, "weights must be");
}

static int cancel_at(void *wanted, const char *stage, int64_t done, int64_t total) {
    return !strcmp(stage, wanted) && 2 * done >= total;
}

static void a_job_can_be_cancelled(void **state) {
    (void)state;
    char *stages[] = {"calibrating", "rounding weights", "measuring", "ranking layers"};
    for (size_t i = 0; i < sizeof stages / sizeof *stages; i++)
        expect_failure(
            (Source){.broken = -1, .side = 8}, SAMPLES,
            &(nnkiln_quantize_options){.progress = cancel_at, .progress_context = stages[i]},
            NNKILN_SYSTEM_ERROR, "cancelled");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_scheme_has_the_error_that_it_reports),
                                       cmocka_unit_test(failures_name_their_cause),
                                       cmocka_unit_test(a_job_can_be_cancelled)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
