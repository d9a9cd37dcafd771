/* The .nnk file, which docs/module-format.md describes. One walk over the program both writes and
 * reads it, so the two directions cannot drift apart. */
#include "program/program.h"

#include <limits.h>

enum { FORMAT_VERSION = 0, ALIGNMENT = 64 };

typedef struct Header {
    char magic[4];
    uint32_t version;
    uint64_t file_bytes, code_bytes, checksum;
} Header;

static const char magic[4] = {'\x89', 'N', 'N', 'K'};

typedef struct Codec {
    NkContext *context;
    NkText *out; /* NULL when reading */
    NkBytes in;
    bool ports_in_arena;
} Codec;

static _Noreturn void damaged(const Codec *c) {
    nk_fail(c->context, NNKILN_BAD_MODEL, "the module is damaged; compile it again");
}

static void code_bytes(Codec *c, void *bytes, size_t count) {
    if (c->out) {
        nk_append(c->out, bytes, count);
        return;
    }
    if (count > c->in.size) damaged(c);
    memcpy(bytes, c->in.data, count);
    c->in.data += count, c->in.size -= count;
}

/* Zigzag LEB128. Returns what was written or read. */
static int64_t code_number(Codec *c, int64_t value) {
    uint64_t rest = (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0), result = 0;
    for (int shift = 0; shift < 64; shift += 7, rest >>= 7) {
        uint8_t byte = (uint8_t)((rest & 127) | (rest > 127 ? 128 : 0));
        code_bytes(c, &byte, 1);
        result |= (uint64_t)(byte & 127) << shift;
        if (byte < 128) return (int64_t)(result >> 1 ^ (0 - (result & 1)));
    }
    damaged(c);
}

/* Writing must not store into the program, which threads may share. */
#define CODE(c, place, value)                                                                      \
    do {                                                                                           \
        int64_t coded = (value);                                                                   \
        if (!(c)->out) (place) = coded;                                                            \
    } while (0)
#define CODE_NUMBER(c, place) CODE(c, place, code_number(c, place))
#define CODE_INDEX(c, place, limit) CODE(c, place, code_index(c, place, limit))

static int code_index(Codec *c, int64_t value, int64_t limit) {
    value = code_number(c, value);
    if (value < 0 || value > limit) damaged(c);
    return (int)value;
}

/* Each item takes at least a byte, which bounds what a damaged count can allocate. */
#define CODE_ARRAY(c, items, count, limit, code_item)                                              \
    do {                                                                                           \
        CODE_INDEX(c, count, (c)->out ? INT_MAX : nk_size_min(limit, (int64_t)(c)->in.size));      \
        if (!(c)->out) (items) = nk_allocate((c)->context, (size_t)(count), sizeof *(items));      \
        for (int item = 0; item < (count); item++) code_item(c, (void *)&(items)[item]);           \
    } while (0)
#define CODE_LIST(c, list, code_item) CODE_ARRAY(c, (list).items, (list).count, INT_MAX, code_item)

static void code_text(Codec *c, const char **text) {
    int length = code_index(c, c->out ? (int64_t)strlen(*text) : 0,
                            c->out ? INT_MAX : nk_size_min((int64_t)c->in.size, INT_MAX));
    if (!c->out) *text = NK_NEW(c->context, char, (size_t)length + 1);
    code_bytes(c, (char *)*text, (size_t)length);
}

static void code_scalar(Codec *c, NkScalar *scalar) {
    int64_t number = code_number(c, scalar->value * 2 + scalar->in_slot);
    if (!c->out) *scalar = (NkScalar){(number - (number & 1)) / 2, number & 1};
}

static void code_symbol(Codec *c, NkSymbol *symbol) {
    code_text(c, &symbol->name);
    CODE_NUMBER(c, symbol->range.low);
    CODE_NUMBER(c, symbol->range.high);
    CODE_NUMBER(c, symbol->range.typical);
    CODE_INDEX(c, symbol->is_state, 1);
    if (symbol->is_state) code_scalar(c, &symbol->next);
}

static void code_constant(Codec *c, NkBytes *constant) {
    CODE(c, constant->size, code_number(c, (int64_t)constant->size));
}

