#include "tensors.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

void expect(bool condition, const char *message) {
    if (condition) return;
    fprintf(stderr, "%s\n", message);
    _Exit(1);
}

static nnkiln_tensor tensor_for(NkContext *context, const nnkiln_port *port) {
    nnkiln_tensor tensor = {.element = port->element, .rank = port->rank};
    memcpy(tensor.shape, port->shape, sizeof tensor.shape);
    tensor.data = nk_allocate(context, nnkiln_tensor_bytes(&tensor), 1);
    return tensor;
}

nnkiln_tensor *read_inputs(NkContext *context, const nnkiln_module *module) {
    nnkiln_tensor *inputs = NK_NEW(context, nnkiln_tensor, nnkiln_input_count(module));
    for (int i = 0; i < nnkiln_input_count(module); i++) {
        inputs[i] = tensor_for(context, nnkiln_input(module, i));
        size_t bytes = nnkiln_tensor_bytes(&inputs[i]);
        expect(fread(inputs[i].data, 1, bytes, stdin) == bytes, "too little input");
    }
    return inputs;
}

nnkiln_tensor *new_outputs(NkContext *context, const nnkiln_module *module) {
    nnkiln_tensor *outputs = NK_NEW(context, nnkiln_tensor, nnkiln_output_count(module));
    for (int i = 0; i < nnkiln_output_count(module); i++)
        outputs[i] = tensor_for(context, nnkiln_output(module, i));
    return outputs;
}

int run_main(void (*body)(NkContext *, void *), char **arguments) {
#ifdef _WIN32
    _setmode(0, _O_BINARY), _setmode(1, _O_BINARY);
#endif
    nnkiln_error error = {0};
    expect(!nk_try_once(body, arguments, &error), error.message);
    return 0;
}
