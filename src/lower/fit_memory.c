/* Chooses among plans: where scratch goes and, where memory is short, the order of the nodes and
 * which layers stream. Each is judged by lowering it and selecting its kernels. */
#include "lower/streams.h"
#include "vm/executable.h"

/* With no limit, a microcontroller gives up to this share of its time for less memory. */
#define WORTH_WAITING 0.07
/* Each choice of streams aims this much lower than the last. */
#define NEXT_LIMIT 0.98

typedef struct Plan {
    NkNodes order;
    NkLoweringPlan steps;
    int64_t ram;
    double cycles, added; /* without streams, and for them */
} Plan;

typedef NK_LIST(Plan) Plans;

static const NkTarget *target_of(const NkGraph *g) { return g->target ? g->target : nk_targets; }

static int64_t *scratch_of(NkContext *context, const NkLowering *l, const NkExecutable *e) {
    int64_t *scratch = NK_NEW(context, int64_t, l->drafts.count);
    for (int i = 0; i < l->layer_times.count; i++)
        scratch[l->layer_times.items[i]] = nk_scratch_bytes(&e->layers[i].plan, 1);
    return scratch;
}

static double cycles_of(const NkExecutable *e) {
    double cycles = 0;
    for (const NkLayer *layer = e->layers; layer < e->layers + e->layer_count; layer++)
        cycles +=
            (double)layer->plan.cost *
            (double)nk_count(e->geometry.items + layer->operands->place + 1, layer->operands->rank);
    return cycles;
}

/* Scratch depends on the kernels, which are chosen later. So a first lowering finds what the target
 * needs, and a second, which leaves room for that, is kept if it is smaller. */
static const NkProgram *leave_room(NkContext *context, const NkGraph *g, Plan *plan) {
    NkLoweringPlan roomy = plan->steps;
    plan->steps.goal = 0; // which counts the scratch
    const NkLowering first = nk_lower_as(context, g, plan->steps);
    if (first.program->tensor_bytes.in_slot) return first.program;
    const NkExecutable *e = nk_prepare(context, first.program, target_of(g));
    plan->ram = nk_ram_bytes(e, 1), plan->cycles = cycles_of(e);
    if (!roomy.goal && nk_arena_bytes(e, e->typical_slots, 1) == first.program->tensor_bytes.value)
        return first.program;
    roomy.scratch = scratch_of(g->context, &first, e);
    const NkProgram *second = nk_lower_as(context, g, roomy).program;
    const int64_t ram = nk_ram_bytes(nk_prepare(context, second, target_of(g)), 1);
    if (ram >= plan->ram) return first.program;
    plan->ram = ram, plan->steps = roomy;
    return second;
}

static void take_order(NkGraph *g, NkNodes order) {
    g->nodes = order;
    nk_tidy(g);
}

static void list_plans(NkGraph *g, NkNodes order, Plans *plans) {
    NkContext *lasting = nk_subcontext(g->context), *passing = nk_subcontext(g->context);
    take_order(g, order);
    const NkLowering whole = nk_lower_as(lasting, g, (NkLoweringPlan){.has_no_chains = true});
    const NkStreamMenu *menu = nk_list_streams(
        &whole, scratch_of(lasting, &whole, nk_prepare(lasting, whole.program, target_of(g))));
    for (NkStreamChoice choice = nk_choose_streams(menu, NK_MAX_BYTES); choice.peak;
         choice = nk_choose_streams(menu, (int64_t)((double)choice.peak * NEXT_LIMIT))) {
        Plan plan = {
            order,
            {nk_duplicate(g->context, choice.lengths, (size_t)whole.drafts.count * sizeof(int)),
             .goal = choice.peak + choice.peak / 128, .has_no_chains = true},
            .added = choice.cycles};
        leave_room(passing, g, &plan);
        nk_empty(passing);
        NK_PUSH(g->context, *plans, plan);
        // The rest are slower still.
        if (g->ram_limit ? plan.ram <= g->ram_limit : plan.added > WORTH_WAITING * plan.cycles)
            break;
    }
    nk_empty(lasting);
}

static bool is_better(const NkGraph *g, const Plan *a, const Plan *b) {
    if (g->ram_limit) return a->added != b->added ? a->added < b->added : a->ram < b->ram;
    return a->ram != b->ram ? a->ram < b->ram : a->added < b->added;
}

static Plan choose_plan(const NkGraph *g, Plans plans) {
    const Plan *best = NULL;
    int64_t least = INT64_MAX;
    for (const Plan *plan = plans.items; plan < plans.items + plans.count; plan++) {
        const bool suits =
            g->ram_limit ? plan->ram <= g->ram_limit : plan->added <= WORTH_WAITING * plan->cycles;
        if (suits && (!best || is_better(g, plan, best))) best = plan;
        least = nk_size_min(least, plan->ram);
    }
    if (best) return *best;
    NK_UNSUPPORTED(g, "no plan fits in %lld bytes of RAM; the least is %lld bytes%s",
                   (long long)g->ram_limit, (long long)least,
                   g->ports_in_arena ? ""
                                     : ", besides the inputs and outputs (--io arena counts those "
                                       "too, and lets them share)");
}

const NkProgram *nk_lower(NkGraph *g) {
    nk_tidy(g);
    const bool is_offloaded = target_of(g)->opencl || nk_is_tiled(g);
    if (target_of(g)->opencl && nk_is_tiled(g))
        nk_fail(g->context, NNKILN_BAD_OPTION,
                "an accelerator's host cannot be the target 'opencl'");
    if (is_offloaded && (g->ram_limit || g->ports_in_arena))
        nk_fail(g->context, NNKILN_BAD_OPTION,
                "--ram-limit and --io arena are for a CPU, not for %s",
                nk_is_tiled(g) ? "an accelerator" : "OpenCL");
    if (is_offloaded)
        return nk_lower_as(g->context, g, (NkLoweringPlan){.has_no_chains = true}).program;
    Plan plain = {g->nodes, .steps.has_no_chains = target_of(g)->core};
    const NkProgram *program = leave_room(g->context, g, &plain);
    if (program->tensor_bytes.in_slot && g->ram_limit)
        nk_fail(g->context, NNKILN_BAD_OPTION,
                "--ram-limit needs a bound on each dimension; give one with --dim");
    if (program->heap_count && g->ram_limit)
        nk_fail(g->context, NNKILN_BAD_OPTION,
                "--ram-limit cannot hold, since a size that depends on the data has no bound");
    if (program->tensor_bytes.in_slot ||
        (g->ram_limit ? plain.ram <= g->ram_limit : !target_of(g)->core))
        return program;
    Plans plans = {0};
    const NkNodes frugal = nk_frugal_order(g->context, g);
    NK_PUSH(g->context, plans, plain);
    list_plans(g, plain.order, &plans);
    if (frugal.count) list_plans(g, frugal, &plans);
    const Plan best = choose_plan(g, plans);
    take_order(g, best.order);
    return nk_lower_as(g->context, g, best.steps).program;
}
