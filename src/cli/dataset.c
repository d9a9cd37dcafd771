/* Calibration samples from a folder or a file. Only one file is open at a time, and only one
 * sample is in memory. */
#include "cli/cli.h"

#include <errno.h>
#include <fts.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

/* An array that holds `count` values of one input. A single value serves every sample. */
typedef struct Stack {
    NkBytes npy;
    nnkiln_tensor sample; /* with no data */
    int64_t count;
} Stack;

typedef struct Dataset {
    const nnkiln_module *module;
    DataOptions options;
    DataFiles files;
    int64_t total, used;
    const int64_t *labels;
    NkContext file_memory, sample_memory;
    const DataFile *open_file;
    Stack *stacks; /* of that file, one for each input */
} Dataset;

static bool has_extension(const char *path, const char *extensions) {
    const char *dot = strrchr(path, '.'), *found = dot ? strcasestr(extensions, dot) : NULL;
    return found && found[strlen(dot)] == ' ';
}

static int by_name(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void close_walk(void *walk) { fts_close(walk); }

/* Hidden files are left out, and so are those of other kinds, which are counted. */
static DataFiles find_files(NkContext *context, const char *path, int *ignored) {
    DataFiles files = {0};
    FTS *walk = fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name);
    if (!walk) nk_fail_system(context, "open", path);
    nk_defer(context, close_walk, walk);
    for (FTSENT *entry; (entry = fts_read(walk));) {
        const char *name = entry->fts_name;
        bool is_picture = has_extension(name, ".png .jpg .jpeg .bmp ");
        if (entry->fts_level && *name == '.')
            fts_set(walk, entry, FTS_SKIP);
        else if ((errno = entry->fts_errno))
            nk_fail_system(context, "open", entry->fts_path);
        else if (S_ISDIR(entry->fts_statp->st_mode))
            continue;
        else if (is_picture || !entry->fts_level || has_extension(name, ".npy .npz "))
            NK_PUSH(context, files,
                    (DataFile){nk_format(context, "%s", entry->fts_path), is_picture, .count = 1});
        else
            ++*ignored;
    }
    return files;
}

/* An array may be a sample, lack the batch axis, or hold many along a new or the batch axis. In a
 * set of files, an array with a free batch axis is one sample, however long. */
static Stack stack_of(NkContext *context, NkBytes npy, const nnkiln_port *port, bool is_alone) {
    nnkiln_tensor whole = npy_shape(context, npy);
    Stack stack = {npy, whole, 1};
    int extra = whole.rank - port->rank;
    if (extra == 1 || extra == -1) {
        stack.sample.rank = port->rank, stack.count = extra == 1 ? whole.shape[0] : 1;
        for (int i = 0; i < port->rank; i++)
            stack.sample.shape[i] = i + extra < 0 ? 1 : whole.shape[i + extra];
    } else if (!extra && port->rank && (is_alone || port->shape[0] > 0)) {
        int64_t batch = port->shape[0] > 0 ? port->shape[0] : 1;
        if (whole.shape[0] >= batch) stack.sample.shape[0] = batch;
        stack.count = whole.shape[0] / batch;
    }
    bool fits = stack.sample.rank == port->rank && stack.count > 0;
    for (int i = 0; fits && i < port->rank; i++)
        fits = port->shape[i] < 0 || port->shape[i] == stack.sample.shape[i];
    if (!fits)
        nk_fail(context, NNKILN_BAD_INPUT,
                "an array of shape %s holds no samples for input '%s', whose shape is %s",
                nk_sizes_text(context, whole.shape, whole.rank), port->name,
                nk_sizes_text(context, port->shape, port->rank));
    return stack;
}

static NkBytes array_for(NkContext *context, NamedArrays arrays, const nnkiln_module *module,
                         int input) {
    const char *name = nnkiln_input(module, input)->name,
               *by_position = nk_format(context, "arr_%d", input);
    if (arrays.count == 1 && nnkiln_input_count(module) == 1) return arrays.items[0].npy;
    for (int i = 0; i < arrays.count; i++)
        if (!strcmp(arrays.items[i].name, name) || !strcmp(arrays.items[i].name, by_position))
            return arrays.items[i].npy;
    nk_fail(context, NNKILN_BAD_INPUT,
            "there is no array for input '%s'; an .npz needs one under each input's name", name);
}

typedef struct Reading {
    Dataset *set;
    DataFile *file;
    int64_t position; /* in the file */
    nnkiln_tensor *inputs;
} Reading;

