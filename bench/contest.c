/* contest THREADS PRECISION TARGET ROUNDS SECONDS MODEL
 *
 * Reads the files `ports` and `inputs`, and writes each contestant's outputs to a file of its name.
 * Then the contestants take turns of SECONDS each, and it prints their median times. With no rounds
 * it prints when the first result was ready, by the monotonic clock, and the peak of its memory. */
#include "contest.h"

#include "base/file.h"
#include "vm/objects.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_SAMPLES = 100000 };

typedef struct Contestant {
    const char *name;
    Run (*start)(Task *task);
    Run run;
    double *samples;
    int count;
} Contestant;

static Task task;

void give_up(const char *message) {
    fprintf(stderr, "%s\n", message);
    _Exit(1);
}

/* The pause lets the last contestant's threads stop spinning. Quick runs are timed in batches. */
static void take_turn(Contestant *c, double seconds) {
    usleep(task.threads > 1 ? 100000 : 0);
    int calls = 0;
    for (double start = nk_seconds(); nk_seconds() - start < seconds / 3 || calls < 2; calls++)
        c->run();
    int batch = 1 + calls / 300;
    double start = nk_seconds();
    for (int i = 0; (i < 3 || nk_seconds() - start < seconds) && c->count < MAX_SAMPLES; i++) {
        double before = nk_seconds();
        for (int j = 0; j < batch; j++) c->run();
        c->samples[c->count++] = (nk_seconds() - before) / batch;
    }
}

static char *text_of(NkContext *context, const char *path) {
    NkBytes bytes = nk_map_file(context, path);
    return nk_format(context, "%.*s", (int)bytes.size, (const char *)bytes.data);
}

/* The count, and then for each port its element, rank, sizes and name. */
static void read_ports(NkContext *context, char **text, Ports *ports) {
    ports->count = (int)strtol(*text, text, 10);
    if (ports->count > MAX_PORTS) give_up("the model has too many ports");
    for (int i = 0; i < ports->count; i++) {
        nnkiln_tensor *tensor = &ports->tensors[i];
        tensor->element = (nnkiln_element)strtol(*text, text, 10);
        tensor->rank = (int)strtol(*text, text, 10);
        for (int axis = 0; axis < tensor->rank; axis++)
            tensor->shape[axis] = strtol(*text, text, 10);
        tensor->data = nk_allocate(context, nnkiln_tensor_bytes(tensor) + 64, 1);
        ports->names[i] = strsep(text, "\n") + 1;
    }
}

static void load_ports(NkContext *context) {
    char *text = text_of(context, "ports");
    read_ports(context, &text, &task.inputs);
    read_ports(context, &text, &task.outputs);
    FILE *file = fopen("inputs", "rb");
    if (!file) give_up("there are no inputs");
    for (nnkiln_tensor *input = task.inputs.tensors;
         input < task.inputs.tensors + task.inputs.count; input++)
        if (fread(input->data, 1, nnkiln_tensor_bytes(input), file) != nnkiln_tensor_bytes(input))
            give_up("the inputs are too short");
    fclose(file);
}

static void report_first_result(void) {
    printf("ready %.9f\n", nk_seconds());
    FILE *status = fopen("/proc/self/status", "r");
    for (char line[256]; status && fgets(line, sizeof line, status);)
        if (!strncmp(line, "VmHWM:", 6)) printf("peak %ld\n", strtol(line + 6, NULL, 10) * 1024);
    if (status) fclose(status);
}

static void enter(NkContext *context, Contestant *c, bool only_once) {
    const nnkiln_tensor *outputs = task.outputs.tensors;
    c->run = c->start(&task), c->samples = NK_NEW(context, double, MAX_SAMPLES);
    for (int i = 0; i < task.outputs.count && !only_once; i++)
        memset(outputs[i].data, 0xFF, nnkiln_tensor_bytes(&outputs[i]));
    c->run();
    if (only_once) report_first_result();
    NkOutput *output = nk_output_open(context, c->name);
    for (int i = 0; i < task.outputs.count; i++)
        nk_output_write(output, outputs[i].data, nnkiln_tensor_bytes(&outputs[i]));
    nk_output_publish(output);
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void hold_contest(NkContext *context, void *data) {
    char **arguments = data;
#define ENTRY(who) {.name = #who, .start = start_##who},
    Contestant all[] = {CONTESTANTS(ENTRY)}, *end = all;
    long rounds = strtol(arguments[4], NULL, 10);
    task = (Task){(int)strtol(arguments[1], NULL, 10), arguments[2],
                  .target = *arguments[3] ? arguments[3] : NULL, arguments[6], context};
    load_ports(context);
    for (int i = 0; i < NK_COUNT(all); i++)
        if (all[i].start) *end = all[i], enter(context, end++, !rounds);
    for (long round = 0; round < rounds; round++)
        for (Contestant *c = all; c < end; c++) take_turn(c, strtod(arguments[5], NULL));
    for (Contestant *c = all; c < end && rounds; c++) {
        qsort(c->samples, (size_t)c->count, sizeof(double), by_value);
        printf("%s %.9g\n", c->name, c->samples[c->count / 2]);
    }
    fflush(stdout);
    _Exit(0); // the peers still hold the buffers
}

int main(int count, char **arguments) {
    nnkiln_error error;
    if (count == 7 && nk_try_once(hold_contest, arguments, &error)) give_up(error.message);
    return 2;
}
