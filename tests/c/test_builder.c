/* The graph builder: types, ownership, errors, checks at run time, and random numbers. */
#include "nnkiln/builder.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>

#include <cmocka.h>

typedef struct Fixture {
    nnkiln_builder *builder;
    nnkiln_module *module;
    nnkiln_model *model;
    nnkiln_instance *instance;
    nnkiln_error error;
} Fixture;

static Fixture f;
static const nnkiln_port rows = {"x", NNKILN_F32, 2, {-1, 3}, {"n"}};

static int set_up(void **state) {
    (void)state;
    f = (Fixture){nnkiln_builder_create()};
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    nnkiln_instance_free(f.instance);
    nnkiln_model_free(f.model);
    nnkiln_module_free(f.module);
    nnkiln_builder_free(f.builder);
    return 0;
}

static nnkiln_status finish(const nnkiln_options *options) {
    nnkiln_builder *builder = f.builder;
    f.builder = NULL;
    return nnkiln_builder_finish(builder, options, &f.module, &f.error);
}

static void load(bool generated) {
    if ((!f.module && finish(NULL)) ||
        (generated ? nnkiln_model_build(f.module, NULL, 1, &f.model, &f.error)
                   : nnkiln_model_create(f.module, NULL, &f.model, &f.error)) ||
        nnkiln_instance_create(f.model, 1, &f.instance, &f.error))
        fail_msg("%s", f.error.message);
}

static void unload(void) {
    nnkiln_instance_free(f.instance), f.instance = NULL;
    nnkiln_model_free(f.model), f.model = NULL;
}

static nnkiln_status run(const nnkiln_tensor *inputs, float *result) {
    nnkiln_tensor output = {.data = result};
    nnkiln_status status = nnkiln_infer_shapes(f.instance, inputs, &output, &f.error);
    return status ? status : nnkiln_run(f.instance, inputs, &output, &f.error);
}

static void expect_message(const char *part) {
    if (!strstr(f.error.message, part)) fail_msg("'%s' lacks '%s'", f.error.message, part);
}

/* Also starts a new builder. */
static void expect_refusal(const char *part) {
    assert_int_not_equal(finish(NULL), NNKILN_OK);
    assert_null(f.module);
    expect_message(part);
    set_up(NULL);
}

static nnkiln_value *input(void) { return nnkiln_add_input(f.builder, &rows); }

static void types_follow_dynamic_dimensions(void **state) {
    (void)state;
    nnkiln_value *x = input(), *y = NNKILN_APPLY(f.builder, "nnkiln.Stack", NNKILN_INPUTS(x, x));
    nnkiln_port type = nnkiln_value_type(f.builder, y);
    assert_int_equal(type.element, NNKILN_F32);
    assert_int_equal(type.rank, 3);
    assert_memory_equal(type.shape, ((int64_t[]){2, -1, 3}), 3 * sizeof(int64_t));
    assert_string_equal(type.dimension_names[1], "n");
    assert_null(type.dimension_names[2]);
}

static void arguments_are_copied(void **state) {
    (void)state;
    char name[] = "y";
    float numbers[] = {1, 2, 3}, result[3];
    nnkiln_tensor tensor = {NNKILN_F32, 2, {1, 3}, numbers};
    nnkiln_value *y = NNKILN_APPLY(f.builder, "Mul",
                                   NNKILN_INPUTS(input(), nnkiln_add_constant(f.builder, &tensor)));
    nnkiln_add_output(f.builder, name, y);
    name[0] = 'z', numbers[2] = 10;
    load(false);
    assert_string_equal(nnkiln_output(f.module, 0)->name, "y");
    assert_int_equal(run(&tensor, result), NNKILN_OK);
    assert_true(result[2] == 30);
}

static void an_integer_serves_as_a_float_attribute(void **state) {
    (void)state;
    float numbers[] = {-1, 0, 1}, result[3];
    nnkiln_add_output(f.builder, "y",
                      NNKILN_APPLY(f.builder, "LeakyRelu", NNKILN_INPUTS(input()),
                                   NNKILN_WITH(NNKILN_INT("alpha", 2))));
    load(false);
    assert_int_equal(run(&(nnkiln_tensor){NNKILN_F32, 2, {1, 3}, numbers}, result), NNKILN_OK);
    assert_true(result[0] == -2);
}

