/* The model: its signatures, inputs and outputs. */
#include "import/tflite/model.h"
#include "import/tflite/tflite.h"

enum { MODEL_VERSION, MODEL_CODES, MODEL_SUBGRAPHS, MODEL_BUFFERS = 4, MODEL_SIGNATURES = 7 };
enum { SIGNATURE_INPUTS, SIGNATURE_OUTPUTS, SIGNATURE_KEY, SIGNATURE_SUBGRAPH = 4 };
enum { SCHEMA_VERSION = 3, MAX_PORTS = 4096 };

bool nk_is_tflite(NkBytes bytes) { return bytes.size >= 8 && !memcmp(bytes.data + 4, "TFL3", 4); }

/* The table is absent if the model has no signatures. */
static NkFlatTable choose_signature(NkInputs *inputs, NkFlatTable root, const char *wanted) {
    NkFlatVector all = nk_flat_vector(root, MODEL_SIGNATURES, 4);
    NkFlatTable chosen = {root.context, root.file, 0};
    NkText keys = nk_text(root.context);
    for (int i = 0; i < all.count && i < MAX_PORTS; i++) {
        NkFlatTable signature = nk_flat_item(all, i, "signature");
        const char *key = nk_flat_string(signature, SIGNATURE_KEY);
        if (wanted ? !strcmp(key, wanted) : !i || !strcmp(key, "serving_default"))
            chosen = signature;
        nk_print(&keys, "%s'%s'", i ? ", " : "", nk_printable(root.context, key));
    }
    if (wanted && !chosen.at)
        nk_fail(root.context, NNKILN_BAD_OPTION, "there is no signature '%s'; the model has %s",
                wanted, all.count ? keys.data : "none");
    if (!wanted && all.count > 1)
        nk_print(inputs->notes, "using signature '%s', of %s\n",
                 nk_printable(root.context, nk_flat_string(chosen, SIGNATURE_KEY)), keys.data);
    return chosen;
}

static nnkiln_port_quantization quantization_of(const NkLiteTensor *t) {
    bool has_one = nk_lite_is_quantized(t) && t->scales.count == 1 && t->scale > 0;
    return has_one ? (nnkiln_port_quantization){t->scale, t->zero_point}
                   : (nnkiln_port_quantization){0};
}

typedef struct Port {
    NkLiteTensor *tensor;
    nnkiln_port info;
} Port;

typedef NK_LIST(Port) Ports;

/* A tensor that is two ports has two names, so `skipped` of its names are passed over. */
static const char *alias_of(NkFlatVector aliases, int64_t tensor, int skipped) {
    for (int i = 0; i < aliases.count && i < MAX_PORTS; i++) {
        NkFlatTable alias = nk_flat_item(aliases, i, "port");
        if (nk_flat_integer(alias, 1, 4, 0) == tensor && !skipped--)
            return nk_flat_string(alias, 0);
    }
    return "";
}

/* Ports come in the subgraph's order, under the signature's names. */
static Ports read_ports(NkLiteScope *scope, NkFlatVector indices, NkFlatVector aliases) {
    NkGraph *g = scope->model->g;
    Ports ports = {0};
    if (indices.count > MAX_PORTS) NK_UNSUPPORTED(g, "it has more than %d ports", MAX_PORTS);
    for (int i = 0; i < indices.count; i++) {
        int64_t index = nk_flat_integer_at(indices, i);
        Port port = {.tensor = nk_lite_tensor(scope, index)};
        if (port.tensor->kind != NK_LITE_NUMBERS)
            NK_UNSUPPORTED(g, "port '%s' is complex or a resource", port.tensor->name);
        int repeats = 0;
        for (int j = 0; j < i; j++) repeats += ports.items[j].tensor == port.tensor;
        const char *alias = alias_of(aliases, index, repeats);
        port.info = nk_lite_declaration(port.tensor, true);
        port.info.quantization = quantization_of(port.tensor);
        if (*alias) port.info.name = alias;
        for (int j = 0; j < i; j++)
            if (!strcmp(ports.items[j].info.name, port.info.name))
                port.info.name = nk_format(g->context, "%s#%d", port.info.name, i);
        NK_PUSH(g->context, ports, port);
    }
    return ports;
}

