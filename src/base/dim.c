#include "base/dim.h"

#include "base/text.h"

#include <string.h>

enum { MAX_TERMS = 64, MAX_DEPTH = 256, MAX_TEXT = 200 };

/* A polynomial being built, with its terms in canonical order. */
typedef struct Draft {
    int64_t constant;
    int count;
    NkTerm terms[MAX_TERMS];
} Draft;

static NkDimPool *pool_of(const NkTerm *term) { return term->factors[0]->pool; }

static _Noreturn void too_complex(const NkDimPool *pool) {
    nk_fail(pool->context, NNKILN_UNSUPPORTED,
            "a dynamic dimension is too complex to track; fix it with --shape or --dim");
}

static int degree(const NkTerm *term) {
    int count = 0;
    while (count < NK_MAX_DEGREE && term->factors[count]) count++;
    return count;
}

static int compare_factors(const NkTerm *a, const NkTerm *b) {
    for (int i = 0; i < NK_MAX_DEGREE; i++) {
        const NkAtom *x = a->factors[i], *y = b->factors[i];
        if (x != y) return (x ? x->id : -1) - (y ? y->id : -1);
    }
    return 0;
}

static void add_term(Draft *draft, NkTerm term) {
    if (!term.factors[0]) draft->constant = nk_size_add(draft->constant, term.coefficient);
    if (!term.factors[0] || !term.coefficient) return;
    int at = 0;
    while (at < draft->count && compare_factors(&draft->terms[at], &term) < 0) at++;
    NkTerm *place = &draft->terms[at];
    if (at < draft->count && !compare_factors(place, &term)) {
        place->coefficient = nk_size_add(place->coefficient, term.coefficient);
        if (!place->coefficient)
            memmove(place, place + 1, (size_t)(--draft->count - at) * sizeof term);
        return;
    }
    if (draft->count == MAX_TERMS) too_complex(pool_of(&term));
    memmove(place + 1, place, (size_t)(draft->count++ - at) * sizeof term);
    *place = term;
}

/* The constant counts as a last term with no factors. */
static int term_count(NkDim a) { return a.sum ? a.sum->count + 1 : 1; }
static NkTerm term_at(NkDim a, int index) {
    return a.sum && index < a.sum->count ? a.sum->terms[index] : (NkTerm){a.constant, {NULL}};
}

static NkRange add_ranges(NkRange a, NkRange b) {
    return (NkRange){nk_size_add(a.low, b.low), nk_size_add(a.high, b.high),
                     nk_size_add(a.typical, b.typical)};
}

/* For an operation that is monotonic in each argument. */
static NkRange combine_ranges(int64_t (*apply)(int64_t, int64_t), NkRange a, NkRange b) {
    int64_t p = apply(a.low, b.low), q = apply(a.low, b.high);
    int64_t r = apply(a.high, b.low), s = apply(a.high, b.high);
    return (NkRange){nk_size_min(nk_size_min(p, q), nk_size_min(r, s)),
                     nk_size_max(nk_size_max(p, q), nk_size_max(r, s)),
                     apply(a.typical, b.typical)};
}

NkRange nk_dim_range(NkDim a) {
    NkRange constant = {a.constant, a.constant, a.constant};
    return a.sum ? add_ranges(a.sum->range, constant) : constant;
}

static const NkSum *new_sum(NkContext *context, const Draft *draft) {
    NkSum *sum = nk_allocate(context, 1, sizeof *sum + (size_t)draft->count * sizeof(NkTerm));
    for (; sum->count < draft->count; sum->count++) {
        const NkTerm *term = &draft->terms[sum->count];
        NkRange range = {term->coefficient, term->coefficient, term->coefficient};
        for (int i = 0; i < degree(term); i++) {
            range = combine_ranges(nk_size_mul, range, term->factors[i]->range);
            sum->late |= term->factors[i]->late;
            sum->depth = (int)nk_size_max(sum->depth, term->factors[i]->depth);
        }
        sum->range = add_ranges(sum->range, range);
        sum->terms[sum->count] = *term;
    }
    return sum;
}

