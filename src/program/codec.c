/* One walk over the program both writes and reads it, so the two directions cannot drift apart. */
#include "program/codec.h"

#define WRITES(c) (!NK_DEVICE && (c)->writes)

static void code_bytes(NkCodec *c, void *bytes, size_t count) {
    if (WRITES(c))
        nk_codec_append(c, bytes, count);
    else if (count > c->in.size)
        nk_codec_fail(c, NK_CODE_DAMAGED);
    else
        memcpy(bytes, c->in.data, count), c->in.data += count, c->in.size -= count;
}

/* Zigzag LEB128. Returns what was written or read. */
static int64_t code_number(NkCodec *c, int64_t value) {
    uint64_t rest = (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0), result = 0;
    for (uint64_t unit = 1; unit && (WRITES(c) || c->in.size); unit <<= 7, rest >>= 7) {
        uint8_t byte = (uint8_t)((rest & 127) | (rest > 127 ? 128 : 0));
        if (WRITES(c))
            nk_codec_append(c, &byte, 1);
        else
            byte = *c->in.data++, c->in.size--;
        result += (byte & 127) * unit;
        if (byte < 128) return (int64_t)(result >> 1 ^ (0 - (result & 1)));
    }
    return nk_codec_fail(c, NK_CODE_DAMAGED), 0;
}

static NkSize code_size(NkCodec *c, NkSize given) {
    const int64_t value = code_number(c, given);
    if (value != (NkSize)value) return nk_codec_fail(c, NK_CODE_TOO_LARGE), 0;
    return (NkSize)value;
}

static int code_index(NkCodec *c, NkSize value, int limit) {
    value = code_size(c, value);
    if (value < 0 || value > limit) return nk_codec_fail(c, NK_CODE_DAMAGED), 0;
    return (int)value;
}

/* Each item takes at least a byte, which bounds what a damaged count can allocate. */
static int code_count(NkCodec *c, NkSize count, int limit) {
    const int coded = code_index(c, count, WRITES(c) ? INT32_MAX : limit);
    if (!WRITES(c) && (size_t)coded > c->in.size) return nk_codec_fail(c, NK_CODE_DAMAGED), 0;
    return coded;
}

/* Writing must not store into the program, which threads may share. */
#define CODE(c, place, value)                                                                      \
    do {                                                                                           \
        int64_t coded = (value);                                                                   \
        if (!WRITES(c)) (place) = coded;                                                           \
    } while (0)
#define CODE_NUMBER(c, place) CODE(c, place, code_number(c, place))
#define CODE_SIZE(c, place) CODE(c, place, code_size(c, place))
#define CODE_INDEX(c, place, limit) CODE(c, place, code_index(c, place, limit))

#define CODE_ARRAY(c, items, count, limit, code_item)                                              \
    do {                                                                                           \
        CODE(c, count, code_count(c, count, limit));                                               \
        if (!WRITES(c)) (items) = nk_codec_room(c, &(count), sizeof *(items));                     \
        for (int item = 0; item < (count); item++) code_item(c, (void *)&(items)[item]);           \
    } while (0)

/* A device keeps no list that has no limit, but notes where it starts and passes over it. */
#if NK_DEVICE
static int pass_over(NkCodec *c, int list) {
    const int count = code_count(c, 0, INT32_MAX);
    c->starts[list] = c->in.data;
    for (int i = 0; i < count; i++) {
        union {
            NkPort port;
            NkSymbol symbol;
            NkBytes constant;
        } item = {0};
        if (list == NK_SYMBOLS)
            nk_code_symbol(c, &item.symbol);
        else if (list == NK_CONSTANTS)
            nk_code_constant(c, &item.constant);
        else
            nk_code_port(c, &item.port);
    }
    return count;
}

#define CODE_LIST(c, part, list, code_item) ((list).count = pass_over(c, part))
#else
#define CODE_LIST(c, part, list, code_item)                                                        \
    CODE_ARRAY(c, (list).items, (list).count, INT32_MAX, code_item)
#endif