static void bounds_are_checked(void **state) {
    (void)state;
    float numbers[12] = {0}, result[12];
    nnkiln_bound_dimension(f.builder, "n", 2, 3);
    nnkiln_add_output(f.builder, "y", NNKILN_APPLY(f.builder, "Neg", NNKILN_INPUTS(input())));
    load(false);
    for (int n = 1; n <= 4; n++)
        assert_int_equal(run(&(nnkiln_tensor){NNKILN_F32, 2, {n, 3}, numbers}, result),
                         n == 2 || n == 3 ? NNKILN_OK : NNKILN_BAD_INPUT);
}

static void the_first_error_sticks(void **state) {
    (void)state;
    nnkiln_builder *b = f.builder;
    nnkiln_value *x = input(), *parts[] = {x, x};
    assert_int_equal(nnkiln_builder_status(b, NULL), NNKILN_OK);
    assert_null(NNKILN_APPLY(b, "Nonsense", NNKILN_INPUTS(x), .name = "first"));
    assert_null(NNKILN_APPLY(b, "Split", NNKILN_INPUTS(x), NNKILN_OUTPUTS(parts)));
    assert_null(parts[1]);
    assert_null(nnkiln_add_scalar(b, NNKILN_F32, 1));
    assert_int_equal(nnkiln_value_type(b, x).element, 0);
    assert_int_equal(nnkiln_builder_status(b, &f.error), NNKILN_UNSUPPORTED);
    expect_message("node 'first'");
    expect_refusal("there is no operator Nonsense");
}

static void a_missing_builder_is_out_of_memory(void **state) {
    (void)state;
    assert_null(nnkiln_add_input(NULL, &rows));
    assert_int_equal(nnkiln_builder_finish(NULL, NULL, &f.module, NULL), NNKILN_OUT_OF_MEMORY);
}

static void bad_ports_are_refused(void **state) {
    (void)state;
    expect_refusal("no outputs");
    input(), input(), expect_refusal("input 'x': the name is taken");
    nnkiln_add_input(f.builder, NULL), expect_refusal("an input needs a name");
    nnkiln_add_input(f.builder, &(nnkiln_port){"x"}), expect_refusal("not an element type");
    nnkiln_add_input(f.builder, &(nnkiln_port){"x", NNKILN_F32, 9}), expect_refusal("rank 9");
    nnkiln_add_input(f.builder, &(nnkiln_port){"x", NNKILN_F32, 1, {0}, {"n"}});
    expect_refusal("must be -1");
    input(), nnkiln_bound_dimension(f.builder, "n", 1, 2), expect_refusal("before any input");
    nnkiln_bound_dimension(f.builder, "n", 3, 2), input(), expect_refusal("must be in order");
    nnkiln_bound_dimension(f.builder, "m", 1, 2), input(), expect_refusal("no input has it");
    nnkiln_add_output(f.builder, "y", NULL), expect_refusal("output 'y': the value is NULL");
    nnkiln_value *x = input();
    nnkiln_add_output(f.builder, "y", x), nnkiln_add_output(f.builder, "y", x);
    expect_refusal("output 'y': the name is taken");
    assert_int_equal(finish(&(nnkiln_options){.fix_batch = 1}), NNKILN_BAD_OPTION);
}

static void bad_values_are_refused(void **state) {
    (void)state;
    nnkiln_add_integers(f.builder, NULL, 2), expect_refusal("has no data");
    nnkiln_add_integers(f.builder, NULL, -1), expect_refusal("size is negative");
    nnkiln_add_constant(f.builder, &(nnkiln_tensor){NNKILN_F32, 2, {INT64_MAX, 9}, &f});
    expect_refusal("exceeds the limit");
    nnkiln_add_output(f.builder, "y",
                      NNKILN_APPLY(f.builder, "SequenceConstruct", NNKILN_INPUTS(input())));
    expect_refusal("not a tensor");
    nnkiln_builder *other = nnkiln_builder_create();
    NNKILN_APPLY(f.builder, "Neg", NNKILN_INPUTS(nnkiln_add_input(other, &rows)));
    nnkiln_builder_free(other);
    expect_refusal("another builder");
}

