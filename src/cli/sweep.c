/* nnkiln simulate --sweep: every combination of some parameters' values, and the Pareto front. */
#include "cli/simulate.h"

enum { MOST_POINTS = 4096 };

static const char *const figures[] = {
    "total_cycles", "compute_cycles", "stall_cycles", "host_cycles", "milliseconds",
    "dram_bytes",   "energy_pj",      "utilization",  "multipliers", "scratchpad_bytes"};

typedef struct Parameter {
    const char *key;
    NK_LIST(const char *) values;
} Parameter;

typedef struct Point {
    const char **values;
    double figures[NK_COUNT(figures)];
    const char *failure;
    PlotPoint *plotted;
} Point;

typedef struct Sweep {
    Arguments *arguments;
    const Session *session;
    Parameter *parameters;
    Point *points;
    int parameter_count, point_count;
    nnkiln_accelerator_options options;
    Point *current;
} Sweep;

static Parameter parse_parameter(Arguments *arguments, const char *text) {
    NkContext *context = arguments->context;
    const char *value = strchr(text, '=');
    if (!value || value == text)
        fail_usage(arguments, "--sweep takes KEY=VALUE,VALUE,..., not '%s'", text);
    Parameter parameter = {nk_format(context, "%.*s", (int)(value - text), text), {0}};
    do {
        const int length = (int)strcspn(++value, ",");
        NK_PUSH(context, parameter.values, nk_format(context, "%.*s", length, value));
        value += length;
    } while (*value);
    return parameter;
}

static void simulate_point(NkContext *context, void *data) {
    const Sweep *sweep = data;
    cJSON *report = new_report(context);
    add_simulation(context, report,
                   nnkiln_schedule_simulation(
                       make_schedule(context, sweep->session->module, &sweep->options, NULL)));
    for (int i = 0; i < NK_COUNT(figures); i++)
        sweep->current->figures[i] = cJSON_GetNumberValue(cJSON_GetObjectItem(report, figures[i]));
}

/* A design that the model does not fit is a result. A bad description is an error. */
static void simulate_points(Sweep *sweep) {
    NkContext *context = sweep->arguments->context;
    const nnkiln_accelerator_options *given = &sweep->arguments->accelerator;
    const char **changes =
        NK_NEW(context, const char *, given->change_count + sweep->parameter_count);
    for (int i = 0; i < given->change_count; i++) changes[i] = given->changes[i];
    sweep->options = *given, sweep->options.changes = changes,
    sweep->options.change_count += sweep->parameter_count;
    for (int index = 0; index < sweep->point_count; index++) {
        Point *point = sweep->current = &sweep->points[index];
        nnkiln_error error;
        point->values = NK_NEW(context, const char *, sweep->parameter_count);
        for (int i = sweep->parameter_count - 1, rest = index; i >= 0;
             rest /= sweep->parameters[i--].values.count) {
            point->values[i] =
                sweep->parameters[i].values.items[rest % sweep->parameters[i].values.count];
            changes[given->change_count + i] =
                nk_format(context, "%s=%s", sweep->parameters[i].key, point->values[i]);
        }
        const nnkiln_status status = nk_try_once(simulate_point, sweep, &error);
        if (status && status != NNKILN_UNSUPPORTED) nk_fail(context, status, "%s", error.message);
        if (status) point->failure = nk_format(context, "%s", error.message);
    }
}

static void choose_axes(Arguments *arguments, int *axes) {
    const char *given =
        arguments->simulation.pareto ? arguments->simulation.pareto : "total_cycles,energy_pj";
    NkText names = nk_text(arguments->context);
    for (int x = 0; x < NK_COUNT(figures); x++) {
        nk_print(&names, " %s", figures[x]);
        for (int y = 0; y < NK_COUNT(figures); y++)
            if (!strcmp(given, nk_format(arguments->context, "%s,%s", figures[x], figures[y])))
                return (void)(axes[0] = x, axes[1] = y);
    }
    fail_usage(arguments, "--pareto takes X,Y from:%s", names.data);
}

/* Less is better, but for utilisation. */
static bool beats(const Point *a, const Point *b, const int *axes) {
    bool better = false;
    for (int i = 0; i < 2; i++) {
        const double gain = (b->figures[axes[i]] - a->figures[axes[i]]) *
                            (strcmp(figures[axes[i]], "utilization") ? 1 : -1);
        if (gain < 0) return false;
        better |= gain > 0;
    }
    return better && !a->failure;
}