static void describe(NkInputs *inputs, Ports ports, NkPorts *declared, const char *kind) {
    NkContext *context = inputs->graph->context;
    for (int i = 0; i < ports.count; i++) {
        nnkiln_port_quantization q = ports.items[i].info.quantization;
        nk_describe_port(context, declared, ports.items[i].info);
        if (q.scale > 0)
            nk_print(inputs->notes, "%s '%s' has scale %.9g and zero point %d\n", kind,
                     nk_printable(context, ports.items[i].info.name), q.scale, q.zero_point);
    }
}

static void import_inputs(NkInputs *inputs, Ports ports) {
    NkDeclaredInput *declared = NK_NEW(inputs->graph->context, NkDeclaredInput, ports.count);
    for (int i = 0; i < ports.count; i++) declared[i].port = ports.items[i].info;
    nk_declare_inputs(inputs, declared, ports.count);
    for (int i = 0; i < ports.count; i++) ports.items[i].tensor->value = declared[i].node;
}

/* An output by its port's name, or any tensor that the subgraph computes by its own. */
static NkLiteTensor *tensor_named(NkLiteScope *scope, Ports outputs, const char *name) {
    for (int i = 0; i < outputs.count; i++)
        if (!strcmp(outputs.items[i].info.name, name)) return outputs.items[i].tensor;
    for (int64_t i = 0; i < scope->tables.count; i++) {
        NkLiteTensor *t = nk_find(&scope->tensors, &i, sizeof i);
        if (t && t->value && t->kind == NK_LITE_NUMBERS && !strcmp(t->name, name)) return t;
    }
    nk_fail(scope->model->g->context, NNKILN_BAD_OPTION, "there is no tensor '%s'", name);
}

static void import_outputs(NkLiteScope *scope, const nnkiln_options *options, Ports ports) {
    NkGraph *g = scope->model->g;
    int count = options->output_count ? options->output_count : ports.count;
    if (!count) NK_INVALID(g, "the graph has no outputs");
    for (int i = 0; i < count; i++) {
        const char *name = options->output_count ? options->outputs[i] : ports.items[i].info.name;
        NkLiteTensor *t = tensor_named(scope, ports, name);
        NkNode *value = nk_lite_value(scope, t);
        NK_PUSH(g->context, g->outputs,
                (NkOutputPort){nk_format(g->context, "%s", name), .node = value,
                               .quantization = quantization_of(t)});
    }
}

void nk_import_tflite(NkInputs *inputs, NkBytes file, const char *signature_key) {
    NkGraph *g = inputs->graph;
    NkFlatTable root = nk_flat_root(g->context, file);
    int64_t version = nk_flat_integer(root, MODEL_VERSION, 4, 0);
    if (version != SCHEMA_VERSION)
        NK_UNSUPPORTED(g, "TFLite schema version %lld is not supported, only %d",
                       (long long)version, SCHEMA_VERSION);
    NkLiteModel model = {g, .codes = nk_flat_vector(root, MODEL_CODES, 4),
                         .subgraphs = nk_flat_vector(root, MODEL_SUBGRAPHS, 4),
                         .buffers = nk_flat_vector(root, MODEL_BUFFERS, 4)};
    nk_lite_register_operators(&model);
    nk_lite_check_operators(&model);
    NkFlatTable signature = choose_signature(inputs, root, signature_key);
    NkLiteScope *scope =
        nk_lite_open_subgraph(&model, nk_flat_integer(signature, SIGNATURE_SUBGRAPH, 4, 0));
    Ports in = read_ports(scope, scope->inputs, nk_flat_vector(signature, SIGNATURE_INPUTS, 4)),
          out = read_ports(scope, scope->outputs, nk_flat_vector(signature, SIGNATURE_OUTPUTS, 4));
    describe(inputs, in, &inputs->declared_inputs, "input");
    describe(inputs, out, &inputs->declared_outputs, "output");
    import_inputs(inputs, in);
    nk_lite_import_nodes(scope);
    import_outputs(scope, inputs->options, out);
    nk_connect_states(inputs);
    nk_lite_declare_states(&model);
}
