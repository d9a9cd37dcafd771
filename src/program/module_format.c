/* Writes a whole program to a .nnk file, and reads one back. */
#include "program/program.h"

typedef struct Coder {
    NkCodec codec;
    NkContext *context;
    NkText *out;
} Coder;

void nk_codec_fail(NkCodec *c, NkCodeFault fault) {
    NkContext *context = ((Coder *)c)->context;
    if (fault == NK_CODE_UNKNOWN_OP)
        nk_fail(context, NNKILN_UNSUPPORTED, "instruction %d needs a newer nnkiln", (int)c->op);
    nk_fail(context, NNKILN_BAD_MODEL, "the module is damaged; compile it again");
}

void *nk_codec_room(NkCodec *c, int *count, size_t size) {
    return nk_allocate(((Coder *)c)->context, (size_t)*count, size);
}

void nk_codec_append(NkCodec *c, const void *bytes, size_t count) {
    nk_append(((Coder *)c)->out, bytes, count);
}

static void code_program(NkCodec *c, NkProgram *program) {
    nk_code_head(c, program);
    nk_code_instructions(c, &program->shape_code);
    nk_code_instructions(c, &program->body);
}

void nk_write_module(NkContext *context, const NkProgram *program, NkOutput *output) {
    static const char zeros[NK_CONSTANT_ALIGNMENT];
    NkText code = nk_text(context);
    Coder coder = {{.writes = true}, context, &code};
    code_program(&coder.codec, (NkProgram *)program);
    NkHeader header = {{0},
                       NK_FORMAT_VERSION,
                       sizeof header + code.length,
                       code.length,
                       nk_hash(0, code.data, code.length)};
    memcpy(header.magic, NK_MAGIC, sizeof header.magic);
    uint64_t position = header.file_bytes;
    for (int i = 0; i < program->constants.count; i++) {
        NkBytes constant = program->constants.items[i];
        header.file_bytes += nk_padding_after(header.file_bytes) + constant.size;
        header.checksum = nk_hash(header.checksum, constant.data, constant.size);
    }
    nk_output_write(output, &header, sizeof header);
    nk_output_write(output, code.data, code.length);
    for (int i = 0; i < program->constants.count; i++) {
        NkBytes constant = program->constants.items[i];
        nk_output_write(output, zeros, nk_padding_after(position));
        nk_output_write(output, constant.data, constant.size);
        position += nk_padding_after(position) + constant.size;
    }
}

static NkHeader read_header(Coder *coder, NkBytes bytes) {
    NkContext *context = coder->context;
    NkHeader header = {0};
    const NkCodeFault fault = nk_read_header(bytes, &header);
    if (fault == NK_CODE_FOREIGN) nk_fail(context, NNKILN_BAD_MODEL, "this is not a .nnk module");
    if (fault == NK_CODE_OTHER_VERSION)
        nk_fail(context, NNKILN_UNSUPPORTED,
                "the module has format %u, and this nnkiln reads format %d",
                (unsigned)header.version, NK_FORMAT_VERSION);
    if (fault == NK_CODE_TRUNCATED)
        nk_fail(context, NNKILN_BAD_MODEL, "the module is truncated after %zu bytes", bytes.size);
    if (fault == NK_CODE_MISALIGNED)
        nk_fail(context, NNKILN_BAD_OPTION, "a module in memory must be aligned to 8 bytes");
    if (fault) nk_codec_fail(&coder->codec, fault);
    return header;
}

const NkProgram *nk_read_module(NkContext *context, NkBytes bytes) {
    Coder coder = {.context = context};
    NkCodec *c = &coder.codec;
    const NkHeader header = read_header(&coder, bytes);
    NkProgram *program = NK_NEW(context, NkProgram, 1);
    c->in = (NkBytes){bytes.data + sizeof header, (size_t)header.code_bytes};
    code_program(c, program);
    NkContents contents = nk_open_contents(bytes.data, &header);
    for (int i = 0; i < program->constants.count; i++)
        if (!nk_locate_constant(&contents, &program->constants.items[i]))
            nk_codec_fail(c, NK_CODE_DAMAGED);
    if (c->in.size || !nk_contents_match(&contents, &header)) nk_codec_fail(c, NK_CODE_DAMAGED);
    nk_verify_program(context, program);
    return program;
}
