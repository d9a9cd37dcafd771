/* nnkiln runtime */
#include "backends/c/device.h"
#include "cli/cli.h"
#include "vm/objects.h"

void command_runtime(Arguments *arguments) {
    NkContext *context = arguments->context;
    if (!arguments->output) fail_usage(arguments, "name the folder to write with -o");

    NkDeviceBuild build = {.target = nk_find_target(context, arguments->target, false)};
    if (!build.target->core)
        fail_usage(arguments, "name a microcontroller with --target, such as cortex-m4");
    if (arguments->kernels) nk_choose_named_kernels(context, &build, arguments->kernels);
    const nnkiln_options options = module_options_of(arguments);
    for (int i = 0; i < arguments->files.count; i++) {
        const Session *session = open_model(context, arguments->files.items[i], &options);
        context->where = arguments->files.items[i];
        nk_choose_kernels_for(context, &build, nk_runnable_program(context, session->module));
        context->where = NULL;
    }
    nk_write_device_vm(context, &build, arguments->output);

    cJSON *report = new_report(context), *kernels = cJSON_AddArrayToObject(report, "kernels");
    NkText list = nk_text(context);
    add_text(context, report, "output", arguments->output);
    for (int kernel = 0; kernel <= NK_KERNEL_COUNT; kernel++) {
        const bool is_kernel = kernel < NK_KERNEL_COUNT;
        if (is_kernel ? !build.kernels[kernel] : !build.has_reals) continue;
        const char *name = is_kernel ? nk_kernel_name(kernel) : "reals";
        cJSON_AddItemToArray(kernels, cJSON_CreateString(name));
        nk_print(&list, "%s%s", list.length ? "," : "", name);
    }
    if (arguments->json)
        print_report(context, report);
    else
        printf("wrote %s/nnkiln_device.h and its sources, with --kernels %s\n", arguments->output,
               list.data);
}
