/* Draws a sweep's points and their Pareto front. */
#include "cli/simulate.h"

#include <stdlib.h>

enum { WIDTH = 800, HEIGHT = 500, LEFT = 90, RIGHT = 130, TOP = 30, BOTTOM = 60 };

/* From the logarithms of values to pixels. */
typedef struct Scale {
    double low, high, from, to;
} Scale;

static double logarithm(double value) { return log10(fmax(value, 1e-6)); }
static double place(Scale s, double value) {
    return s.from + (logarithm(value) - s.low) / (s.high - s.low) * (s.to - s.from);
}

static Scale scale_for(const PlotPoint *points, int count, int axis) {
    Scale s = {INFINITY, -INFINITY, axis ? HEIGHT - BOTTOM : LEFT, axis ? TOP : WIDTH - RIGHT};
    for (int i = 0; i < count; i++)
        s.low = fmin(s.low, logarithm(points[i].at[axis])),
        s.high = fmax(s.high, logarithm(points[i].at[axis]));
    const double margin = fmax(0.05 * (s.high - s.low), 0.01);
    return s.low -= margin, s.high += margin, s;
}

/* Even steps, each rounded to as few digits as keep them apart. */
static void draw_axis(NkText *svg, Scale s, int axis, const char *name) {
    enum { TICKS = 6 };
    const int digits = s.high - s.low > 2.5 ? 1 : s.high - s.low > 0.3 ? 2 : 3;
    for (int i = 0; i < TICKS; i++) {
        const char *label = nk_format(svg->context, "%.*g", digits,
                                      pow(10, s.low + (s.high - s.low) * (i + 0.5) / TICKS));
        const double at = place(s, strtod(label, NULL));
        if (axis)
            nk_print(svg,
                     "<path d='M%d %.1fH%d' stroke='#ddd'/><text x='%d' y='%.1f' "
                     "text-anchor='end'>%s</text>\n",
                     LEFT, at, WIDTH - RIGHT, LEFT - 8, at + 4, label);
        else
            nk_print(svg,
                     "<path d='M%.1f %dV%d' stroke='#ddd'/><text x='%.1f' y='%d' "
                     "text-anchor='middle'>%s</text>\n",
                     at, TOP, HEIGHT - BOTTOM, at, HEIGHT - BOTTOM + 18, label);
    }
    nk_print(svg,
             "<text transform='translate(%d %d) rotate(%d)' text-anchor='middle' font-size='14'>%s "
             "(logarithmic)</text>\n",
             axis ? 18 : (LEFT + WIDTH - RIGHT) / 2,
             axis ? (TOP + HEIGHT - BOTTOM) / 2 : HEIGHT - 14, -90 * axis, name);
}

static int from_the_left(const void *a, const void *b) {
    const double *first = ((const PlotPoint *)a)->at, *second = ((const PlotPoint *)b)->at;
    return (*first > *second) - (*first < *second);
}

const char *plot_points(NkContext *context, const PlotPoint *given, int count,
                        const char *const axes[2]) {
    PlotPoint *points = nk_duplicate(context, given, (size_t)count * sizeof *given);
    const Scale x = scale_for(points, count, 0), y = scale_for(points, count, 1);
    NkText svg = nk_text(context), front = nk_text(context), marks = nk_text(context);
    double labelled_at = -INFINITY;
    qsort(points, (size_t)count, sizeof *points, from_the_left);
    nk_print(&svg,
             "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 %d %d' font-family='sans-serif' "
             "font-size='12'>\n<rect width='100%%' height='100%%' fill='white'/>\n",
             WIDTH, HEIGHT);
    draw_axis(&svg, x, 0, axes[0]), draw_axis(&svg, y, 1, axes[1]);
    for (const PlotPoint *p = points; p < points + count; p++) {
        const double across = place(x, p->at[0]), down = place(y, p->at[1]);
        nk_print(&marks, "<circle cx='%.1f' cy='%.1f' r='4' fill='%s'><title>", across, down,
                 p->is_on_front ? "#c0392b" : "#8aa");
        nk_print(&marks, "%s</title></circle>\n", as_markup(context, p->label));
        if (!p->is_on_front) continue;
        nk_print(&front, "%.1f,%.1f ", across, down);
        if (fabs(down - labelled_at) < 13) continue; // it would cover the last label
        nk_print(&marks, "<text x='%.1f' y='%.1f' fill='#c0392b'>", across + 7,
                 (labelled_at = down) - 5);
        nk_print(&marks, "%s</text>\n", as_markup(context, p->label));
    }
    nk_print(&svg, "<polyline points='%s' fill='none' stroke='#c0392b'/>\n%s</svg>\n", front.data,
             marks.data);
    return svg.data;
}
