/* Recognises a file of tensors by its content. */
#include "cli/cli.h"
#include "import/onnx/onnx.h"

#include <sys/mman.h>
#include <zip.h>

static void close_archive(void *archive) {
    if (*(zip_t **)archive) zip_discard(*(zip_t **)archive);
}

static void close_file(void *file) { fclose(file); }

/* A member larger than this is unpacked to a temporary file. */
enum { CHUNK_BYTES = 2 << 20 };

static NkBytes unpack(NkContext *context, zip_t *archive, const zip_stat_t *member) {
    FILE *spool = member->size < CHUNK_BYTES ? NULL : tmpfile();
    if (spool) nk_defer(context, close_file, spool);
    if (!spool && member->size >= CHUNK_BYTES) nk_fail_system(context, "unpack", member->name);
    // Asking for more than there is makes libzip reach the end, where it checks the CRC.
    size_t room = spool ? CHUNK_BYTES : member->size + 1, total = 0;
    uint8_t *data = nk_allocate(context, room, 1);
    zip_file_t *file = zip_fopen_index(archive, member->index, 0);
    zip_int64_t count = -1;
    for (; file && total <= member->size && (count = zip_fread(file, data, room)) > 0;
         total += count)
        if (spool) fwrite(data, 1, (size_t)count, spool);
    if (file) zip_fclose(file);
    if (count || total != member->size)
        nk_fail(context, NNKILN_BAD_INPUT, "'%s' in the archive is damaged", member->name);
    if (!spool) return (NkBytes){data, total};
    if (fflush(spool) || ferror(spool)) nk_fail_system(context, "unpack", member->name);
    return nk_map_file(context, nk_format(context, "/dev/fd/%d", fileno(spool)));
}

static NamedArray read_member(NkContext *context, zip_t *archive, zip_uint64_t index) {
    zip_stat_t member;
    if (zip_stat_index(archive, index, 0, &member))
        nk_fail(context, NNKILN_BAD_INPUT, "%s", zip_strerror(archive));
    size_t length = strlen(member.name);
    if (length >= 4 && !strcmp(member.name + length - 4, ".npy")) length -= 4;
    return (NamedArray){nk_format(context, "%.*s", (int)length, member.name),
                        unpack(context, archive, &member)};
}

static bool is_archive(NkBytes bytes) { return bytes.size > 2 && !memcmp(bytes.data, "PK", 2); }

NamedArrays read_arrays(NkContext *context, const char *path) {
    NamedArrays arrays = {0};
    NkBytes bytes = nk_map_file(context, path);
    context->file = path;
    if (is_npy(bytes)) return NK_PUSH(context, arrays, (NamedArray){"", bytes}), arrays;
    if (!is_archive(bytes)) nk_fail(context, NNKILN_BAD_INPUT, "this is not a .npy or .npz file");
    zip_t **archive = NK_NEW(context, zip_t *, 1);
    nk_defer(context, close_archive, archive);
    if (!(*archive = zip_open(path, ZIP_RDONLY, NULL)))
        nk_fail(context, NNKILN_BAD_INPUT, "the archive is truncated or damaged");
    for (zip_int64_t i = 0; i < zip_get_num_entries(*archive, 0); i++)
        NK_PUSH(context, arrays, read_member(context, *archive, (zip_uint64_t)i));
    return arrays;
}

void forget_pages(NkBytes npy) {
    if (npy.size >= CHUNK_BYTES) madvise((void *)npy.data, npy.size, MADV_DONTNEED);
}

NamedTensors read_tensors(NkContext *context, const char *path) {
    enum { PROTO_DIMS = 0x08, PROTO_PACKED_DIMS = 0x0A, PROTO_TYPE = 0x10 };
    NkBytes bytes = nk_map_file(context, path);
    NamedTensors tensors = {0};
    int first = bytes.size ? bytes.data[0] : 0;
    context->file = path;
    if (is_npy(bytes) || is_archive(bytes)) {
        NamedArrays arrays = read_arrays(context, path);
        for (const NamedArray *a = arrays.items; a < arrays.items + arrays.count; a++)
            NK_PUSH(context, tensors, (NamedTensor){a->name, parse_npy(context, a->npy)});
    } else if (first == PROTO_DIMS || first == PROTO_PACKED_DIMS || first == PROTO_TYPE) {
        NkOnnxTensor tensor = nk_read_onnx_tensor(context, bytes, NULL);
        NK_PUSH(context, tensors, (NamedTensor){tensor.name, tensor.value});
    } else {
        nk_fail(context, NNKILN_BAD_INPUT, "this is not a .npy, .npz or ONNX .pb tensor");
    }
    context->file = NULL;
    return tensors;
}
