/* A model opened as the options say, with its inputs and outputs. */
#include "cli/cli.h"
#include "kernels/number.h"
#include "vm/objects.h"

#include <string.h>
#include <unistd.h>

static void close_session(void *data) {
    Session *session = data;
    nnkiln_instance_free(session->instance);
    nnkiln_model_free(session->model);
    nnkiln_module_free(session->module);
}

nnkiln_options options_of(const Arguments *arguments) {
    return (nnkiln_options){arguments->shapes.items,
                            arguments->shapes.count,
                            arguments->dimensions.items,
                            arguments->dimensions.count,
                            arguments->pins.items,
                            arguments->pins.count,
                            .unoptimized = arguments->unoptimized,
                            .states = arguments->states.items,
                            .state_count = arguments->states.count,
                            .precision = arguments->precision,
                            .scheme_file = arguments->scheme,
                            .signature = arguments->signature,
                            .target = arguments->target,
                            .ram_limit = arguments->ram_limit,
                            .io_in_arena = arguments->io_in_arena,
                            .optimize_size = arguments->optimize_size,
                            .fix_batch = arguments->accelerator.name != NULL,
                            .for_accelerator = arguments->accelerator.name != NULL,
                            .unfused = arguments->simulation.unfused};
}

Session *new_session(NkContext *context) {
    Session *session = NK_NEW(context, Session, 1);
    nk_defer(context, close_session, session);
    return session;
}

void make_room_for_ports(NkContext *context, Session *session) {
    session->input_count = nnkiln_input_count(session->module),
    session->output_count = nnkiln_output_count(session->module);
    session->inputs = NK_NEW(context, nnkiln_tensor, session->input_count);
    session->outputs = NK_NEW(context, nnkiln_tensor, session->output_count);
}

Session *open_model(NkContext *context, const char *path, const nnkiln_options *options) {
    Session *session = new_session(context);
    nk_check(context, nnkiln_compile_file(path, options, &session->module, context->error));
    make_room_for_ports(context, session);
    return session;
}

void start_engine(const Arguments *arguments, Session *session) {
    NkContext *context = arguments->context;
    const NkEngineOptions options = {arguments->cpu ? NK_ENGINE_EMULATOR : arguments->engine,
                                     arguments->threads,
                                     arguments->device,
                                     {arguments->target, arguments->cpu, arguments->timeout}};
    nk_check(context, nk_create_model(session->module, &options, &session->model, context->error));
    nk_check(context, nnkiln_instance_create(session->model, arguments->threads, &session->instance,
                                             context->error));
}

static int find_input(const Session *session, const char *name) {
    for (int i = 0; name && i < session->input_count; i++)
        if (!strcmp(nnkiln_input(session->module, i)->name, name)) return i;
    return -1;
}

static _Noreturn void no_such_input(NkContext *context, const Session *session, const char *name) {
    NkText names = nk_text(context);
    for (int i = 0; i < session->input_count; i++)
        nk_print(&names, "%s'%s'", i ? ", " : "", nnkiln_input(session->module, i)->name);
    nk_fail(context, NNKILN_BAD_INPUT, "there is no input '%s'; the model has %s", name,
            names.length ? names.data : "none");
}

static void set_input(NkContext *context, Session *session, int index, nnkiln_tensor value) {
    const nnkiln_port *port = nnkiln_input(session->module, index);
    if (session->inputs[index].data)
        nk_fail(context, NNKILN_BAD_INPUT, "input '%s' is given twice", port->name);
    context->where = nk_format(context, "input '%s'", port->name);
    session->inputs[index] = convert_tensor(context, value, port->element);
    context->where = NULL;
}

/* Both names and paths may hold '='. Returns the input's position, or -1 for a bare path. */
static int split_argument(NkContext *context, const Session *session, const char **path) {
    const char *text = *path;
    for (const char *equals = strchr(text, '='); equals; equals = strchr(equals + 1, '=')) {
        int index = find_input(session, nk_format(context, "%.*s", (int)(equals - text), text));
        if (index >= 0) return *path = equals + 1, index;
    }
    if (strchr(text, '=') && access(text, F_OK))
        no_such_input(context, session, nk_format(context, "%.*s", (int)strcspn(text, "="), text));
    return -1;
}

