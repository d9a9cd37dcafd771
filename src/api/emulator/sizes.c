/* How much of a linked program is stored, and how much is writable. */
#include "api/emulator/emulator.h"

#include <elf.h>

typedef struct Reader {
    NkContext *context;
    const char *path;
    NkBytes bytes;
    uint64_t at;
} Reader;

static void take(Reader *r, void *to, size_t bytes) {
    if (r->at > r->bytes.size || bytes > r->bytes.size - r->at)
        nk_fail(r->context, NNKILN_SYSTEM_ERROR, "'%s' is damaged; delete it", r->path);
    memcpy(to, r->bytes.data + r->at, bytes);
    r->at += bytes;
}

static void add_section(NkImageSize *size, uint64_t type, uint64_t flags, uint64_t bytes) {
    if (!(flags & SHF_ALLOC) || type == SHT_NOTE) return;
    if (type != SHT_NOBITS) size->flash_bytes += bytes;
    if (flags & SHF_WRITE) size->static_bytes += bytes;
}

#define DEFINE_MEASURE_ELF(bits)                                                                   \
    static NkImageSize measure_elf##bits(Reader *r) {                                              \
        NkImageSize size = {0};                                                                    \
        Elf##bits##_Ehdr header;                                                                   \
        Elf##bits##_Shdr section;                                                                  \
        take(r, &header, sizeof header);                                                           \
        for (r->at = header.e_shoff; header.e_shnum; header.e_shnum--) {                           \
            take(r, &section, sizeof section);                                                     \
            add_section(&size, section.sh_type, section.sh_flags, section.sh_size);                \
        }                                                                                          \
        return size;                                                                               \
    }
DEFINE_MEASURE_ELF(32)
DEFINE_MEASURE_ELF(64)

static uint64_t take_leb128(Reader *r) {
    uint64_t value = 0;
    uint8_t byte = 0x80;
    for (int shift = 0; byte & 0x80 && shift < 35; shift += 7)
        take(r, &byte, 1), value |= (uint64_t)(byte & 0x7F) << shift;
    return value;
}

/* Constants are copied into WebAssembly's one memory, so all data counts as both. */
static NkImageSize measure_wasm(Reader *r) {
    enum { HEADER_BYTES = 8, CUSTOM = 0, DATA = 11 };
    NkImageSize size = {0};
    for (r->at = HEADER_BYTES; r->at < r->bytes.size;) {
        uint64_t kind = take_leb128(r), bytes = take_leb128(r);
        if (kind != CUSTOM) size.flash_bytes += bytes;
        if (kind == DATA) size.static_bytes += bytes;
        r->at += bytes;
    }
    return size;
}

NkImageSize nk_measure_image(NkContext *context, const char *path) {
    Reader r = {context, path, nk_map_file(context, path), 0};
    unsigned char start[EI_CLASS + 1];
    take(&r, start, sizeof start);
    r.at = 0;
    if (memcmp(start, ELFMAG, SELFMAG) != 0) return measure_wasm(&r);
    return start[EI_CLASS] == ELFCLASS32 ? measure_elf32(&r) : measure_elf64(&r);
}
