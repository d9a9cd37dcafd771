/* The OpenCL engine with a caller's own context, queue and buffers, and nnkiln's declarations of
 * OpenCL against Khronos's. */
#define CL_TARGET_OPENCL_VERSION 120
#include "backends/opencl/host/api.h"
#include "nnkiln/compiler.h"
#include "nnkiln/opencl.h"

#include <CL/cl.h>
#include <setjmp.h>

#include <cmocka.h>

#define SAME_CONSTANT(name, value) _Static_assert(CL_##name == (value), #name);
NK_CL_CONSTANTS(SAME_CONSTANT)
#define SAME_FUNCTION(result, name, ...)                                                           \
    _Static_assert(_Generic(cl##name, result(*)(__VA_ARGS__) : 1, default : 0), #name);
NK_CL_FUNCTIONS(SAME_FUNCTION)

enum { BATCH = 3, PIXELS = 64, CLASSES = 10 };

typedef struct Fixture {
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
    nnkiln_module *module;
    float pixels[BATCH * PIXELS], expected[BATCH * CLASSES];
    nnkiln_tensor input, output;
} Fixture;

static nnkiln_error error;

static void succeed(nnkiln_status status) {
    if (status) fail_msg("%s", error.message);
}

static void run_on_the_cpu(Fixture *f) {
    nnkiln_model *model;
    nnkiln_instance *instance;
    succeed(nnkiln_model_create(f->module, NULL, &model, &error));
    succeed(nnkiln_instance_create(model, 1, &instance, &error));
    succeed(nnkiln_infer_shapes(instance, &f->input, &f->output, &error));
    f->output.data = f->expected;
    succeed(nnkiln_run(instance, &f->input, &f->output, &error));
    nnkiln_instance_free(instance), nnkiln_model_free(model);
}

static int set_up(void **state) {
    static Fixture f = {.input = {NNKILN_F32, 4, {BATCH, 1, 8, 8}, f.pixels}};
    cl_platform_id platform;
    assert_int_equal(clGetPlatformIDs(1, &platform, NULL), CL_SUCCESS);
    assert_int_equal(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &f.device, NULL), CL_SUCCESS);
    f.context = clCreateContext(NULL, 1, &f.device, NULL, NULL, NULL);
    f.queue = clCreateCommandQueue(f.context, f.device, 0, NULL);
    for (int i = 0; i < BATCH * PIXELS; i++) f.pixels[i] = (float)(i * 37 % 17);
    succeed(nnkiln_compile_file(DIGITS, &(nnkiln_options){.target = "opencl"}, &f.module, &error));
    run_on_the_cpu(&f);
    return *state = &f, 0;
}

static int tear_down(void **state) {
    Fixture *f = *state;
    nnkiln_module_free(f->module);
    return clReleaseCommandQueue(f->queue) | clReleaseContext(f->context);
}

static nnkiln_tensor on_device(const Fixture *f, nnkiln_tensor tensor, size_t missing) {
    tensor.data = clCreateBuffer(f->context, CL_MEM_READ_WRITE,
                                 nnkiln_tensor_bytes(&tensor) - missing, NULL, NULL);
    return tensor;
}

static void assert_results(const Fixture *f, cl_mem buffer) {
    float results[BATCH * CLASSES];
    assert_int_equal(
        clEnqueueReadBuffer(f->queue, buffer, true, 0, sizeof results, results, 0, NULL, NULL),
        CL_SUCCESS);
    for (int i = 0; i < BATCH * CLASSES; i++) assert_float_equal(results[i], f->expected[i], 1e-4);
}

/* The input waits on an event, so the call could not return if it waited for the device. */
static void a_run_joins_the_callers_queue_without_waiting(void **state) {
    const Fixture *f = *state;
    nnkiln_model *model;
    nnkiln_instance *instance;
    nnkiln_tensor input = on_device(f, f->input, 0), output = on_device(f, f->output, 0);
    succeed(nnkiln_opencl_model_create(f->module, &(nnkiln_opencl_options){.queue = f->queue},
                                       &model, &error));
    succeed(nnkiln_instance_create(model, 1, &instance, &error));
    cl_event gate = clCreateUserEvent(f->context, NULL);
    clEnqueueWriteBuffer(f->queue, input.data, false, 0, sizeof f->pixels, f->pixels, 1, &gate,
                         NULL);
    succeed(nnkiln_opencl_enqueue(instance, &input, &output, &error));
    clSetUserEventStatus(gate, CL_COMPLETE);
    assert_results(f, output.data);
    succeed(nnkiln_opencl_finish(instance, &error));
    clReleaseEvent(gate), clReleaseMemObject(input.data), clReleaseMemObject(output.data);
    nnkiln_instance_free(instance), nnkiln_model_free(model);
}

static void a_short_buffer_is_refused_and_the_instance_goes_on(void **state) {
    const Fixture *f = *state;
    nnkiln_model *model;
    nnkiln_instance *instance;
    nnkiln_tensor input = on_device(f, f->input, 0), output = on_device(f, f->output, 0),
                  small = on_device(f, f->output, 1);
    succeed(nnkiln_opencl_model_create(f->module, &(nnkiln_opencl_options){.context = f->context},
                                       &model, &error));
    succeed(nnkiln_instance_create(model, 1, &instance, &error));
    assert_int_equal(nnkiln_opencl_enqueue(instance, &input, &small, &error), NNKILN_BAD_OPTION);
    assert_non_null(strstr(error.message, "a buffer of 120 bytes"));
    clEnqueueWriteBuffer(f->queue, input.data, true, 0, sizeof f->pixels, f->pixels, 0, NULL, NULL);
    succeed(nnkiln_opencl_enqueue(instance, &input, &output, &error));
    succeed(nnkiln_opencl_finish(instance, &error));
    assert_results(f, output.data);
    clReleaseMemObject(input.data), clReleaseMemObject(output.data), clReleaseMemObject(small.data);
    nnkiln_instance_free(instance), nnkiln_model_free(model);
}

static void a_queue_must_run_in_order(void **state) {
    const Fixture *f = *state;
    nnkiln_model *model;
    cl_command_queue queue =
        clCreateCommandQueue(f->context, f->device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
    assert_int_equal(nnkiln_opencl_model_create(f->module, &(nnkiln_opencl_options){.queue = queue},
                                                &model, &error),
                     NNKILN_BAD_OPTION);
    assert_non_null(strstr(error.message, "in order"));
    clReleaseCommandQueue(queue);
}

static void a_module_for_the_cpu_is_refused(void **state) {
    nnkiln_module *module;
    nnkiln_model *model;
    (void)state;
    succeed(nnkiln_compile_file(DIGITS, NULL, &module, &error));
    assert_int_equal(nnkiln_opencl_model_create(module, NULL, &model, &error), NNKILN_BAD_OPTION);
    assert_non_null(strstr(error.message, "the target 'opencl'"));
    nnkiln_module_free(module);
}

/* The driver and its compiler keep memory to the end. */
// NOLINTNEXTLINE(bugprone-reserved-identifier)
const char *__lsan_default_suppressions(void) {
    return "leak:libpocl\nleak:libLLVM\nleak:libclang-cpp\n";
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_joins_the_callers_queue_without_waiting),
        cmocka_unit_test(a_short_buffer_is_refused_and_the_instance_goes_on),
        cmocka_unit_test(a_queue_must_run_in_order),
        cmocka_unit_test(a_module_for_the_cpu_is_refused),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