#define REFUSED(message, ...) (NNKILN_APPLY(f.builder, __VA_ARGS__), expect_refusal(message))
#define INTEGERS(...) NNKILN_INTEGERS(f.builder, __VA_ARGS__)

static void bad_operations_are_refused(void **state) {
    (void)state;
    REFUSED("an operator needs a name", NULL);
    REFUSED("input 1 is missing", "Add", NNKILN_INPUTS(input()));
    REFUSED("the list of inputs", "Neg", .input_count = 1);
    REFUSED("must be the same", "Add", NNKILN_INPUTS(input(), INTEGERS(1)));
    REFUSED("attribute 'axes' is not supported", "Softmax", NNKILN_INPUTS(input()),
            NNKILN_WITH(NNKILN_INT("axes", 1)));
    REFUSED("given twice", "Softmax", NNKILN_INPUTS(input()),
            NNKILN_WITH(NNKILN_INT("axis", 1), NNKILN_INT("axis", 0)));
    REFUSED("wrong type", "Softmax", NNKILN_INPUTS(input()), NNKILN_WITH(NNKILN_FLOAT("axis", 1)));
    REFUSED("no valid kind", "Softmax", NNKILN_INPUTS(input()), NNKILN_WITH({"axis"}));
    REFUSED("NULL string", "Gelu", NNKILN_INPUTS(input()),
            NNKILN_WITH(NNKILN_STRING("approximate", NULL)));
    nnkiln_value *outputs[2];
    REFUSED("output 1", "Neg", NNKILN_INPUTS(input()), NNKILN_OUTPUTS(outputs));
}

static void nnkiln_operators_check_their_operands(void **state) {
    (void)state;
    REFUSED("declared axis", "nnkiln.FixShape", NNKILN_INPUTS(input(), INTEGERS(2, 4)));
    REFUSED("the bucket", "nnkiln.BucketPad", NNKILN_INPUTS(input(), INTEGERS(2, 2)));
    REFUSED("mirrored", "nnkiln.SymmetricPad", NNKILN_INPUTS(input(), INTEGERS(0, 4, 0, 0)));
    REFUSED("at most 2", "nnkiln.GetItem", NNKILN_INPUTS(input(), INTEGERS(0, 0, 0)));
    REFUSED("must be a bool", "nnkiln.Select", NNKILN_INPUTS(input()));
    REFUSED("rank 4", "nnkiln.Reorder", NNKILN_INPUTS(input()));
    REFUSED("split evenly", "nnkiln.SpaceToBatch", NNKILN_INPUTS(input(), INTEGERS(2)));
    REFUSED("positive", "nnkiln.BatchToSpace", NNKILN_INPUTS(input(), INTEGERS(0)));
    REFUSED("length of a range", "nnkiln.QuantParamOf", NNKILN_INPUTS(input()));
    REFUSED("inner size", "nnkiln.MatMulShape", NNKILN_INPUTS(INTEGERS(2, 3), INTEGERS(4, 5)));
}

static void checks_fail_the_run(void **state) {
    (void)state;
    nnkiln_builder *b = f.builder;
    nnkiln_value *y = NNKILN_APPLY(b, "nnkiln.FixShape", NNKILN_INPUTS(input(), INTEGERS(2, 3)));
    y = NNKILN_APPLY(b, "nnkiln.Require",
                     NNKILN_INPUTS(nnkiln_add_input(b, &(nnkiln_port){"p", NNKILN_BOOL}), y),
                     NNKILN_WITH(NNKILN_STRING("message", "p must hold")));
    y = NNKILN_APPLY(b, "nnkiln.Condition",
                     NNKILN_INPUTS(nnkiln_add_input(b, &(nnkiln_port){"q", NNKILN_BOOL}), y));
    nnkiln_add_output(b, "y", y);
    for (int generated = 0; generated < 2; generated++, unload()) {
        float numbers[6] = {0}, result[6];
        bool p = false, q = true;
        nnkiln_tensor inputs[] = {
            {NNKILN_F32, 2, {2, 3}, numbers}, {NNKILN_BOOL, .data = &p}, {NNKILN_BOOL, .data = &q}};
        load(generated);
        assert_int_not_equal(run(inputs, result), NNKILN_OK);
        expect_message("p must hold");
        p = true, q = false;
        assert_int_not_equal(run(inputs, result), NNKILN_OK);
        q = true;
        assert_int_equal(run(inputs, result), NNKILN_OK);
        inputs[0].shape[0] = 1;
        assert_int_not_equal(run(inputs, result), NNKILN_OK);
        expect_message("declared axis");
    }
}

