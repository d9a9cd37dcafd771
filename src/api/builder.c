/* A builder's life, its sticky error, and the checks on what callers pass. */
#include "api/building.h"
#include "api/source.h"
#include "lower/lower.h"
#include "passes/passes.h"

typedef struct Call {
    NkBuildStep step;
    const void *argument;
    void *result;
} Call;

static void run_step(NkContext *context, void *data) {
    Call *call = data;
    call->result = call->step((nnkiln_builder *)context, call->argument);
    context->where = NULL;
}

void *nk_build(nnkiln_builder *b, NkBuildStep step, const void *argument) {
    Call call = {step, argument, NULL};
    if (b && !b->error.status) nk_try(&b->module.context, run_step, &call, &b->error);
    return call.result;
}

static void start(NkContext *context, void *data) {
    nnkiln_builder *b = (nnkiln_builder *)context;
    (void)data;
    b->graph = nk_new_graph(context);
    b->scope = nk_new_scope(b->graph, NULL);
}

nnkiln_builder *nnkiln_builder_create(void) {
    nnkiln_status status;
    return nk_create(sizeof(nnkiln_builder), start, NULL, &status, NULL);
}

void nnkiln_builder_free(nnkiln_builder *builder) { nk_destroy(builder); }

nnkiln_status nnkiln_builder_status(const nnkiln_builder *builder, nnkiln_error *error) {
    if (!builder) return nk_report(error, NNKILN_OUT_OF_MEMORY, "out of memory");
    if (error && builder->error.status) *error = builder->error;
    return builder->error.status;
}

static void *compile(nnkiln_builder *b, const void *argument) {
    const nnkiln_options *options = argument;
    if (options->shape_count || options->dimension_count || options->pin_count ||
        options->fix_batch || options->state_count || options->output_count || options->specialize)
        nk_fail(&b->module.context, NNKILN_BAD_OPTION,
                "a builder takes no shapes, dimensions, pins, states or outputs as options");
    for (int i = 0; i < b->bounds.count; i++) {
        const char *name = b->bounds.items[i].name;
        if (!nk_find(&b->dimensions, name, strlen(name)))
            NK_MISUSE(b, "dimension '%s' has bounds, but no input has it", name);
    }
    if (!b->graph->outputs.count) NK_MISUSE(b, "the graph has no outputs");
    nk_take_goals(&b->module, options);
    nk_aim_graph(b->graph, &b->module);
    nk_run_passes(b->graph, options);
    b->module.program = nk_lower(b->graph), b->module.graph = b->graph;
    return &b->module;
}

nnkiln_status nnkiln_builder_finish(nnkiln_builder *builder, const nnkiln_options *options,
                                    nnkiln_module **module, nnkiln_error *error) {
    static const nnkiln_options defaults;
    *module = nk_build(builder, compile, options ? options : &defaults);
    nnkiln_status status = nnkiln_builder_status(builder, error);
    if (status) nnkiln_builder_free(builder);
    return status;
}

nnkiln_value *nk_value_of(nnkiln_builder *b, NkNode *node) {
    return nk_duplicate(&b->module.context, &(nnkiln_value){b, node}, sizeof(nnkiln_value));
}

NkNode *nk_node_of(nnkiln_builder *b, const nnkiln_value *value) {
    if (!value) NK_MISUSE(b, "the value is NULL");
    if (value->owner != b) NK_MISUSE(b, "a value belongs to another builder");
    return value->node;
}

const char *nk_copy_name(nnkiln_builder *b, const char *name, const char *of_what) {
    if (!name || !*name) NK_MISUSE(b, "%s needs a name", of_what);
    return nk_format(&b->module.context, "%s", name);
}

void nk_check_list(nnkiln_builder *b, const void *items, int count, const char *what) {
    if (count < 0 || (count && !items))
        NK_MISUSE(b, "the list of %s is NULL, or its count is negative", what);
}

void nk_check_type(nnkiln_builder *b, nnkiln_element element, int rank) {
    if (!nnkiln_element_bytes(element)) NK_MISUSE(b, "%d is not an element type", (int)element);
    if (rank < 0 || rank > NNKILN_MAX_RANK)
        NK_MISUSE(b, "rank %d is not within 0..%d", rank, NNKILN_MAX_RANK);
}

void nk_check_tensor(nnkiln_builder *b, const nnkiln_tensor *tensor) {
    if (!tensor) NK_MISUSE(b, "a tensor is NULL");
    nk_check_type(b, tensor->element, tensor->rank);
    for (int i = 0; i < tensor->rank; i++)
        if (tensor->shape[i] < 0) NK_MISUSE(b, "a constant's size is negative");
    size_t bytes = nnkiln_tensor_bytes(tensor);
    if (bytes >= (uint64_t)NK_MAX_BYTES) NK_MISUSE(b, "a constant exceeds the limit of 1 TiB");
    if (bytes && !tensor->data) NK_MISUSE(b, "a constant has no data");
}
