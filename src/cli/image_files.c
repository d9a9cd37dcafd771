/* Decodes PNG, JPEG and BMP files. */
#include "cli/data.h"

#include <libexif/exif-data.h>
#include <limits.h>
#include <png.h>
#include <string.h>
#include <turbojpeg.h>

enum { PIXEL_BYTES = 4, MAX_PIXELS = 1 << 28 };

static bool starts_with(NkBytes bytes, const char *magic) {
    return bytes.size > strlen(magic) && !memcmp(bytes.data, magic, strlen(magic));
}

static bool is_png(NkBytes bytes) { return starts_with(bytes, "\x89PNG"); }
static bool is_jpeg(NkBytes bytes) { return starts_with(bytes, "\xFF\xD8\xFF"); }
bool is_image(NkBytes bytes) { return is_png(bytes) || is_jpeg(bytes) || starts_with(bytes, "BM"); }

static _Noreturn void unreadable(NkContext *context, const char *cause) {
    nk_fail(context, NNKILN_BAD_INPUT, "the image cannot be read: %s", cause);
}

static Image blank_image(NkContext *context, int64_t height, int64_t width) {
    if (height < 1 || width < 1 || height > MAX_PIXELS / width)
        unreadable(context, "it must have from 1 to 2^28 pixels");
    return (Image){height, width, NK_NEW(context, uint8_t, height * width * PIXEL_BYTES), 1};
}

static void close_png(void *png) { png_image_free(png); }

static Image read_png(NkContext *context, NkBytes bytes) {
    png_image *png = NK_NEW(context, png_image, 1);
    png->version = PNG_IMAGE_VERSION;
    nk_defer(context, close_png, png);
    if (!png_image_begin_read_from_memory(png, bytes.data, bytes.size))
        unreadable(context, png->message);
    // Otherwise libpng takes 16 bits to be linear light, and brightens them.
    png->flags |= PNG_IMAGE_FLAG_16BIT_sRGB, png->format = PNG_FORMAT_RGBA;
    Image image = blank_image(context, png->height, png->width);
    if (!png_image_finish_read(png, NULL, (void *)image.pixels, 0, NULL))
        unreadable(context, png->message);
    return image;
}

static int exif_orientation(NkBytes jpeg) {
    ExifData *exif =
        exif_data_new_from_data(jpeg.data, jpeg.size < UINT_MAX ? jpeg.size : UINT_MAX);
    ExifEntry *entry =
        exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : NULL;
    int orientation =
        entry && entry->size >= 2 ? exif_get_short(entry->data, exif_data_get_byte_order(exif)) : 1;
    exif_data_unref(exif);
    return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

static void close_jpeg(void *decoder) { tjDestroy(decoder); }

/* Cameras often leave stray bytes, which draw a warning. Missing ones leave the image grey. */
static void check_jpeg(NkContext *context, tjhandle decoder, int status) {
    const char *cause = status ? tjGetErrorStr2(decoder) : NULL;
    if (cause && (tjGetErrorCode(decoder) == TJERR_FATAL || strcasestr(cause, "premature end")))
        unreadable(context, cause);
}

static Image read_jpeg(NkContext *context, NkBytes bytes) {
    tjhandle decoder = tjInitDecompress();
    if (!decoder) unreadable(context, tjGetErrorStr2(NULL));
    nk_defer(context, close_jpeg, decoder);
    int width = 0, height = 0, sampling, colours;
    check_jpeg(
        context, decoder,
        tjDecompressHeader3(decoder, bytes.data, bytes.size, &width, &height, &sampling, &colours));
    Image image = blank_image(context, height, width);
    check_jpeg(context, decoder,
               tjDecompress2(decoder, bytes.data, bytes.size, (uint8_t *)image.pixels, width, 0,
                             height, TJPF_RGBX, TJFLAG_ACCURATEDCT));
    image.orientation = exif_orientation(bytes);
    return image;
}

static void free_pixels(void *pixels) { tjFree(pixels); }

static Image read_bmp(NkContext *context, const char *path) {
    int width, height, format = TJPF_RGBX;
    uint8_t *pixels = tjLoadImage(path, &width, 1, &height, &format, 0);
    if (!pixels) unreadable(context, tjGetErrorStr2(NULL));
    nk_defer(context, free_pixels, pixels);
    return (Image){height, width, pixels, 1};
}

Image read_image(NkContext *context, const char *path) {
    NkBytes bytes = nk_map_file(context, path);
    context->file = path;
    if (!is_image(bytes))
        unreadable(context, bytes.size ? "it is no PNG, JPEG or BMP" : "the file is empty");
    Image image = is_png(bytes)    ? read_png(context, bytes)
                  : is_jpeg(bytes) ? read_jpeg(context, bytes)
                                   : read_bmp(context, path);
    context->file = NULL;
    return image;
}