static NkDim intern(const Draft *draft) {
    if (!draft->count) return nk_dim(draft->constant);
    NkDimPool *pool = pool_of(draft->terms);
    void **entry =
        nk_entry(pool->context, &pool->sums, draft->terms, (size_t)draft->count * sizeof(NkTerm));
    if (!*entry) *entry = (void *)new_sum(pool->context, draft);
    return (NkDim){draft->constant, *entry};
}

static NkDim atom_dim(const NkAtom *atom) { return intern(&(Draft){0, 1, {{1, {atom}}}}); }

static NkAtom *new_atom(NkDimPool *pool, NkAtom atom) {
    if (atom.depth > MAX_DEPTH) too_complex(pool);
    atom.id = pool->atom_count++;
    atom.pool = pool;
    return nk_duplicate(pool->context, &atom, sizeof atom);
}

NkDim nk_dim_symbol(NkDimPool *pool, const char *name, NkRange range) {
    return atom_dim(new_atom(pool, (NkAtom){.kind = NK_ATOM_SYMBOL, .name = name, .range = range}));
}

NkDim nk_dim_late_symbol(NkDimPool *pool, NkRange range, const NkDim *bound) {
    NkAtom atom = {.kind = NK_ATOM_SYMBOL,
                   .name = nk_format(pool->context, "data%d", pool->atom_count),
                   .range = range,
                   .late = true};
    if (bound) atom.bound = nk_duplicate(pool->context, bound, sizeof *bound);
    return atom_dim(new_atom(pool, atom));
}

static NkDim opaque(NkAtomKind kind, NkDim a, NkDim b, NkRange range) {
    if (range.low == range.high) return nk_dim(range.low);
    NkDimPool *pool = pool_of((a.sum ? a.sum : b.sum)->terms);
    int64_t key[] = {kind, a.constant, (intptr_t)a.sum, b.constant, (intptr_t)b.sum};
    void **entry = nk_entry(pool->context, &pool->atoms, key, sizeof key);
    int depth = 1 + (int)nk_size_max(a.sum ? a.sum->depth : 0, b.sum ? b.sum->depth : 0);
    if (!*entry)
        *entry = new_atom(pool, (NkAtom){kind, 0, depth, a, b, range,
                                         .late = nk_dim_is_late(a) || nk_dim_is_late(b)});
    return atom_dim(*entry);
}

NkDim nk_dim_add(NkDim a, NkDim b) {
    if (!a.sum || !b.sum)
        return (NkDim){nk_size_add(a.constant, b.constant), a.sum ? a.sum : b.sum};
    Draft draft = {0};
    for (int i = 0; i < term_count(a); i++) add_term(&draft, term_at(a, i));
    for (int i = 0; i < term_count(b); i++) add_term(&draft, term_at(b, i));
    return intern(&draft);
}

NkDim nk_dim_sub(NkDim a, NkDim b) { return nk_dim_add(a, nk_dim_times(b, -1)); }

static NkTerm multiply_terms(NkTerm a, NkTerm b) {
    a.coefficient = nk_size_mul(a.coefficient, b.coefficient);
    for (int i = 0; i < degree(&b); i++) {
        int at = degree(&a);
        if (at == NK_MAX_DEGREE) too_complex(pool_of(&a));
        for (; at && a.factors[at - 1]->id > b.factors[i]->id; at--)
            a.factors[at] = a.factors[at - 1];
        a.factors[at] = b.factors[i];
    }
    return a;
}

NkDim nk_dim_mul(NkDim a, NkDim b) {
    if (!a.sum && !b.sum) return nk_dim(nk_size_mul(a.constant, b.constant));
    Draft draft = {0};
    for (int i = 0; i < term_count(a); i++)
        for (int j = 0; j < term_count(b); j++)
            add_term(&draft, multiply_terms(term_at(a, i), term_at(b, j)));
    return intern(&draft);
}

static bool divide_term(NkTerm *term, NkTerm divisor) {
    if (term->coefficient % divisor.coefficient) return false;
    NkTerm quotient = {term->coefficient / divisor.coefficient, {NULL}};
    int kept = 0, cancelled = 0;
    for (int i = 0; i < degree(term); i++) {
        if (term->factors[i] == divisor.factors[cancelled])
            cancelled++;
        else
            quotient.factors[kept++] = term->factors[i];
    }
    if (cancelled < degree(&divisor)) return false;
    *term = quotient;
    return true;
}

