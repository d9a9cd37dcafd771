/* Checks a module, lays it out in the caller's RAM, and describes its ports. */
#include "device/machine.h"

typedef struct NkOpening {

    nnkiln_device *device;
    char *ram;
    size_t ram_bytes;
    NkBytes symbols, rest;
    NkSize used;       /* from the start of the slots */
    NkMachine machine; /* until it is known to fit */
} NkOpening;

enum { MACHINE_BYTES = (sizeof(NkMachine) + 15) / 16 * 16 };

static NkSize aligned(NkSize bytes) {
    return (bytes + NNKILN_DEVICE_ALIGN - 1) & -NNKILN_DEVICE_ALIGN;
}

static bool fits(const NkOpening *o, size_t bytes) {
    o->device->ram_bytes = MACHINE_BYTES + bytes;
    return o->device->ram_bytes <= o->ram_bytes;
}

static NkBytes list_at(const NkCodec *c, int list) {
    return (NkBytes){c->starts[list], (size_t)(c->in.data - c->starts[list])};
}

/* Finds the constants. Their extents are kept only if they fit, but a damaged module is always
 * reported as that. */
NK_SHARED nnkiln_device_status nk_read_head(NkOpening *o, NkBytes file) {
    NkMachine *m = &o->machine;
    const NkProgram *program = &m->program;
    NkHeader header;
    NkReader reader;
    const NkCodeFault fault = nk_read_header(file, &header);
    if (fault) return nk_status_of(fault);
    if (header.file_bytes >= NK_MAX_BYTES) return NNKILN_DEVICE_TOO_LARGE;
    NkCodec *c = nk_start_reading(&reader, m,
                                  (NkBytes){file.data + sizeof header, (size_t)header.code_bytes});
    nk_code_head(c, &m->program);
    nk_code_instructions(c, &m->program.shape_code);
    if (reader.status) return reader.status;
    o->rest = c->in, o->symbols = list_at(c, NK_SYMBOLS);
    m->ports[0] = list_at(c, NK_INPUTS), m->ports[1] = list_at(c, NK_OUTPUTS);
    const int ports = program->inputs.count + program->outputs.count;
    const uint32_t words =
        (uint32_t)program->slot_count + (uint32_t)(ports + program->constants.count);
    const bool is_valid = words < NK_MAX_BYTES / 8 && program->slot_count >= program->symbols.count,
               has_room = is_valid && fits(o, (size_t)(o->used = (NkSize)words * 8));
    if (has_room) {
        m->bases[NK_BASE_SLOTS] = memset(o->ram + MACHINE_BYTES, 0, (size_t)o->used);
        m->extents = (NkExtent *)(nk_slots(m) + program->slot_count);
    }
    NkContents contents = nk_open_contents(file.data, &header);
    c->in = list_at(c, NK_CONSTANTS);
    for (int i = 0; i < program->constants.count; i++) {
        NkBytes constant = {0};
        nk_code_constant(c, &constant);
        if (!nk_locate_constant(&contents, &constant)) return NNKILN_DEVICE_DAMAGED;
        if (has_room)
            m->extents[ports + i] =
                (NkExtent){(int32_t)(constant.data - file.data), (int32_t)constant.size};
    }
    m->bases[NK_BASE_WEIGHTS] = (char *)file.data;
    return !nk_contents_match(&contents, &header) ? NNKILN_DEVICE_DAMAGED
           : program->heap_count                  ? NNKILN_DEVICE_NEEDS_HEAP
           : !is_valid                            ? NNKILN_DEVICE_INVALID
           : has_room                             ? NNKILN_DEVICE_OK
                                                  : NNKILN_DEVICE_NEEDS_RAM;
}

static nnkiln_device_status set_symbols(NkOpening *o, const int32_t *dimensions, int count) {
    NkMachine *m = &o->machine;
    NkReader reader;
    NkCodec *c = nk_start_reading(&reader, m, o->symbols);
    if (count > m->program.symbols.count) return NNKILN_DEVICE_BAD_DIMENSIONS;
    for (int i = 0; i < m->program.symbols.count; i++) {
        NkSymbol symbol = {0};
        nk_code_symbol(c, &symbol);
        const int64_t size = nk_slots(m)[i] = i < count ? dimensions[i] : symbol.range.low;
        if (symbol.is_state) return NNKILN_DEVICE_NEEDS_HEAP;
        if (size < symbol.range.low || size > symbol.range.high)
            return NNKILN_DEVICE_BAD_DIMENSIONS;
    }
    return NNKILN_DEVICE_OK;
}

static void read_port(const NkMachine *m, bool is_output, int index, NkPort *port) {
    NkReader reader;
    for (NkBytes code = m->ports[is_output]; index >= 0; index--, code = reader.codec.in)
        nk_code_port(nk_start_reading(&reader, m, code), memset(port, 0, sizeof *port));
}

static nnkiln_device_status place_port(NkOpening *o, int index) {
    NkMachine *m = &o->machine;
    const NkProgram *program = &m->program;
    const bool is_output = index >= program->inputs.count;
    NkPort port;
    read_port(m, is_output, index - is_output * program->inputs.count, &port);
    if (port.info.data_dependent) return NNKILN_DEVICE_NEEDS_HEAP;
    if (!nk_element_bytes(port.info.element)) return NNKILN_DEVICE_INVALID;
    for (int axis = 0; axis < port.info.rank; axis++)
        if (!nk_is_valid_scalar(program, port.sizes[axis]) ||
            nk_scalar_value(port.sizes[axis], nk_slots(m)) < 0)
            return NNKILN_DEVICE_INVALID;
    const int64_t bytes = nk_port_bytes(&port, nk_slots(m));
    const NkSize offset = port.location.offset.value;
    if (bytes >= NK_MAX_BYTES - o->used) return NNKILN_DEVICE_TOO_LARGE;
    if (offset < 0 || offset % NNKILN_DEVICE_ALIGN ||
        (program->ports_in_arena && bytes > m->arena_bytes - offset))
        return NNKILN_DEVICE_INVALID;
    m->extents[index] = (NkExtent){o->used + offset, (int32_t)bytes};
    if (!program->ports_in_arena) o->used += aligned((NkSize)bytes);
    return NNKILN_DEVICE_OK;
}

