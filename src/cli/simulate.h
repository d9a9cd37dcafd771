/* What the parts of `nnkiln simulate` share. */
#ifndef NK_CLI_SIMULATE_H
#define NK_CLI_SIMULATE_H

#include "cli/cli.h"

/* simulation_report.c. The schedule lasts as long as the context. */
const nnkiln_schedule *make_schedule(NkContext *context, const nnkiln_module *module,
                                     const nnkiln_accelerator_options *options,
                                     const char *timeline_path);
void add_simulation(NkContext *context, cJSON *report, const nnkiln_simulation *s);
void print_simulation(NkContext *context, const nnkiln_simulation *s);
/* What would surprise a reader of the figures, a line each; may be empty. */
const char *simulation_notes(NkContext *context, const nnkiln_simulation *s);

/* timeline.c: a file in the Trace Event format, which Perfetto opens. */
typedef struct Timeline Timeline;
Timeline *new_timeline(NkContext *context);
void add_to_timeline(void *timeline, const nnkiln_event *event);
void write_timeline(const Timeline *timeline, const char *path, double clock_mhz);

/* sweep.c, plot.c */
typedef struct PlotPoint {
    double at[2];
    bool is_on_front;
    const char *label;
} PlotPoint;

void run_sweep(Arguments *arguments, const Session *session);
/* An SVG with logarithmic axes. */
const char *plot_points(NkContext *context, const PlotPoint *points, int count,
                        const char *const axes[2]);

#endif