/* A device's text stays in the module, with no zero after it. */
static void code_text(NkCodec *c, const char **text) {
#if NK_DEVICE
    const size_t length = (size_t)code_count(c, 0, INT32_MAX);
    *text = (const char *)c->in.data, c->in.data += length, c->in.size -= length;
#else
    const int length = code_count(c, WRITES(c) ? (NkSize)strlen(*text) : 0, INT32_MAX - 1);
    if (!WRITES(c)) *text = nk_codec_room(c, &(int){length + 1}, 1);
    code_bytes(c, (char *)*text, (size_t)length);
#endif
}

static void code_scalar(NkCodec *c, NkScalar *scalar) {
    NkSize number = code_size(c, scalar->value * 2 + scalar->in_slot);
    if (!WRITES(c)) *scalar = (NkScalar){(number - (number & 1)) / 2, number & 1};
}

void nk_code_symbol(NkCodec *c, NkSymbol *symbol) {
    code_text(c, &symbol->name);
    CODE_NUMBER(c, symbol->range.low);
    CODE_NUMBER(c, symbol->range.high);
    CODE_NUMBER(c, symbol->range.typical);
    CODE_INDEX(c, symbol->is_state, 1);
    if (symbol->is_state) code_scalar(c, &symbol->next);
}

void nk_code_constant(NkCodec *c, NkBytes *constant) {
    CODE(c, constant->size, code_size(c, (NkSize)constant->size));
}

static void code_axis(NkCodec *c, NkScalarAxis *axis) {
    code_scalar(c, &axis->size);
    code_scalar(c, &axis->stride);
}

static void code_operand(NkCodec *c, NkReference *operand) {
    CODE_INDEX(c, operand->space, NK_IN_RING);
    CODE_INDEX(c, operand->index, INT32_MAX);
    CODE_INDEX(c, operand->element, UINT8_MAX);
    code_scalar(c, &operand->offset);
    CODE_ARRAY(c, operand->axes, operand->rank, NK_MAX_AXES, code_axis);
    CODE_INDEX(c, operand->ring, NK_MAX_TICKS);
}

static void code_quantization(NkCodec *c, nnkiln_port_quantization *q) {
    enum { LARGEST_FLOAT = 0x7F7FFFFF };
    if (!code_index(c, nk_float_bits(q->scale) != 0, 1)) return;
    code_bytes(c, &q->scale, sizeof q->scale);
    code_bytes(c, &q->zero_point, sizeof q->zero_point);
    if (nk_float_bits(q->scale) - 1 >= LARGEST_FLOAT) nk_codec_fail(c, NK_CODE_DAMAGED);
}

static void code_labels(NkCodec *c, nnkiln_port *port) {
#if NK_DEVICE
    for (int count = code_count(c, 0, INT32_MAX); count; count--) code_text(c, &port->name);
#else
    CODE_ARRAY(c, port->labels, port->label_count, INT32_MAX, code_text);
#endif
}

void nk_code_port(NkCodec *c, NkPort *port) {
    code_text(c, &port->info.name);
    CODE_INDEX(c, port->info.element, UINT8_MAX);
    CODE_INDEX(c, port->info.rank, NNKILN_MAX_RANK);
    for (int i = 0; i < port->info.rank; i++) {
        code_scalar(c, &port->sizes[i]);
        CODE(c, port->info.shape[i], port->sizes[i].in_slot ? -1 : port->sizes[i].value);
        if (port->sizes[i].in_slot) code_text(c, &port->info.dimension_names[i]);
    }
    CODE_INDEX(c, port->info.role, NNKILN_ROLE_NONE);
    code_labels(c, &port->info);
    code_quantization(c, &port->info.quantization);
    CODE_INDEX(c, port->info.data_dependent, 1);
    if (port->info.data_dependent || c->ports_in_arena) code_operand(c, &port->location);
}

static void code_step(NkCodec *c, NkStep *step) {
    code_bytes(c, &step->function, 1);
    if (step->function == NK_FN_CONSTANT)
        code_bytes(c, &step->value, sizeof step->value);
    else
        code_bytes(c, step->arguments, sizeof step->arguments);
}

/* Tags count from 1, and a zero ends them. Fields that are zero are left out. */
static void code_attributes(NkCodec *c, const NkField *fields, NkAttributes *attributes) {
    int count = 0;
    while (fields[count].count) count++;
    for (int tag = 1;; tag++) {
        while (WRITES(c) && tag <= count && nk_field_is_default(attributes, &fields[tag - 1]))
            tag++;
        tag = code_index(c, tag > count ? 0 : tag, count);
        if (!tag) return;
        code_bytes(c, nk_field_at(attributes, &fields[tag - 1], 0),
                   (size_t)fields[tag - 1].count * sizeof(int32_t));
    }
}