static int next_free_input(NkContext *context, const Session *session) {
    for (int i = 0; i < session->input_count; i++)
        if (!session->inputs[i].data) return i;
    nk_fail(context, NNKILN_BAD_INPUT, "there are too many tensors: the model has %d inputs",
            session->input_count);
}

/* An image or a sound is fitted to its input, so it becomes a tensor only once that is known. */
typedef struct Given {
    nnkiln_tensor value;
    const char *image, *sound;
} Given;

static void give(const Arguments *arguments, Session *session, int index, Given given) {
    NkContext *context = arguments->context;
    if (given.image)
        given.value = image_input(context, read_image(context, given.image),
                                  nnkiln_input(session->module, index), &arguments->data.image);
    if (given.sound && session->recording)
        nk_fail(context, NNKILN_BAD_INPUT, "only one input can be a WAV file");
    if (given.sound)
        given.value = frame_of(session->recording = open_recording(
                                   arguments, given.sound, nnkiln_input(session->module, index)));
    set_input(context, session, index, given.value);
}

/* Tensors go to the input they name. The rest fill the free inputs in order. */
static void read_inputs(Arguments *arguments, Session *session) {
    NkContext *context = arguments->context;
    NK_LIST(Given) unnamed = {0};
    for (int i = 1; i < arguments->files.count; i++) {
        const char *path = arguments->files.items[i];
        int chosen = split_argument(context, session, &path);
        const NkBytes bytes = nk_map_file(context, path);
        const char *image = is_image(bytes) ? path : NULL, *sound = is_audio(bytes) ? path : NULL;
        NamedTensors tensors =
            image || sound ? (NamedTensors){&(NamedTensor){0}, 1, 1} : read_tensors(context, path);
        if (chosen >= 0 && tensors.count != 1)
            nk_fail(context, NNKILN_BAD_INPUT, "'%s' holds %d tensors, so it cannot be one input",
                    path, tensors.count);
        for (int j = 0; j < tensors.count; j++) {
            NamedTensor tensor = tensors.items[j];
            int index = chosen >= 0 ? chosen : find_input(session, tensor.name);
            if (index >= 0)
                give(arguments, session, index, (Given){tensor.value, image, sound});
            else if (tensors.count > 1 && strncmp(tensor.name, "arr_", 4) != 0)
                no_such_input(context, session, tensor.name);
            else
                NK_PUSH(context, unnamed, (Given){tensor.value, image, sound});
        }
    }
    for (int i = 0; i < unnamed.count; i++)
        give(arguments, session, next_free_input(context, session), unnamed.items[i]);
}

void share_inputs(Session *session, const Session *from) {
    session->recording = from->recording;
    for (int i = 0; i < session->input_count; i++) {
        int index = find_input(from, nnkiln_input(session->module, i)->name);
        if (index >= 0) session->inputs[i] = from->inputs[index];
    }
}

static bool names_dimension(const Arguments *arguments, const char *name) {
    for (int i = 0; i < arguments->dimensions.count; i++)
        if (!strcmp(arguments->dimensions.items[i].name, name)) return true;
    return false;
}

