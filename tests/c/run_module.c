/* run_module FILE.nnk TARGET INSTRUCTION_SET: raw inputs in, raw outputs out, on the runtime alone.
 */
#include "base/file.h"
#include "tensors.h"

#include <stdio.h>
#include <string.h>

static void run(NkContext *context, void *data) {
    char **arguments = data;
    NkBytes file = nk_map_file(context, arguments[1]);
    nnkiln_error error;
    nnkiln_module *module;
    nnkiln_model *model;
    nnkiln_instance *instance;
    expect(!nnkiln_module_load(file.data, file.size, &module, &error), error.message);
    expect(!nnkiln_model_create(module, arguments[2], &model, &error), error.message);
    expect(!strcmp(nnkiln_model_instruction_set(model), arguments[3]),
           "another instruction set was chosen");
    expect(!nnkiln_instance_create(model, 2, &instance, &error), error.message);
    nnkiln_tensor *inputs = read_inputs(context, module), *outputs = new_outputs(context, module);
    expect(!nnkiln_run(instance, inputs, outputs, &error), error.message);
    for (int i = 0; i < nnkiln_output_count(module); i++)
        fwrite(outputs[i].data, 1, nnkiln_tensor_bytes(&outputs[i]), stdout);
    nnkiln_instance_free(instance);
    nnkiln_model_free(model);
    nnkiln_module_free(module);
}

int main(int count, char **arguments) { return count == 4 ? run_main(run, arguments) : 2; }
