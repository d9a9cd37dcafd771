/* nnkiln devices */
#include "cli/cli.h"
#include "nnkiln/opencl.h"

static void add_device(NkContext *context, cJSON *entry, const nnkiln_opencl_device *device) {
    add_text(context, entry, "name", device->name), add_text(context, entry, "kind", device->kind);
    add_text(context, entry, "platform", device->platform),
        add_text(context, entry, "version", device->version);
    add_text(context, entry, "driver", device->driver);
    cJSON_AddNumberToObject(entry, "compute_units", device->compute_units);
    cJSON_AddNumberToObject(entry, "memory_bytes", (double)device->memory_bytes);
    cJSON_AddNumberToObject(entry, "largest_buffer_bytes", (double)device->largest_buffer_bytes);
    cJSON_AddBoolToObject(entry, "default", device->is_default);
}

static void print_device(NkContext *context, int position, const nnkiln_opencl_device *device) {
    printf("%-2d %s%s\n   %s, %d compute units, %s of memory, buffers up to %s\n   %s, driver %s\n "
           "  %s\n",
           position, nk_printable(context, device->name), device->is_default ? " (default)" : "",
           device->kind, device->compute_units, bytes_text(context, (size_t)device->memory_bytes),
           bytes_text(context, (size_t)device->largest_buffer_bytes),
           nk_printable(context, device->platform), nk_printable(context, device->driver),
           nk_printable(context, device->version));
}

void command_devices(Arguments *arguments) {
    enum { MOST_DEVICES = 64 };
    NkContext *context = arguments->context;
    nnkiln_opencl_device *devices = NK_NEW(context, nnkiln_opencl_device, MOST_DEVICES);
    int count;
    if (arguments->files.count) fail_usage(arguments, "devices takes no model");
    nk_check(context, nnkiln_opencl_devices(devices, MOST_DEVICES, &count, context->error));
    cJSON *report = new_report(context), *array = cJSON_AddArrayToObject(report, "devices");
    for (int i = 0; i < count && i < MOST_DEVICES; i++) {
        add_device(context, add_entry(array), &devices[i]);
        if (!arguments->json) print_device(context, i, &devices[i]);
    }
    if (arguments->json) print_report(context, report);
}
