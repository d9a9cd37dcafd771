/* The ways to choose an activation's range from its histogram. */
#include "quantize/calibration.h"

typedef struct Search {
    const NkHistogram *histogram;
    NkInterval whole; /* values beyond it count as lying at its ends */
    NkElement type;
} Search;

typedef double (*Cost)(const Search *search, NkLevels levels);

static double value_of(const Search *s, int bin) {
    double centre = (2 * (bin + 0.5) / NK_BINS - 1) * s->histogram->reach;
    return centre < s->whole.low ? s->whole.low : centre > s->whole.high ? s->whole.high : centre;
}

/* Not clipped to the levels that exist. */
static int level_of(NkLevels levels, double value) {
    return (int)floor(value / levels.scale + 0.5) + levels.zero;
}

static int clipped(NkLevels levels, int level) {
    return level < levels.low ? levels.low : level > levels.high ? levels.high : level;
}

static double squared_error(const Search *s, NkLevels levels) {
    double sum = 0;
    for (int bin = 0; bin < NK_BINS; bin++) {
        if (!s->histogram->bins[bin]) continue;
        double value = value_of(s, bin);
        int steps = clipped(levels, level_of(levels, value)) - levels.zero;
        double error = value - steps * (double)levels.scale;
        sum += (double)s->histogram->bins[bin] * error * error;
    }
    return sum;
}

/* The Kullback-Leibler divergence, times the count, of the histogram from its quantised form.
 * Each level spreads its count evenly over its bins that are in use. Clipped values join the last
 * bin inside the range in the former, and are missing from the latter. */
static double divergence(const Search *s, NkLevels levels) {
    const int64_t *bins = s->histogram->bins;
    double sum = 0, total = 0, inside = 0;
    for (int first = 0, end; first < NK_BINS; first = end) {
        int level = clipped(levels, level_of(levels, value_of(s, first)));
        double count = 0, outliers = 0, used = 0, entropy = 0, edge = 0;
        for (end = first; end < NK_BINS; end++) {
            int own = level_of(levels, value_of(s, end));
            double n = (double)bins[end];
            if (clipped(levels, own) != level) break;
            if (own != level) outliers += n;
            if (own != level || n == 0) continue;
            if (edge == 0 || level == levels.high) edge = n;
            count += n, used++, entropy += n * log(n);
        }
        if (count + outliers == 0) continue;
        entropy += (edge + outliers) * log(edge + outliers) - edge * log(fmax(edge, 1));
        sum += entropy - (count + outliers) * log(used > 0 ? count / used : 1);
        total += count + outliers, inside += count;
    }
    // Flat areas of an image make spikes, which this measure would clip almost anything to resolve.
    return inside > 0 && inside >= 0.9999 * total ? sum + total * log(inside / total) : INFINITY;
}

/* Moves each end in turn, down to an eighth of the whole. */
static NkInterval minimize(const Search *s, Cost cost) {
    enum { ROUNDS = 4, STEPS = 72, STEPS_TO_HALVE = 24 };
    NkInterval best = s->whole;
    double least = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        NkInterval trial = best;
        double *end = round % 2 ? &trial.low : &trial.high,
               limit = round % 2 ? s->whole.low : s->whole.high;
        for (int step = 0; step <= STEPS && limit != 0; step++) {
            *end = limit * exp2(-(double)step / STEPS_TO_HALVE);
            double value = cost(s, nk_activation_levels(s->type, trial.low, trial.high));
            if (value < least) least = value, best = trial;
        }
    }
    return best;
}

/* Leaves out the same share of the values at each end. */
static NkInterval percentile_range(const Search *s, double percentile) {
    const int64_t *bins = s->histogram->bins;
    int64_t total = s->histogram->zeros + s->histogram->others;
    int64_t spare = (int64_t)((double)total * (1 - percentile / 100));
    int low = 0, high = NK_BINS - 1;
    for (int64_t passed = bins[low]; passed <= spare && low < NK_BINS / 2;) passed += bins[++low];
    for (int64_t passed = bins[high]; passed <= spare && high >= NK_BINS / 2;)
        passed += bins[--high];
    return (NkInterval){fmin(value_of(s, low - 1), 0), fmax(value_of(s, high + 1), 0)};
}

/* The fewer values calibration has seen, the further new ones will go beyond them. Sixteen bits
 * have precision to spare for that. */
static NkInterval least_squares_range(const Search *s, NkInterval useful) {
    bool wide = s->type == NK_I16;
    NkInterval range = wide ? s->whole : minimize(s, squared_error);
    double room = wide ? 4 : fmin(1 + 16 / sqrt((double)s->histogram->others + 1), 2);
    return (NkInterval){fmax(room * range.low, useful.low), fmin(room * range.high, useful.high)};
}

NkInterval nk_choose_range(const NkHistogram *histogram, NkInterval useful,
                           const nnkiln_quantize_options *options) {
    Search s = {histogram,
                {fmax(histogram->least, useful.low), fmin(histogram->most, useful.high)},
                (NkElement)options->activations};
    switch (options->ranges) {
    case NNKILN_RANGES_MIN_MAX: return s.whole;
    case NNKILN_RANGES_PERCENTILE: return percentile_range(&s, options->percentile);
    case NNKILN_RANGES_KL: return minimize(&s, divergence);
    default: return least_squares_range(&s, useful);
    }
}
