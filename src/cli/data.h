/* Images, sets of samples and the progress bar, which the Python package shares. */
#ifndef NK_CLI_DATA_H
#define NK_CLI_DATA_H

#include "base/file.h"
#include "base/text.h"
#include "nnkiln/quantize.h"

/* image_files.c */
typedef struct Image {
    int64_t height, width;
    const uint8_t *pixels; /* red, green, blue and a byte to ignore */
    int orientation;       /* as in EXIF, from 1 to 8 */
} Image;

bool is_image(NkBytes bytes);
/* PNG, JPEG or BMP, recognised by content. */
Image read_image(NkContext *context, const char *path);

/* image_input.c */
/* One number for all channels, or one for each. None leaves the default. */
typedef struct ChannelValues {
    int count;
    double values[3];
} ChannelValues;

/* An input is (pixel * scale - mean) / std. All zeros is the default. */
typedef struct ImageOptions {
    ChannelValues scale, mean, std;
    bool bgr, stretch;
} ImageOptions;

/* The image as the input of a model. A batch of several holds it several times. */
nnkiln_tensor image_input(NkContext *context, Image image, const nnkiln_port *port,
                          const ImageOptions *options);
/* Says how pixels become that input's values. */
const char *describe_pixels(NkContext *context, const nnkiln_port *port,
                            const ImageOptions *options);

/* dataset.c */
typedef struct DataOptions {
    const char *path;
    const char *labels; /* a file, or NULL */
    bool needs_labels;  /* with no file, subfolders give them */
    int64_t limit;      /* the most samples to use, evenly spread; zero for all */
    bool is_set;        /* of files that are a sample each, even if there is just one */
    ImageOptions image;
} DataOptions;

typedef struct DataFile {
    const char *path;
    bool is_image;
    int64_t first, count; /* of its samples */
} DataFile;
typedef NK_LIST(DataFile) DataFiles;

/* Samples for the module's inputs, which last as long as the context. */
nnkiln_samples open_dataset(NkContext *context, const nnkiln_module *module,
                            const DataOptions *options, NkText *notes);

/* labels.c: the class of each sample of the files. */
const int64_t *read_labels(NkContext *context, const DataOptions *options, DataFiles files,
                           const nnkiln_module *module);

/* progress.c */
/* Draws a bar on standard error if that is a terminal. Suits nnkiln_quantize_options. */
int show_progress(void *unused, const char *stage, int64_t done, int64_t total);
void clear_progress(void *unused);

#endif
