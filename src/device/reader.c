/* What the codec needs of a device: a little room, and a failure that does not unwind. */
#include "device/machine.h"

void nk_codec_fail(NkCodec *c, NkCodeFault fault) {
    NkReader *reader = (NkReader *)c;
    if (!reader->status) reader->status = nk_status_of(fault);
    c->in.size = 0;
}

void *nk_codec_room(NkCodec *c, int *count, size_t size) {
    NkReader *reader = (NkReader *)c;
    size_t bytes = (size_t)*count * size;
    if (bytes > reader->room_bytes) bytes = 0, *count = 0, nk_codec_fail(c, NK_CODE_TOO_LARGE);
    reader->room += bytes, reader->room_bytes -= bytes;
    return memset(reader->room - bytes, 0, bytes);
}

NkCodec *nk_start_reading(NkReader *reader, const NkMachine *m, NkBytes code) {
    reader->codec.in = code, reader->codec.ports_in_arena = m->program.ports_in_arena;
    reader->status = NNKILN_DEVICE_OK, reader->room = (char *)reader, reader->room_bytes = 0;
    return &reader->codec;
}
