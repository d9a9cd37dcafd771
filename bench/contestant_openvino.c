#include "contest.h"

#include <openvino/c/openvino.h>
#include <stdio.h>

static ov_infer_request_t *request;

static void check(ov_status_e status) {
    if (status != OK) give_up(ov_get_last_err_msg());
}

static void run(void) { check(ov_infer_request_infer(request)); }

static ov_tensor_t *wrap(const nnkiln_tensor *tensor) {
    ov_element_type_e type = tensor->element == NNKILN_I64   ? I64
                             : tensor->element == NNKILN_I32 ? I32
                             : tensor->element == NNKILN_I8  ? I8
                             : tensor->element == NNKILN_U8  ? U8
                                                             : F32;
    ov_tensor_t *result;
    check(ov_tensor_create_from_host_ptr(type, (ov_shape_t){tensor->rank, (int64_t *)tensor->shape},
                                         tensor->data, &result));
    return result;
}

Run start_openvino(Task *task) {
    ov_core_t *core;
    ov_compiled_model_t *model;
    char threads[16];
    snprintf(threads, sizeof threads, "%d", task->threads);
    check(ov_core_create(&core));
    // Left alone, it would drop to bf16 on some CPUs.
    check(ov_core_compile_model_from_file(
        core, task->model, "CPU", 8, &model, "INFERENCE_PRECISION_HINT", task->precision,
        "PERFORMANCE_HINT", "LATENCY", "NUM_STREAMS", "1", "INFERENCE_NUM_THREADS", threads));
    check(ov_compiled_model_create_infer_request(model, &request));
    for (int i = 0; i < task->inputs.count; i++)
        check(ov_infer_request_set_input_tensor_by_index(request, (size_t)i,
                                                         wrap(&task->inputs.tensors[i])));
    for (int i = 0; i < task->outputs.count; i++)
        check(ov_infer_request_set_output_tensor_by_index(request, (size_t)i,
                                                          wrap(&task->outputs.tensors[i])));
    return run;
}