/* Runs the shape code, which settles the size of the tensors for good, and places the ports. */
static nnkiln_device_status settle_shapes(NkOpening *o) {
    NkMachine *m = &o->machine;
    NkProgram *program = &m->program;
    NkWalk walk = {m, o->device, NK_SHAPING, .code = o->rest};
    nnkiln_device_status status = nk_walk(&walk, program->shape_code.count);
    o->rest = walk.code;
    if (status) return status;
    if (!nk_is_valid_scalar(program, program->tensor_bytes)) return NNKILN_DEVICE_INVALID;
    const NkSize bytes = nk_scalar_value(program->tensor_bytes, nk_slots(m));
    if (bytes >= NK_MAX_BYTES) return NNKILN_DEVICE_TOO_LARGE;
    if (program->state_bytes < 0 || bytes < program->state_bytes) return NNKILN_DEVICE_INVALID;
    program->tensor_bytes = (NkScalar){m->arena_bytes = bytes, false};
    for (int i = 0; !status && i < program->inputs.count + program->outputs.count; i++)
        status = place_port(o, i);
    return status;
}

/* Checking has for its tables all the RAM after the extents, which is not yet in use. */
static nnkiln_device_status check_body(NkOpening *o, NkSize front) {
    NkMachine *m = &o->machine;
    NkReader reader;
    nk_code_instructions(nk_start_reading(&reader, m, o->rest), &m->program.body);
    if (reader.status) return reader.status;
    NkWalk walk = {m, o->device, NK_CHECKING, .code = m->body = reader.codec.in};
    char *slots = m->bases[NK_BASE_SLOTS];
    m->tables = slots + front, m->early = m->program.body.count;
    m->table_bytes = (ptrdiff_t)((o->ram_bytes - MACHINE_BYTES - (size_t)front) & -sizeof(NkAxis));
    const nnkiln_device_status status = nk_walk(&walk, m->program.body.count);
    const size_t tables = (size_t)o->used + (size_t)aligned(m->arena_bytes);
    m->table_bytes = (ptrdiff_t)nk_whole_axes((size_t)walk.most_table_bytes);
    const bool has_room = fits(o, tables + (size_t)m->table_bytes);
    if (status || !has_room) return status ? status : NNKILN_DEVICE_NEEDS_RAM;
    m->bases[NK_BASE_ARENA] = slots + o->used, m->tables = slots + tables;
    return NNKILN_DEVICE_OK;
}

nnkiln_device_status nnkiln_device_open(nnkiln_device *device, const void *module,
                                        size_t module_bytes, void *ram, size_t ram_bytes,
                                        const int32_t *dimensions, int dimension_count) {
    NkOpening o = {.device = device,
                   .ram = ram,
                   .ram_bytes = ram_bytes < NK_MAX_BYTES ? ram_bytes : NK_MAX_BYTES};
    *device = (nnkiln_device){.instruction = -1};
    if ((uintptr_t)ram % NNKILN_DEVICE_ALIGN) return NNKILN_DEVICE_MISALIGNED;
    nnkiln_device_status status = nk_read_head(&o, (NkBytes){module, module_bytes});
    const NkSize front = o.used;
    if (!status) status = set_symbols(&o, dimensions, dimension_count);
    if (!status) status = settle_shapes(&o);

    if (!status) status = check_body(&o, front);
    if (status) return status;
    device->input_count = o.machine.program.inputs.count,
    device->output_count = o.machine.program.outputs.count;
    device->memory = memcpy(ram, &o.machine, sizeof o.machine);
    return nnkiln_device_reset(device);
}

static nnkiln_device_status describe_port(const nnkiln_device *device, bool is_output, int index,
                                          nnkiln_device_port *to) {
    const NkMachine *m = device->memory;
    NkPort port;
    if (!m) return NNKILN_DEVICE_NOT_OPEN;
    if (index < 0 || index >= (is_output ? device->output_count : device->input_count))
        return NNKILN_DEVICE_NO_SUCH_PORT;
    const NkExtent extent = m->extents[index + is_output * device->input_count];
    read_port(m, is_output, index, &port);
    *to = (nnkiln_device_port){m->bases[NK_BASE_SLOTS] + extent.start, (size_t)extent.bytes,
                               (int)port.info.element, port.info.rank,
                               .zero_point = port.info.quantization.zero_point};
    memcpy(&to->scale, &port.info.quantization.scale, sizeof to->scale);
    for (int axis = 0; axis < to->rank; axis++)
        to->shape[axis] = nk_scalar_value(port.sizes[axis], nk_slots(m));
    return NNKILN_DEVICE_OK;
}

nnkiln_device_status nnkiln_device_input(const nnkiln_device *device, int index,
                                         nnkiln_device_port *port) {
    return describe_port(device, false, index, port);
}

nnkiln_device_status nnkiln_device_output(const nnkiln_device *device, int index,
                                          nnkiln_device_port *port) {
    return describe_port(device, true, index, port);
}