static void code_axis(Codec *c, NkScalarAxis *axis) {
    code_scalar(c, &axis->size);
    code_scalar(c, &axis->stride);
}

static void code_operand(Codec *c, NkReference *operand) {
    CODE_INDEX(c, operand->space, NK_IN_RING);
    CODE_INDEX(c, operand->index, INT_MAX);
    CODE_INDEX(c, operand->element, UINT8_MAX);
    code_scalar(c, &operand->offset);
    CODE_ARRAY(c, operand->axes, operand->rank, NK_MAX_AXES, code_axis);
    CODE_INDEX(c, operand->ring, NK_MAX_TICKS);
}

static void code_quantization(Codec *c, nnkiln_port_quantization *q) {
    if (!code_index(c, q->scale > 0, 1)) return;
    code_bytes(c, &q->scale, sizeof q->scale);
    code_bytes(c, &q->zero_point, sizeof q->zero_point);
    if (!isfinite(q->scale) || q->scale <= 0) damaged(c);
}

static void code_port(Codec *c, NkPort *port) {
    code_text(c, &port->info.name);
    CODE_INDEX(c, port->info.element, UINT8_MAX);
    CODE_INDEX(c, port->info.rank, NNKILN_MAX_RANK);
    for (int i = 0; i < port->info.rank; i++) {
        code_scalar(c, &port->sizes[i]);
        CODE(c, port->info.shape[i], port->sizes[i].in_slot ? -1 : port->sizes[i].value);
        if (port->sizes[i].in_slot) code_text(c, &port->info.dimension_names[i]);
    }
    CODE_INDEX(c, port->info.role, NNKILN_ROLE_NONE);
    CODE_ARRAY(c, port->info.labels, port->info.label_count, INT_MAX, code_text);
    code_quantization(c, &port->info.quantization);
    CODE_INDEX(c, port->info.data_dependent, 1);
    if (port->info.data_dependent || c->ports_in_arena) code_operand(c, &port->location);
}

static void code_step(Codec *c, NkStep *step) {
    code_bytes(c, &step->function, 1);
    if (step->function == NK_FN_CONSTANT)
        code_bytes(c, &step->value, sizeof step->value);
    else
        code_bytes(c, step->arguments, sizeof step->arguments);
}

/* Tags count from 1, and a zero ends them. Fields that are zero are left out. */
static void code_attributes(Codec *c, const NkField *fields, NkAttributes *attributes) {
    int count = 0;
    while (fields[count].name) count++;
    for (int tag = 1;; tag++) {
        while (c->out && tag <= count && nk_field_is_default(attributes, &fields[tag - 1])) tag++;
        tag = code_index(c, tag > count ? 0 : tag, count);
        if (!tag) return;
        code_bytes(c, nk_field_at(attributes, &fields[tag - 1], 0),
                   (size_t)fields[tag - 1].count * sizeof(int32_t));
    }
}

static void code_instruction(Codec *c, NkInstruction *instruction) {
    CODE_INDEX(c, instruction->op, NK_OP_LIMIT);
    const NkOpInfo *info = nk_op_info(instruction->op);
    if (!info)
        nk_fail(c->context, NNKILN_UNSUPPORTED, "instruction %d needs a newer nnkiln",
                (int)instruction->op);
    if (nk_has_immediate(instruction->op)) CODE_NUMBER(c, instruction->immediate);
    if (instruction->op == NK_OP_check || info->select) code_text(c, &instruction->name);
    if (!info->select) return;
    CODE_ARRAY(c, instruction->operands, instruction->operand_count, NK_MAX_OPERANDS, code_operand);
    code_attributes(c, info->fields, &instruction->attributes);
    CODE_ARRAY(c, instruction->expression.steps, instruction->expression.count, NK_MAX_STEPS,
               code_step);
    CODE_INDEX(c, instruction->chained, 1);
    CODE_INDEX(c, instruction->period, NK_MAX_TICKS);
    if (instruction->period) CODE_INDEX(c, instruction->start, NK_MAX_TICKS);
    code_scalar(c, &instruction->live_bytes);
    CODE_NUMBER(c, instruction->gap);
    CODE_NUMBER(c, instruction->gap_bytes);
}