void nk_code_instruction(NkCodec *c, NkInstruction *instruction) {
    CODE_INDEX(c, instruction->op, NK_OP_LIMIT);
    const NkOpInfo *info = nk_op_info(instruction->op);
    c->op = instruction->op;
    if (!info) {
        nk_codec_fail(c, NK_CODE_UNKNOWN_OP);
        return;
    }
    if (nk_has_immediate(instruction->op)) CODE_NUMBER(c, instruction->immediate);
    if (instruction->op == NK_OP_check || nk_is_layer(instruction))
        code_text(c, &instruction->name);
    if (!nk_is_layer(instruction)) return;
    CODE_ARRAY(c, instruction->operands, instruction->operand_count, NK_MAX_OPERANDS, code_operand);
    code_attributes(c, info->fields, &instruction->attributes);
    CODE_ARRAY(c, instruction->expression.steps, instruction->expression.count, NK_MAX_STEPS,
               code_step);
    CODE_INDEX(c, instruction->chained, 1);
    CODE_INDEX(c, instruction->period, NK_MAX_TICKS);
    if (instruction->period) CODE_INDEX(c, instruction->start, NK_MAX_TICKS);
    code_scalar(c, &instruction->live_bytes);
    CODE_SIZE(c, instruction->gap);
    CODE_SIZE(c, instruction->gap_bytes);
}

void nk_code_head(NkCodec *c, NkProgram *program) {
    CODE_INDEX(c, program->ports_in_arena, 1);
    c->ports_in_arena = program->ports_in_arena;
    CODE_LIST(c, NK_SYMBOLS, program->symbols, nk_code_symbol);
    CODE_LIST(c, NK_INPUTS, program->inputs, nk_code_port);
    CODE_LIST(c, NK_OUTPUTS, program->outputs, nk_code_port);
    CODE_LIST(c, NK_CONSTANTS, program->constants, nk_code_constant);
    CODE_INDEX(c, program->slot_count, INT32_MAX);
    CODE_INDEX(c, program->heap_count, INT32_MAX);
    CODE_SIZE(c, program->state_bytes);
    CODE_INDEX(c, program->has_user_state, 1);
    code_scalar(c, &program->tensor_bytes);
}

void nk_code_instructions(NkCodec *c, NkInstructions *list) {
#if NK_DEVICE
    list->count = code_count(c, 0, INT32_MAX);
#else
    CODE_ARRAY(c, list->items, list->count, INT32_MAX, nk_code_instruction);
#endif
}

NkCodeFault nk_read_header(NkBytes bytes, NkHeader *header) {
    if (!nk_is_module(bytes)) return NK_CODE_FOREIGN;
    if (bytes.size < sizeof *header) return NK_CODE_TRUNCATED;
    memcpy(header, bytes.data, sizeof *header);
    if (header->version != NK_FORMAT_VERSION) return NK_CODE_OTHER_VERSION;
    if (bytes.size < header->file_bytes) return NK_CODE_TRUNCATED;
    if (header->file_bytes < sizeof *header ||
        header->code_bytes > header->file_bytes - sizeof *header)
        return NK_CODE_DAMAGED;
    return (uintptr_t)bytes.data % sizeof(int64_t) ? NK_CODE_MISALIGNED : NK_CODE_SOUND;
}

NkContents nk_open_contents(const uint8_t *file, const NkHeader *header) {
    const size_t code = (size_t)header->code_bytes;
    return (NkContents){file, sizeof *header + code, (size_t)header->file_bytes,
                        nk_hash(0, file + sizeof *header, code)};
}

bool nk_locate_constant(NkContents *contents, NkBytes *constant) {
    const size_t start = contents->position + nk_padding_after(contents->position);
    if (start > contents->end || constant->size > contents->end - start) return false;
    constant->data = contents->file + start, contents->position = start + constant->size;
    contents->checksum = nk_hash(contents->checksum, constant->data, constant->size);
    return true;
}