/* Firmware has its free leading dimensions fixed, as `compile` does it, but at the sizes given. */
static Session *open_for_board(Arguments *arguments, nnkiln_options *options) {
    NkContext *context = arguments->context;
    const char *path = arguments->files.items[0];
    nnkiln_options for_ports = *options;
    for_ports.target = NULL, for_ports.ram_limit = 0, for_ports.io_in_arena = false;
    Session *given = open_model(context, path, &for_ports);
    read_inputs(arguments, given);
    const bool is_source = given->module->graph || nnkiln_needs_examples(given->module);
    for (int i = 0; i < given->input_count && is_source; i++) {
        const nnkiln_port *port = nnkiln_input(given->module, i);
        const int64_t size = given->inputs[i].rank > 0 ? given->inputs[i].shape[0] : 0;
        const char *name = port->rank > 0 && port->shape[0] < 0 ? port->dimension_names[0] : NULL;
        if (size && name && !names_dimension(arguments, name))
            NK_PUSH(context, arguments->dimensions, (nnkiln_dimension_option){name, size, size});
    }
    options->dimensions = arguments->dimensions.items, options->fix_batch = true;
    options->dimension_count = arguments->dimensions.count;
    Session *session = open_model(context, path, options);
    share_inputs(session, given);
    return session;
}

Session *open_with_inputs(Arguments *arguments, nnkiln_options *options) {
    NkContext *context = arguments->context;
    choose_emulator(arguments);
    *options = options_of(arguments), options->specialize = true;
    Session *session = arguments->on_board
                           ? open_for_board(arguments, options)
                           : open_model(context, arguments->files.items[0], options);
    if (!arguments->on_board) read_inputs(arguments, session);
    if (!nnkiln_needs_examples(session->module)) return session;
    nnkiln_pin_option *examples = NK_NEW(context, nnkiln_pin_option, session->input_count);
    for (int i = 0; i < session->input_count; i++)
        if (session->inputs[i].data)
            examples[options->example_count++] =
                (nnkiln_pin_option){nnkiln_input(session->module, i)->name, session->inputs[i]};
    options->examples = examples;
    Session *specialised = open_model(context, arguments->files.items[0], options);
    share_inputs(specialised, session);
    return specialised;
}

/* Dynamic dimensions take their typical sizes. Integers that are not quantised are 0, which is
 * valid as any index, but a mask is 1, since one of zeros hides everything. */
static void invent_input(NkContext *context, Session *session, int index) {
    const NkProgram *program = session->module->program;
    const NkPort *port = &program->inputs.items[index];
    nnkiln_tensor *tensor = &session->inputs[index];
    *tensor = (nnkiln_tensor){.element = port->info.element, .rank = port->info.rank};
    for (int i = 0; i < tensor->rank; i++)
        tensor->shape[i] = port->sizes[i].in_slot
                               ? program->symbols.items[port->sizes[i].value].range.typical
                               : port->sizes[i].value;
    tensor->data = nk_allocate(context, nnkiln_tensor_bytes(tensor), 1);
    NkElement element = (NkElement)tensor->element;
    const bool is_plain = !nk_is_real(element) && port->info.quantization.scale == 0;
    if (is_plain && !strstr(port->info.name, "mask")) return;
    for (int64_t i = 0, count = element_count(tensor); i < count; i++) {
        const uint64_t bits = nk_hash((uint64_t)index, &i, sizeof i) >> 11;
        const NkNumber value = nk_is_real(element) ? (NkNumber){(double)bits * 0x1p-53}
                                                   : (NkNumber){.integer = is_plain ? 1 : bits};
        nk_write(element, (char *)tensor->data + i * nk_element_bytes(element), 0, &value, 1);
    }
}

void invent_missing_inputs(NkContext *context, Session *session) {
    for (int i = 0; i < session->input_count; i++)
        if (!session->inputs[i].data) invent_input(context, session, i);
}

void allocate_outputs(const Arguments *arguments, Session *session) {
    NkContext *context = arguments->context;
    context->file = arguments->files.items[0];
    nk_check(context, nnkiln_infer_shapes(session->instance, session->inputs, session->outputs,
                                          context->error));
    for (int i = 0; i < session->output_count; i++)
        session->outputs[i].data =
            nk_allocate(context, nnkiln_tensor_bytes(&session->outputs[i]), 1);
}

void run_once(const Arguments *arguments, Session *session) {
    NkContext *context = arguments->context;
    allocate_outputs(arguments, session);
    nk_check(context,
             nnkiln_run(session->instance, session->inputs, session->outputs, context->error));
    context->file = NULL;
}