static void code_program(Codec *c, NkProgram *program) {
    CODE_INDEX(c, program->ports_in_arena, 1);
    c->ports_in_arena = program->ports_in_arena;
    CODE_LIST(c, program->symbols, code_symbol);
    CODE_LIST(c, program->inputs, code_port);
    CODE_LIST(c, program->outputs, code_port);
    CODE_LIST(c, program->constants, code_constant);
    CODE_INDEX(c, program->slot_count, INT_MAX);
    CODE_INDEX(c, program->heap_count, INT_MAX);
    CODE_NUMBER(c, program->state_bytes);
    CODE_INDEX(c, program->has_user_state, 1);
    code_scalar(c, &program->tensor_bytes);
    CODE_LIST(c, program->shape_code, code_instruction);
    CODE_LIST(c, program->body, code_instruction);
}

static uint64_t padding_after(uint64_t position) { return -position % ALIGNMENT; }

static uint64_t checksum(const NkProgram *program, uint64_t of_code) {
    for (int i = 0; i < program->constants.count; i++)
        of_code =
            nk_hash(of_code, program->constants.items[i].data, program->constants.items[i].size);
    return of_code;
}

bool nk_is_module(NkBytes bytes) {
    return bytes.size >= sizeof magic && !memcmp(bytes.data, magic, sizeof magic);
}

void nk_write_module(NkContext *context, const NkProgram *program, NkOutput *output) {
    static const char zeros[ALIGNMENT];
    NkText code = nk_text(context);
    code_program(&(Codec){.context = context, .out = &code}, (NkProgram *)program);
    Header header = {{0},
                     FORMAT_VERSION,
                     sizeof header + code.length,
                     code.length,
                     checksum(program, nk_hash(0, code.data, code.length))};
    memcpy(header.magic, magic, sizeof magic);
    uint64_t position = header.file_bytes;
    for (int i = 0; i < program->constants.count; i++)
        header.file_bytes += padding_after(header.file_bytes) + program->constants.items[i].size;
    nk_output_write(output, &header, sizeof header);
    nk_output_write(output, code.data, code.length);
    for (int i = 0; i < program->constants.count; i++) {
        NkBytes constant = program->constants.items[i];
        nk_output_write(output, zeros, (size_t)padding_after(position));
        nk_output_write(output, constant.data, constant.size);
        position += padding_after(position) + constant.size;
    }
}

static Header read_header(Codec *c) {
    Header header = {0};
    size_t size = c->in.size;
    if (!nk_is_module(c->in)) nk_fail(c->context, NNKILN_BAD_MODEL, "this is not a .nnk module");
    if (size >= sizeof header) code_bytes(c, &header, sizeof header);
    if (header.version != FORMAT_VERSION)
        nk_fail(c->context, NNKILN_UNSUPPORTED,
                "the module has format %u, and this nnkiln reads format %d",
                (unsigned)header.version, FORMAT_VERSION);
    if (size < sizeof header || size < header.file_bytes)
        nk_fail(c->context, NNKILN_BAD_MODEL, "the module is truncated after %zu bytes", size);
    if (header.code_bytes > c->in.size) damaged(c);
    return header;
}

const NkProgram *nk_read_module(NkContext *context, NkBytes bytes) {
    Codec c = {.context = context, .in = bytes};
    Header header = read_header(&c);
    if ((uintptr_t)bytes.data % sizeof(int64_t))
        nk_fail(context, NNKILN_BAD_OPTION, "a module in memory must be aligned to 8 bytes");
    c.in.size = (size_t)header.code_bytes;
    uint64_t of_code = nk_hash(0, c.in.data, c.in.size),
             position = sizeof header + header.code_bytes;
    NkProgram *program = NK_NEW(context, NkProgram, 1);
    code_program(&c, program);
    for (int i = 0; i < program->constants.count; i++) {
        NkBytes *constant = &program->constants.items[i];
        position += padding_after(position);
        if (position > bytes.size || constant->size > bytes.size - position) damaged(&c);
        constant->data = bytes.data + position;
        position += constant->size;
    }
    if (c.in.size || position != header.file_bytes || checksum(program, of_code) != header.checksum)
        damaged(&c);
    nk_verify_program(context, program);
    return program;
}
