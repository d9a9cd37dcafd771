#include "builder_cases.h"

#include "base/text.h"
#include "kernels/number.h"

#include <stdlib.h>

#include <cmocka.h>

typedef struct Expectation {
    const Case *source;
    nnkiln_tensor tensor;
} Expectation;

typedef struct Network {
    NkContext context;
    nnkiln_builder *builder;
    bool dynamic;
    nnkiln_value *previous[MAX_CASE_OUTPUTS];
    NK_LIST(nnkiln_tensor) inputs;
    NK_LIST(Expectation) expected;
} Network;

static const Case *table;
static int table_size;

static nnkiln_element parse_element(const char *text) {
#define ROW(name, ...)                                                                             \
    if (!strncasecmp(text, #name "[", sizeof #name)) return NNKILN_##name;
    NK_ELEMENTS(ROW)
#undef ROW
    fail_msg("no type in '%s'", text);
    return NNKILN_F32;
}

static void parse_values(const nnkiln_tensor *tensor, const char *values) {
    NkElement element = (NkElement)tensor->element;
    const char *next = values;
    for (size_t i = 0, size = nnkiln_element_bytes(tensor->element);
         i < nnkiln_tensor_bytes(tensor) / size; i++) {
        char *end;
        size_t step = strstr(values, "..") ? i : 0;
        if (step || !*next) next = values;
        NkNumber number = nk_is_real(element)
                              ? (NkNumber){.real = strtod(next, &end) + (double)step}
                              : (NkNumber){.integer = strtoull(next, &end, 10) + step};
        nk_write(element, (char *)tensor->data + i * size, 0, &number, 1);
        next = end;
    }
}

static nnkiln_tensor parse_tensor(NkContext *context, const char *text) {
    nnkiln_tensor tensor = {.element = parse_element(text)};
    char *at = strchr(text, '[') + 1;
    while (*at != ']') tensor.shape[tensor.rank++] = strtoll(at + (*at == ','), &at, 10);
    tensor.data = nk_allocate(context, nnkiln_tensor_bytes(&tensor), 1);
    parse_values(&tensor, at + 1);
    return tensor;
}

static nnkiln_value *add_operand(Network *n, const char *text) {
    if (*text == '-') return NULL;
    if (*text == '^') return n->previous[text[1] - '0'];
    nnkiln_tensor tensor = parse_tensor(&n->context, text + (*text == '='));
    if (*text == '=') return nnkiln_add_constant(n->builder, &tensor);
    nnkiln_port port = {nk_format(&n->context, "x%d", n->inputs.count), .element = tensor.element,
                        .rank = tensor.rank};
    for (int i = 0; i < tensor.rank; i++) {
        port.shape[i] = n->dynamic && tensor.shape[i] > 1 ? -1 : tensor.shape[i];
        if (port.shape[i] < 0)
            port.dimension_names[i] = nk_format(&n->context, "d%d", (int)tensor.shape[i]);
    }
    NK_PUSH(&n->context, n->inputs, tensor);
    return nnkiln_add_input(n->builder, &port);
}

static void add_case(Network *n, const Case *c) {
    nnkiln_value *inputs[MAX_CASE_INPUTS];
    nnkiln_operation op = {c->type, inputs, .attributes = c->attributes, .outputs = n->previous,
                           .name = nk_format(&n->context, "row %d", (int)(c - table))};
    for (; op.input_count < MAX_CASE_INPUTS && c->inputs[op.input_count]; op.input_count++)
        inputs[op.input_count] = add_operand(n, c->inputs[op.input_count]);
    while (op.attribute_count < MAX_CASE_ATTRIBUTES && c->attributes[op.attribute_count].name)
        op.attribute_count++;
    while (op.output_count < MAX_CASE_OUTPUTS && c->outputs[op.output_count]) op.output_count++;
    nnkiln_apply(n->builder, &op);
    for (int i = 0; i < op.output_count; i++) {
        if (*c->outputs[i] == '-') continue;
        nnkiln_add_output(n->builder, nk_format(&n->context, "y%d", n->expected.count),
                          n->previous[i]);
        NK_PUSH(&n->context, n->expected,
                (Expectation){c, parse_tensor(&n->context, c->outputs[i])});
    }
}

/* Only float32 has a tolerance. */
static bool element_matches(const nnkiln_tensor *actual, const nnkiln_tensor *expected, size_t i) {
    NkNumber a = nk_number_at((NkElement)actual->element, actual->data, (ptrdiff_t)i),
             e = nk_number_at((NkElement)actual->element, expected->data, (ptrdiff_t)i);
    if (!nk_is_real((NkElement)actual->element)) return a.integer == e.integer;
    return a.real == e.real || (actual->element == NNKILN_F32 && isfinite(e.real) &&
                                fabs(a.real - e.real) <= 1e-6 + 1e-5 * fabs(e.real));
}

static const char *difference(NkContext *context, const nnkiln_tensor *actual,
                              const nnkiln_tensor *expected) {
    const char *shape = nk_sizes_text(context, actual->shape, actual->rank);
    if (actual->element != expected->element ||
        strcmp(shape, nk_sizes_text(context, expected->shape, expected->rank)) != 0)
        return nk_format(context, "it is %s%s", nnkiln_element_name(actual->element), shape);
    NkElement element = (NkElement)actual->element;
    for (size_t i = 0; i < nnkiln_tensor_bytes(actual) / nnkiln_element_bytes(actual->element); i++)
        if (!element_matches(actual, expected, i))
            return nk_format(
                context, "element %zu is %.9g", i,
                nk_convert(nk_number_at(element, actual->data, (ptrdiff_t)i), element, NK_F64)
                    .real);
    return NULL;
}

static int count_wrong_outputs(Network *n, nnkiln_instance *instance, nnkiln_error *error) {
    nnkiln_tensor *outputs = NK_NEW(&n->context, nnkiln_tensor, n->expected.count);
    if (nnkiln_infer_shapes(instance, n->inputs.items, outputs, error)) return 0;
    for (int i = 0; i < n->expected.count; i++)
        outputs[i].data = nk_allocate(&n->context, nnkiln_tensor_bytes(&outputs[i]), 1);
    if (nnkiln_run(instance, n->inputs.items, outputs, error)) return 0;
    int wrong = 0;
    for (int i = 0; i < n->expected.count; i++) {
        const Expectation *e = &n->expected.items[i];
        const char *how = difference(&n->context, &outputs[i], &e->tensor);
        if (how) print_error("row %d (%s): %s\n", (int)(e->source - table), e->source->type, how);
        wrong += how != NULL;
    }
    return wrong;
}

static int count_failures(const Case *cases, int count, bool dynamic, bool generated) {
    Network n = {.builder = nnkiln_builder_create(), .dynamic = dynamic};
    nnkiln_module *module = NULL;
    nnkiln_model *model = NULL;
    nnkiln_instance *instance = NULL;
    nnkiln_error error = {0};
    for (int i = 0; i < count; i++) add_case(&n, &cases[i]);
    bool ready =
        !nnkiln_builder_finish(n.builder, &(nnkiln_options){.verify = 1}, &module, &error) &&
        !(generated ? nnkiln_model_build(module, NULL, 1, &model, &error)
                    : nnkiln_model_create(module, NULL, &model, &error)) &&
        !nnkiln_instance_create(model, 1, &instance, &error);
    int wrong = ready ? count_wrong_outputs(&n, instance, &error) : 0;
    if (error.status) print_error("from row %d: %s\n", (int)(cases - table), error.message);
    nnkiln_instance_free(instance);
    nnkiln_model_free(model);
    nnkiln_module_free(module);
    nk_release(&n.context);
    return wrong + (error.status != NNKILN_OK);
}

static bool continues(const Case *c) {
    for (int i = 0; i < MAX_CASE_INPUTS && c->inputs[i]; i++)
        if (*c->inputs[i] == '^') return true;
    return false;
}

/* A module for each chain of rows, so that one failure hides no other. */
static void on_the_vm(void **dynamic) {
    int failures = 0;
    for (int first = 0, end = 1; first < table_size; first = end++) {
        while (end < table_size && continues(&table[end])) end++;
        failures += count_failures(table + first, end - first, *(bool *)*dynamic, false);
    }
    assert_int_equal(failures, 0);
}

/* One module, so that the C compiler runs once. */
static void as_generated_c(void **dynamic) {
    assert_int_equal(count_failures(table, table_size, *(bool *)*dynamic, true), 0);
}

int run_cases(const char *name, const Case *cases, int count) {
    const struct CMUnitTest tests[] = {
        {"fixed shapes on the VM", on_the_vm, .initial_state = &(bool){false}},
        {"dynamic shapes on the VM", on_the_vm, .initial_state = &(bool){true}},
        {"fixed shapes as generated C", as_generated_c, .initial_state = &(bool){false}},
        {"dynamic shapes as generated C", as_generated_c, .initial_state = &(bool){true}},
    };
    table = cases, table_size = count;
    return cmocka_run_group_tests_name(name, tests, NULL, NULL);
}