/* The term of highest degree, which is what long division cancels first. */
static NkTerm leading_term(NkDim a) {
    NkTerm best = term_at(a, 0);
    for (int i = 1; i < term_count(a); i++) {
        NkTerm term = term_at(a, i);
        if (degree(&term) >= degree(&best)) best = term;
    }
    return best;
}

static bool divide_exactly(NkDim a, NkDim b, NkDim *quotient) {
    *quotient = nk_dim(0);
    for (int step = 0; step < MAX_TERMS && !nk_dim_is(a, 0); step++) {
        NkTerm term = leading_term(a);
        if (!divide_term(&term, leading_term(b))) return false;
        Draft draft = {0};
        add_term(&draft, term);
        *quotient = nk_dim_add(*quotient, intern(&draft));
        a = nk_dim_sub(a, nk_dim_mul(intern(&draft), b));
    }
    return nk_dim_is(a, 0);
}

/* The atom of a dimension that is one atom plus a constant. */
static const NkAtom *sole_atom(NkDim a) {
    if (!a.sum || a.sum->count != 1) return NULL;
    const NkTerm *term = a.sum->terms;
    return term->coefficient == 1 && degree(term) == 1 ? term->factors[0] : NULL;
}

static NkDim divide_by_constant(NkDim a, int64_t divisor) {
    int64_t whole_part = nk_size_div(a.constant, divisor);
    Draft whole = {.constant = whole_part}, rest = {.constant = a.constant - whole_part * divisor};
    for (int i = 0; i < a.sum->count; i++) {
        NkTerm term = a.sum->terms[i];
        bool divides = divide_term(&term, (NkTerm){divisor, {NULL}});
        add_term(divides ? &whole : &rest, term);
    }
    NkDim left = intern(&rest), right = nk_dim(divisor);
    const NkAtom *inner = sole_atom(left);
    NkDim fraction;
    if (inner && inner->kind == NK_ATOM_DIV && !inner->right.sum && inner->right.constant > 0)
        fraction = nk_dim_div(nk_dim_add(inner->left, nk_dim_times(inner->right, left.constant)),
                              nk_dim_mul(inner->right, right));
    else
        fraction = opaque(NK_ATOM_DIV, left, right,
                          combine_ranges(nk_size_div, nk_dim_range(left), nk_dim_range(right)));
    return nk_dim_add(intern(&whole), fraction);
}

NkDim nk_dim_div(NkDim a, NkDim b) {
    if ((!a.sum && !b.sum) || nk_dim_is(b, 0)) return nk_dim(nk_size_div(a.constant, b.constant));
    if (!b.sum && b.constant > 0) return divide_by_constant(a, b.constant);
    NkDim quotient;
    if (divide_exactly(a, b, &quotient)) return quotient;
    NkRange left = nk_dim_range(a), right = nk_dim_range(b);
    NkRange range = combine_ranges(nk_size_div, left, right);
    if (right.low <= 0 && right.high >= 0) {
        range.high = nk_size_max(left.high, -left.low);
        range.low = left.low >= 0 && right.low == 0 ? 0 : -range.high;
    }
    return opaque(NK_ATOM_DIV, a, b, range);
}

/* Whether `a` is a min or max, as `kind` says, that already includes `b`. */
static bool includes(NkAtomKind kind, NkDim a, NkDim b) {
    const NkAtom *atom = a.constant ? NULL : sole_atom(a);
    return atom && atom->kind == kind &&
           (nk_dim_equal(atom->left, b) || nk_dim_equal(atom->right, b));
}

static NkDim extreme(NkAtomKind kind, NkDim a, NkDim b) {
    bool least = kind == NK_ATOM_MIN;
    NkAtomKind opposite = least ? NK_ATOM_MAX : NK_ATOM_MIN;
    NkRange difference = nk_dim_range(nk_dim_sub(a, b));
    if (difference.high <= 0) return least ? a : b;
    if (difference.low >= 0) return least ? b : a;
    if (includes(kind, a, b) || includes(opposite, b, a)) return a;
    if (includes(kind, b, a) || includes(opposite, a, b)) return b;
    NkRange range =
        combine_ranges(least ? nk_size_min : nk_size_max, nk_dim_range(a), nk_dim_range(b));
    NkTerm first = term_at(a, 0), second = term_at(b, 0);
    return compare_factors(&first, &second) > 0 ? opaque(kind, a, b, range)
                                                : opaque(kind, b, a, range);
}

