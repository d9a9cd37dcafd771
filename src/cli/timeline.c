#include "cli/simulate.h"

/* Past this many events of tiles, Perfetto would take minutes, so only layers and the host follow.
 */
enum { MOST_TILE_EVENTS = 2000000 };

struct Timeline {
    NkContext *context;
    NK_LIST(nnkiln_event) events;
    int accelerators;
};

Timeline *new_timeline(NkContext *context) {
    return nk_duplicate(context, &(Timeline){context, .accelerators = 0}, sizeof(Timeline));
}

void add_to_timeline(void *timeline, const nnkiln_event *event) {
    Timeline *t = timeline;
    if (event->activity >= NNKILN_COMPUTE && t->events.count >= MOST_TILE_EVENTS) return;
    if (event->activity >= NNKILN_COMPUTE && event->accelerator >= t->accelerators)
        t->accelerators = event->accelerator + 1;
    NK_PUSH(t->context, t->events, *event);
}

/* The layers, the host, and then each accelerator's compute and DMA. */
static int track_of(const nnkiln_event *e) {
    return 1 + (e->activity < NNKILN_COMPUTE
                    ? (int)e->activity
                    : 2 + 2 * e->accelerator + (e->activity > NNKILN_COMPUTE));
}

static void write_text(NkOutput *output, NkText *text) {
    nk_output_write(output, text->data, text->length), text->length = 0;
}

static const char *quoted(NkContext *context, const char *name) {
    cJSON *holder = new_report(context);
    add_text(context, holder, "", name);
    char *json = cJSON_PrintUnformatted(holder->child);
    if (!json) nk_fail(context, NNKILN_OUT_OF_MEMORY, "out of memory");
    nk_defer(context, cJSON_free, json);
    return json;
}

/* Times are whole nanoseconds, so that rounding never makes neighbours overlap. */
void write_timeline(const Timeline *t, const char *path, double clock_mhz) {
    static const char *const verbs[] = {NULL, NULL, "\"compute\"", "\"load\"", "\"store\""};
    NkOutput *output = nk_output_open(t->context, path);
    NkText text = nk_text(t->context);
    const char *layer = NULL, *name = NULL;
    nk_print(&text, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{\"ph\":\"M\",\"pid\":1,"
                    "\"name\":\"process_name\",\"args\":{\"name\":\"nnkiln\"}}");
    for (int track = 0; track < 2 + 2 * t->accelerators; track++)
        nk_print(&text,
                 ",\n{\"ph\":\"M\",\"pid\":1,\"tid\":%d,\"name\":\"thread_name\",\"args\":{"
                 "\"name\":\"%s\"}}",
                 track + 1,
                 track < 2 ? (track ? "host" : "layers")
                           : nk_format(t->context, "accelerator %d %s", track / 2 - 1,
                                       track % 2 ? "DMA" : "compute"));
    for (int i = 0; i < t->events.count; i++) {
        const nnkiln_event *e = &t->events.items[i];
        const long long start = llround(e->start * 1e3 / clock_mhz),
                        length = llround((e->start + e->cycles) * 1e3 / clock_mhz) - start;
        if (e->layer != layer) name = quoted(t->context, layer = e->layer);
        nk_print(&text,
                 ",\n{\"ph\":\"X\",\"pid\":1,\"tid\":%d,\"name\":%s,\"ts\":%lld.%03lld,\"dur\":%"
                 "lld.%03lld,\"args\":{\"cycles\":%lld,\"bytes\":%lld}}",
                 track_of(e), verbs[e->activity] ? verbs[e->activity] : name, start / 1000,
                 start % 1000, length / 1000, length % 1000, llround(e->cycles),
                 (long long)e->bytes);
        write_text(output, &text);
    }
    nk_print(&text, "\n]}\n"), write_text(output, &text), nk_output_publish(output);
}
