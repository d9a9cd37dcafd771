/* Raw tensors on standard input, for the programs that the Python tests drive. */
#ifndef TESTS_TENSORS_H
#define TESTS_TENSORS_H

#include "base/context.h"

/* Prints the message and exits unless the condition holds. */
void expect(bool condition, const char *message);
/* For a module with static shapes. Inputs are read from standard input. */
nnkiln_tensor *read_inputs(NkContext *context, const nnkiln_module *module);
nnkiln_tensor *new_outputs(NkContext *context, const nnkiln_module *module);
/* Runs a program's body in a context, and returns its exit status. */
int run_main(void (*body)(NkContext *, void *), char **arguments);

#endif
