/* The .nnk file, which docs/module-format.md describes, an item at a time. */
#ifndef NK_PROGRAM_CODEC_H
#define NK_PROGRAM_CODEC_H

#include "base/hash.h"
#include "program/code.h"

#define NK_MAGIC "\x89NNK"
enum { NK_FORMAT_VERSION = 0, NK_CONSTANT_ALIGNMENT = 64 };

typedef struct NkHeader {
    char magic[4];
    uint32_t version;
    uint64_t file_bytes, code_bytes, checksum;
} NkHeader;

typedef enum NkCodeFault {
    NK_CODE_SOUND,
    NK_CODE_FOREIGN,
    NK_CODE_OTHER_VERSION,
    NK_CODE_TRUNCATED,
    NK_CODE_MISALIGNED,
    NK_CODE_DAMAGED,
    NK_CODE_TOO_LARGE,
    NK_CODE_UNKNOWN_OP
} NkCodeFault;

enum { NK_SYMBOLS, NK_INPUTS, NK_OUTPUTS, NK_CONSTANTS, NK_LIST_COUNT };

/* The first member of whatever a reader or writer keeps. Items are read into zeros. */
typedef struct NkCodec {
    NkBytes in;
    bool writes, ports_in_arena;
    NkOp op;                              /* the last that was read */
    const uint8_t *starts[NK_LIST_COUNT]; /* on a device */
} NkCodec;

/* The library and the device VM each define these. Where a failure returns, it empties `in`, so
 * that the walk soon ends. Room is zeroed, and where there is none the count becomes zero. */
NK_INTERNAL void nk_codec_fail(NkCodec *c, NkCodeFault fault);
NK_INTERNAL void *nk_codec_room(NkCodec *c, int *count, size_t size);
void nk_codec_append(NkCodec *c, const void *bytes, size_t count);

/* The code is a head, and then the shape code and the body. On a device, the second call reads only
 * how many instructions follow. */
NK_INTERNAL void nk_code_head(NkCodec *c, NkProgram *program);
NK_INTERNAL void nk_code_instructions(NkCodec *c, NkInstructions *list);

NK_INTERNAL void nk_code_symbol(NkCodec *c, NkSymbol *symbol);
NK_INTERNAL void nk_code_port(NkCodec *c, NkPort *port);
NK_INTERNAL void nk_code_constant(NkCodec *c, NkBytes *constant);
NK_INTERNAL void nk_code_instruction(NkCodec *c, NkInstruction *instruction);

static inline bool nk_is_module(NkBytes bytes) {
    return bytes.size >= 4 && !memcmp(bytes.data, NK_MAGIC, 4);
}

static inline size_t nk_padding_after(uint64_t position) {
    return (size_t)(-position % NK_CONSTANT_ALIGNMENT);
}

NK_INTERNAL NkCodeFault nk_read_header(NkBytes bytes, NkHeader *header);

/* A pass over what follows the header, which finds each constant and sums it. */
typedef struct NkContents {
    const uint8_t *file;
    size_t position, end;
    uint64_t checksum;
} NkContents;

NK_INTERNAL NkContents nk_open_contents(const uint8_t *file, const NkHeader *header);
/* Sets the data of the next constant, unless the file has no room for its size. */
NK_INTERNAL bool nk_locate_constant(NkContents *contents, NkBytes *constant);

static inline bool nk_contents_match(const NkContents *contents, const NkHeader *header) {
    return contents->position == contents->end && contents->checksum == header->checksum;
}

#endif
