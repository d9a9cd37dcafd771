/* nnkiln simulate */
#include "cli/simulate.h"

#include "vm/objects.h"

static bool compare_with_cpu(const Arguments *arguments, const Session *session,
                             const nnkiln_tensor *expected, double tolerance, cJSON *report) {
    NkContext *context = arguments->context;
    cJSON *array = cJSON_AddArrayToObject(report, "outputs");
    bool agrees = true;
    for (int i = 0; i < session->output_count; i++) {
        const double error = distance(&session->outputs[i], &expected[i]);
        cJSON *entry = add_entry(array);
        add_text(context, entry, "name", nnkiln_output(session->module, i)->name),
            cJSON_AddNumberToObject(entry, "error", fmin(error, 1e300));
        if (!arguments->json)
            printf("output   %s: %.2g from the CPU's\n",
                   nk_printable(context, nnkiln_output(session->module, i)->name), error);
        agrees &= error <= tolerance;
    }
    return agrees;
}

/* Returns what went wrong, or NULL. */
static const char *execute(Arguments *arguments, Session *given, const nnkiln_schedule *schedule,
                           cJSON *report) {
    NkContext *context = arguments->context;
    const nnkiln_simulation *s = nnkiln_schedule_simulation(schedule);
    const double tolerance = arguments->has_tolerance || !s->rounds_to_f16
                                 ? arguments->tolerance
                                 : fmax(arguments->tolerance, F16_TOLERANCE);
    Session *tiled = new_session(context), *cpu = new_session(context);
    invent_missing_inputs(context, given);
    nk_check(context, nnkiln_schedule_model(schedule, &tiled->model, context->error));
    nk_check(context, nnkiln_model_create(given->module, NULL, &cpu->model, context->error));
    for (Session *session = tiled; session; session = session == tiled ? cpu : NULL) {
        nk_check(context,
                 nnkiln_instance_create(session->model, 1, &session->instance, context->error));
        session->inputs = given->inputs, session->output_count = given->output_count;
        session->outputs =
            session == tiled ? given->outputs : NK_NEW(context, nnkiln_tensor, given->output_count);
        run_once(arguments, session);
    }
    const int64_t counted = nnkiln_instance_dma_bytes(tiled->instance);
    cJSON *entry = cJSON_AddObjectToObject(report, "execution");
    cJSON_AddNumberToObject(entry, "dma_bytes", (double)counted);
    if (!arguments->json)
        printf("executed with %lld bytes of DMA, of %lld predicted\n", (long long)counted,
               (long long)s->total.dma_bytes);
    if (arguments->output) save_outputs(context, given, arguments->output);
    return compare_with_cpu(arguments, given, cpu->outputs, tolerance, entry)
               ? NULL
               : nk_format(context, "the outputs differ from the CPU's by more than %g", tolerance);
}

void command_simulate(Arguments *arguments) {
    NkContext *context = arguments->context;
    const SimulationOptions *o = &arguments->simulation;
    if (!arguments->accelerator.name)
        fail_usage(arguments, "name a preset, such as smv, or a file with --accelerator");
    if (o->sweeps.count ? o->executes || o->timeline : o->csv || o->plot || o->pareto)
        fail_usage(
            arguments,
            "--csv, --plot and --pareto go with --sweep, and --execute and --timeline without it");
    if (arguments->output && !o->executes)
        fail_usage(arguments, "-o saves the outputs of --execute");
    nnkiln_options options;
    Session *session = open_with_inputs(arguments, &options);
    fputs(nnkiln_module_notes(session->module), stderr);
    if (o->sweeps.count) {
        run_sweep(arguments, session);
        return;
    }
    const nnkiln_schedule *schedule =
        make_schedule(context, session->module, &arguments->accelerator, o->timeline);
    const nnkiln_simulation *s = nnkiln_schedule_simulation(schedule);
    cJSON *report = new_report(context);
    fputs(simulation_notes(context, s), stderr);
    add_simulation(context, report, s);
    if (!arguments->json) print_simulation(context, s);
    const char *fault = o->executes ? execute(arguments, session, schedule, report) : NULL;
    if (arguments->json) print_report(context, report);
    if (fault) nk_fail(context, NNKILN_BAD_INPUT, "%s", fault);
}