enum { DRAWS = 4096 };

/* Each limit is about five standard errors. */
static void expect_moments(const float *draws, double mean, double deviation) {
    double sum = 0, squares = 0;
    for (int i = 0; i < DRAWS; i++) sum += draws[i] - mean, squares += pow(draws[i] - mean, 2);
    assert_true(fabs(sum / DRAWS) < 0.08 * deviation);
    assert_true(fabs(sqrt(squares / DRAWS) - deviation) < 0.06 * deviation);
}

static void add_random_numbers(nnkiln_builder *b) {
    nnkiln_value *like = nnkiln_add_input(b, &(nnkiln_port){"x", NNKILN_F32, 1, {-1}});
    nnkiln_value *draws[] = {
        NNKILN_APPLY(b, "RandomNormal",
                     NNKILN_WITH(NNKILN_INTS("shape", DRAWS), NNKILN_FLOAT("mean", 5),
                                 NNKILN_FLOAT("scale", 2), NNKILN_FLOAT("seed", 1))),
        NNKILN_APPLY(b, "RandomNormalLike", NNKILN_INPUTS(like),
                     NNKILN_WITH(NNKILN_FLOAT("seed", 2))),
        NNKILN_APPLY(b, "RandomUniform",
                     NNKILN_WITH(NNKILN_INTS("shape", DRAWS), NNKILN_FLOAT("low", -2),
                                 NNKILN_FLOAT("high", 4), NNKILN_FLOAT("seed", 3))),
        NNKILN_APPLY(b, "RandomUniformLike", NNKILN_INPUTS(like),
                     NNKILN_WITH(NNKILN_FLOAT("seed", 4)))};
    nnkiln_add_output(b, "y", NNKILN_APPLY(b, "nnkiln.Stack", .inputs = draws, .input_count = 4));
}

static void random_numbers_follow_their_seed_and_distribution(void **state) {
    (void)state;
    static float like[DRAWS], draws[2][4][DRAWS];
    add_random_numbers(f.builder);
    for (int generated = 0; generated < 2; generated++, unload()) {
        load(generated);
        assert_int_equal(run(&(nnkiln_tensor){NNKILN_F32, 1, {DRAWS}, like}, draws[generated][0]),
                         NNKILN_OK);
    }
    expect_moments(draws[0][0], 5, 2), expect_moments(draws[0][1], 0, 1);
    expect_moments(draws[0][2], 1, 6 / sqrt(12)), expect_moments(draws[0][3], 0.5, 1 / sqrt(12));
    for (int i = 0; i < DRAWS; i++) {
        assert_true(draws[0][2][i] >= -2 && draws[0][2][i] <= 4);
        for (int j = 0; j < 4; j++) assert_true(fabsf(draws[0][j][i] - draws[1][j][i]) < 1e-5f);
    }
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(types_follow_dynamic_dimensions),
        TEST(arguments_are_copied),
        TEST(an_integer_serves_as_a_float_attribute),
        TEST(bounds_are_checked),
        TEST(the_first_error_sticks),
        TEST(a_missing_builder_is_out_of_memory),
        TEST(bad_ports_are_refused),
        TEST(bad_values_are_refused),
        TEST(bad_operations_are_refused),
        TEST(nnkiln_operators_check_their_operands),
        TEST(checks_fail_the_run),
        TEST(random_numbers_follow_their_seed_and_distribution),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
