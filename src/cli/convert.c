/* Converts a user's tensor to the type that the model takes. */
#include "cli/cli.h"
#include "kernels/number.h"

int64_t element_count(const nnkiln_tensor *tensor) {
    return (int64_t)(nnkiln_tensor_bytes(tensor) / nnkiln_element_bytes(tensor->element));
}

double element_at(const nnkiln_tensor *tensor, int64_t index) {
    NkElement element = (NkElement)tensor->element;
    return nk_convert(nk_number_at(element, tensor->data, index), element, NK_F64).real;
}

nnkiln_tensor convert_tensor(NkContext *context, nnkiln_tensor tensor, nnkiln_element element) {
    if (tensor.element == element) return tensor;
    NkElement from = (NkElement)tensor.element, to = (NkElement)element;
    nnkiln_tensor result = tensor;
    result.element = element;
    result.data = nk_allocate(context, nnkiln_tensor_bytes(&result), 1);
    for (int64_t i = 0, count = element_count(&tensor); i < count; i++) {
        NkNumber number = nk_convert(nk_number_at(from, tensor.data, i), from, to);
        nk_write(to, (char *)result.data + i * nk_element_bytes(to), 0, &number, 1);
        if (!nk_is_real(to) && element_at(&result, i) != element_at(&tensor, i))
            nk_fail(context, NNKILN_BAD_INPUT, "the model needs %s, which cannot hold the value %g",
                    nk_element_name(to), element_at(&tensor, i));
    }
    return result;
}