static void open_arrays(NkContext *context, void *data) {
    Dataset *set = ((Reading *)data)->set;
    DataFile *file = ((Reading *)data)->file;
    NamedArrays arrays = read_arrays(context, file->path);
    context->file = file->path, file->count = 1;
    set->stacks = NK_NEW(context, Stack, nnkiln_input_count(set->module));
    for (int i = 0; i < nnkiln_input_count(set->module); i++) {
        Stack stack = set->stacks[i] = stack_of(context, array_for(context, arrays, set->module, i),
                                                nnkiln_input(set->module, i), !set->options.is_set);
        if (stack.count != 1 && file->count != 1 && stack.count != file->count)
            nk_fail(context, NNKILN_BAD_INPUT, "one array holds %lld samples, and another %lld",
                    (long long)file->count, (long long)stack.count);
        if (stack.count > 1) file->count = stack.count;
    }
    set->open_file = file;
}

static nnkiln_status switch_file(Reading *reading, nnkiln_error *error) {
    Dataset *set = reading->set;
    if (reading->file->is_image || set->open_file == reading->file) return NNKILN_OK;
    nk_release(&set->file_memory), set->open_file = NULL;
    return nk_try(&set->file_memory, open_arrays, reading, error);
}

static void load_sample(NkContext *context, void *data) {
    const Reading *r = data;
    const nnkiln_module *module = r->set->module;
    if (r->file->is_image) {
        *r->inputs = image_input(context, read_image(context, r->file->path),
                                 nnkiln_input(module, 0), &r->set->options.image);
        return;
    }
    context->file = r->file->path;
    for (int i = 0; i < nnkiln_input_count(module); i++) {
        const Stack *stack = &r->set->stacks[i];
        nnkiln_tensor sample =
            npy_part(context, stack->npy, stack->sample, stack->count > 1 ? r->position : 0);
        r->inputs[i] = convert_tensor(context, sample, nnkiln_input(module, i)->element);
        forget_pages(stack->npy);
    }
}

static DataFile *file_with(const Dataset *set, int64_t index) {
    int low = 0, high = set->files.count;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        *(set->files.items[middle].first <= index ? &low : &high) = middle;
    }
    return &set->files.items[low];
}

static nnkiln_status read_sample(void *data, int64_t index, nnkiln_tensor *inputs, int64_t *label,
                                 nnkiln_error *error) {
    Dataset *set = data;
    index = index * set->total / set->used;
    DataFile *file = file_with(set, index);
    Reading reading = {set, file, index - file->first, inputs};
    if (set->labels) *label = set->labels[index];
    nk_release(&set->sample_memory);
    nnkiln_status status = switch_file(&reading, error);
    return status ? status : nk_try(&set->sample_memory, load_sample, &reading, error);
}

static void close_dataset(void *data) {
    Dataset *set = data;
    nk_release(&set->sample_memory), nk_release(&set->file_memory);
}

static void count_samples(NkContext *context, Dataset *set, NkText *notes) {
    bool has_images = false;
    for (DataFile *file = set->files.items; file < set->files.items + set->files.count; file++) {
        nk_check(context, switch_file(&(Reading){set, .file = file}, context->error));
        file->first = set->total, set->total += file->count, has_images |= file->is_image;
    }
    if (has_images && nnkiln_input_count(set->module) != 1)
        nk_fail(context, NNKILN_BAD_INPUT,
                "images suit a model with one input, and this has %d; use .npz files, or --pin",
                nnkiln_input_count(set->module));
    if (has_images)
        nk_print(notes, "reading images as %s\n",
                 describe_pixels(context, nnkiln_input(set->module, 0), &set->options.image));
}

nnkiln_samples open_dataset(NkContext *context, const nnkiln_module *module,
                            const DataOptions *options, NkText *notes) {
    Dataset *set = NK_NEW(context, Dataset, 1);
    int ignored = 0;
    *set = (Dataset){module, *options, .files = find_files(context, options->path, &ignored)};
    nk_defer(context, close_dataset, set);
    if (!set->files.count)
        nk_fail(context, NNKILN_BAD_INPUT, "the folder '%s' %s", options->path,
                ignored ? "holds no .png, .jpg, .bmp, .npy or .npz files" : "is empty");
    if (ignored)
        nk_print(notes, "ignoring %d file(s) that are neither images nor arrays\n", ignored);
    set->options.is_set |= set->files.count > 1;
    count_samples(context, set, notes);
    if (options->labels || options->needs_labels)
        set->labels = read_labels(context, options, set->files, module);
    set->used = options->limit > 0 && options->limit < set->total ? options->limit : set->total;
    return (nnkiln_samples){set->used, read_sample, set};
}