NkDim nk_dim_min(NkDim a, NkDim b) { return extreme(NK_ATOM_MIN, a, b); }
NkDim nk_dim_max(NkDim a, NkDim b) { return extreme(NK_ATOM_MAX, a, b); }

static bool bound_of_dim(NkDim a, NkDim *bound, int *fuel);

static bool bound_of_atom(const NkAtom *atom, NkDim *bound, int *fuel) {
    enum { SMALL = 1 << 16 };
    NkDim left, right;
    if (!atom->late) return *bound = atom_dim(atom), true;
    if (atom->bound) return *bound = *atom->bound, true;
    bool composite = atom->kind != NK_ATOM_SYMBOL && --*fuel > 0;
    bool has_left = composite && bound_of_dim(atom->left, &left, fuel),
         has_right = composite && bound_of_dim(atom->right, &right, fuel);
    if (has_left && has_right && atom->kind != NK_ATOM_DIV)
        return *bound = extreme(atom->kind, left, right), true;
    if (atom->kind == NK_ATOM_MIN && (has_left || has_right))
        return *bound = has_left ? left : right, true;
    if (atom->kind == NK_ATOM_DIV && has_left && nk_dim_range(atom->right).low > 0)
        return *bound =
                   nk_dim_div(nk_dim_max(left, nk_dim(0)), nk_dim(nk_dim_range(atom->right).low)),
               true;
    return *bound = nk_dim(atom->range.high), atom->range.high < SMALL;
}

/* Each term is monotonic in its factors, as long as none can be negative. */
static bool bound_of_dim(NkDim a, NkDim *bound, int *fuel) {
    *bound = nk_dim_is_late(a) ? nk_dim(0) : a;
    for (int i = 0; i < term_count(a) && nk_dim_is_late(a); i++) {
        NkTerm term = term_at(a, i);
        NkDim product = nk_dim(term.coefficient), factor;
        for (int j = 0; j < degree(&term); j++) {
            const NkAtom *atom = term.factors[j];
            if (atom->range.low < 0 && (degree(&term) > 1 || (atom->late && term.coefficient < 0)))
                return false;
            if (atom->late && term.coefficient < 0)
                factor = nk_dim(atom->range.low);
            else if (!bound_of_atom(atom, &factor, fuel))
                return false;
            product = nk_dim_mul(product, factor);
        }
        *bound = nk_dim_add(*bound, product);
    }
    return true;
}

bool nk_dim_early_bound(NkDim a, NkDim *bound) { return bound_of_dim(a, bound, &(int){MAX_DEPTH}); }

static void print_dim(NkText *text, NkDim a);

static void print_atom(NkText *text, const NkAtom *atom) {
    static const char *const names[] = {"", "div", "min", "max"};
    if (atom->kind == NK_ATOM_SYMBOL) {
        nk_print(text, "%s", atom->name);
    } else if (text->length > MAX_TEXT) { // shared atoms would print exponentially often
        nk_print(text, "...");
    } else {
        nk_print(text, "%s(", names[atom->kind]);
        print_dim(text, atom->left);
        nk_print(text, ",");
        print_dim(text, atom->right);
        nk_print(text, ")");
    }
}

static void print_dim(NkText *text, NkDim a) {
    for (int i = 0; i < term_count(a); i++) {
        NkTerm term = term_at(a, i);
        if (i && !term.coefficient) continue;
        if (i && term.coefficient > 0) nk_print(text, "+");
        bool numbered = term.coefficient != 1 || !degree(&term);
        if (numbered) nk_print(text, "%lld", (long long)term.coefficient);
        for (int j = 0; j < degree(&term); j++) {
            if (j || numbered) nk_print(text, "*");
            print_atom(text, term.factors[j]);
        }
    }
}

const char *nk_dim_text(NkContext *context, NkDim a) {
    NkText text = nk_text(context);
    print_dim(&text, a);
    return text.data;
}