/* Returns how many points there are to plot. */
static int find_front(const Sweep *sweep, const int *axes, PlotPoint *plotted) {
    int count = 0;
    for (Point *point = sweep->points; point < sweep->points + sweep->point_count; point++) {
        NkText label = nk_text(sweep->arguments->context);
        if (point->failure) continue;
        for (int i = 0; i < sweep->parameter_count; i++)
            nk_print(&label, "%s%s", i ? ", " : "", point->values[i]);
        *(point->plotted = &plotted[count++]) =
            (PlotPoint){{point->figures[axes[0]], point->figures[axes[1]]}, true, label.data};
        for (int i = 0; i < sweep->point_count; i++)
            point->plotted->is_on_front &= !beats(&sweep->points[i], point, axes);
    }
    return count;
}

/* An apostrophe stops a spreadsheet from taking text as a formula. */
static void print_cell(NkText *csv, const char *text, const char *after) {
    const bool is_plain = !text[strcspn(text, ",\"\r\n")],
               is_formula = *text && strchr("=+-@\t\r", *text);
    nk_print(csv, "%s%s", is_plain ? "" : "\"", is_formula ? "'" : "");
    for (; *text; text++) nk_print(csv, *text == '"' ? "\"\"" : "%c", *text);
    nk_print(csv, "%s%s", is_plain ? "" : "\"", after);
}

static const char *as_csv(const Sweep *sweep) {
    NkText csv = nk_text(sweep->arguments->context);
    for (int i = 0; i < sweep->parameter_count; i++)
        print_cell(&csv, sweep->parameters[i].key, ",");
    for (int i = 0; i < NK_COUNT(figures); i++) print_cell(&csv, figures[i], ",");
    nk_print(&csv, "pareto,failure\n");
    for (const Point *point = sweep->points; point < sweep->points + sweep->point_count; point++) {
        for (int i = 0; i < sweep->parameter_count; i++) print_cell(&csv, point->values[i], ",");
        for (int i = 0; i < NK_COUNT(figures); i++)
            nk_print(&csv, point->failure ? "," : "%.12g,", point->figures[i]);
        nk_print(&csv, "%d,", point->plotted && point->plotted->is_on_front);
        print_cell(&csv, point->failure ? point->failure : "", "\n");
    }
    return csv.data;
}

static void print_json(const Sweep *sweep) {
    NkContext *context = sweep->arguments->context;
    cJSON *report = new_report(context), *array = cJSON_AddArrayToObject(report, "points");
    for (const Point *point = sweep->points; point < sweep->points + sweep->point_count; point++) {
        cJSON *entry = add_entry(array), *values = cJSON_AddObjectToObject(entry, "parameters");
        for (int i = 0; i < sweep->parameter_count; i++)
            add_text(context, values, sweep->parameters[i].key, point->values[i]);
        for (int i = 0; i < NK_COUNT(figures) && !point->failure; i++)
            cJSON_AddNumberToObject(entry, figures[i], point->figures[i]);
        cJSON_AddBoolToObject(entry, "pareto", point->plotted && point->plotted->is_on_front);
        if (point->failure) add_text(context, entry, "failure", point->failure);
    }
    print_report(context, report);
}

void run_sweep(Arguments *arguments, const Session *session) {
    NkContext *context = arguments->context;
    const SimulationOptions *o = &arguments->simulation;
    Sweep sweep = {arguments, session, NK_NEW(context, Parameter, o->sweeps.count),
                   .parameter_count = o->sweeps.count, .point_count = 1};
    int axes[2];
    choose_axes(arguments, axes);
    for (int i = 0; i < sweep.parameter_count; i++) {
        sweep.parameters[i] = parse_parameter(arguments, o->sweeps.items[i]);
        if ((int64_t)sweep.point_count * sweep.parameters[i].values.count > MOST_POINTS)
            fail_usage(arguments, "a sweep has at most %d points", MOST_POINTS);
        sweep.point_count *= sweep.parameters[i].values.count;
    }
    sweep.points = NK_NEW(context, Point, sweep.point_count);
    simulate_points(&sweep);
    PlotPoint *plotted = NK_NEW(context, PlotPoint, sweep.point_count);
    const int count = find_front(&sweep, axes, plotted);
    if (!count)
        nk_fail(context, NNKILN_UNSUPPORTED,
                "the model fits no point of the sweep; at the last, %s",
                sweep.points[sweep.point_count - 1].failure);
    NkOutput *csv = o->csv ? write_file(context, o->csv, as_csv(&sweep)) : NULL;
    if (o->plot)
        nk_output_publish(
            write_file(context, o->plot,
                       plot_points(context, plotted, count,
                                   (const char *[]){figures[axes[0]], figures[axes[1]]})));
    if (csv) nk_output_publish(csv);
    if (arguments->json)
        print_json(&sweep);
    else if (!csv)
        fputs(as_csv(&sweep), stdout);
}
