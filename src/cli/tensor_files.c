/* Recognises a file of tensors by its content. */
#include "cli/cli.h"
#include "import/onnx/onnx.h"

#include <zip.h>

static void close_archive(void *archive) {
    if (*(zip_t **)archive) zip_discard(*(zip_t **)archive);
}

static NamedTensor read_member(NkContext *context, zip_t *archive, zip_uint64_t index) {
    zip_stat_t status;
    if (zip_stat_index(archive, index, 0, &status))
        nk_fail(context, NNKILN_BAD_INPUT, "%s", zip_strerror(archive));
    uint8_t *data = nk_allocate(context, status.size + 1, 1);
    zip_file_t *file = zip_fopen_index(archive, index, 0);
    // Asking for one byte more makes libzip reach the end, where it checks the CRC.
    bool whole = file && zip_fread(file, data, status.size + 1) == (zip_int64_t)status.size &&
                 zip_fread(file, data + status.size, 1) == 0;
    if (file) zip_fclose(file);
    if (!whole) nk_fail(context, NNKILN_BAD_INPUT, "'%s' in the archive is damaged", status.name);
    size_t length = strlen(status.name);
    if (length >= 4 && !strcmp(status.name + length - 4, ".npy")) length -= 4;
    return (NamedTensor){nk_format(context, "%.*s", (int)length, status.name),
                         parse_npy(context, (NkBytes){data, status.size})};
}

static NamedTensors read_archive(NkContext *context, const char *path) {
    NamedTensors tensors = {0};
    zip_t **archive = NK_NEW(context, zip_t *, 1);
    nk_defer(context, close_archive, archive);
    if (!(*archive = zip_open(path, ZIP_RDONLY, NULL)))
        nk_fail(context, NNKILN_BAD_INPUT, "the archive is truncated or damaged");
    for (zip_int64_t i = 0; i < zip_get_num_entries(*archive, 0); i++)
        NK_PUSH(context, tensors, read_member(context, *archive, (zip_uint64_t)i));
    return tensors;
}

NamedTensors read_tensors(NkContext *context, const char *path) {
    enum { PROTO_DIMS = 0x08, PROTO_PACKED_DIMS = 0x0A, PROTO_TYPE = 0x10 };
    NkBytes bytes = nk_map_file(context, path);
    NamedTensors tensors = {0};
    int first = bytes.size ? bytes.data[0] : 0;
    context->file = path;
    if (is_npy(bytes)) {
        NK_PUSH(context, tensors, (NamedTensor){NULL, parse_npy(context, bytes)});
    } else if (bytes.size > 2 && !memcmp(bytes.data, "PK", 2)) {
        tensors = read_archive(context, path);
    } else if (first == PROTO_DIMS || first == PROTO_PACKED_DIMS || first == PROTO_TYPE) {
        NkOnnxTensor tensor = nk_read_onnx_tensor(context, bytes, NULL);
        NK_PUSH(context, tensors, (NamedTensor){tensor.name, tensor.value});
    } else {
        nk_fail(context, NNKILN_BAD_INPUT, "this is not a .npy, .npz or ONNX .pb tensor");
    }
    context->file = NULL;
    return tensors;
}
