/* Measures how fast this machine multiplies and reads, on the engine that is being profiled. */
#include "cli/cli.h"
#include "nnkiln/builder.h"
#include "vm/objects.h"

enum { SMALLEST_READ = 256 << 10, LARGEST_READ = 256 << 20, ROW = 1024 };

/* The least time that the network takes. */
static double best_seconds(const Arguments *arguments, nnkiln_builder *builder) {
    NkContext *context = arguments->context;
    Session *session = new_session(context);
    nk_check(context,
             nnkiln_builder_finish(builder, &(nnkiln_options){.precision = arguments->precision},
                                   &session->module, context->error));
    make_room_for_ports(context, session);
    const nnkiln_port *port = nnkiln_input(session->module, 0);
    const int64_t *shape = port->shape;
    nnkiln_tensor *x = session->inputs;
    *x = (nnkiln_tensor){
        port->element, 2, {shape[0], shape[1]}, NK_NEW(context, float, shape[0] * shape[1])};
    memset(x->data, 0x3F, nnkiln_tensor_bytes(x));
    start_engine(arguments, session);
    allocate_outputs(arguments, session);
    double best = INFINITY, begin = nk_seconds();
    for (int run = 0; run < 3 || nk_seconds() - begin < 0.03; run++)
        best = fmin(best, time_run(context, session));
    return best;
}

static nnkiln_value *add_matrix(nnkiln_builder *builder, nnkiln_element element, int64_t rows,
                                int64_t columns) {
    return nnkiln_add_input(builder, &(nnkiln_port){"x", element, 2, .shape = {rows, columns}});
}

/* The weights take the same room in either type. */
static double measure_multiplying(const Arguments *arguments, bool bytes) {
    enum { FLOATS = 384, COLUMNS = 192 };
    const int64_t rows = 96 * (int64_t)arguments->threads, depth = bytes ? 4 * FLOATS : FLOATS;
    float *weights = NK_NEW(arguments->context, float, (int64_t)FLOATS *COLUMNS);
    for (int i = 0; i < FLOATS * COLUMNS; i++) weights[i] = (float)(i % 7);
    nnkiln_builder *b = nnkiln_builder_create();
    nnkiln_value *x = add_matrix(b, bytes ? NNKILN_U8 : NNKILN_F32, rows, depth),
                 *w = nnkiln_add_constant(
                     b, &(nnkiln_tensor){
                            bytes ? NNKILN_I8 : NNKILN_F32, 2, {depth, COLUMNS}, weights});
    nnkiln_add_output(b, "y",
                      NNKILN_APPLY(b, bytes ? "MatMulInteger" : "MatMul", NNKILN_INPUTS(x, w)));
    return 2.0 * (double)rows * (double)depth * COLUMNS / best_seconds(arguments, b);
}

static double measure_reading(const Arguments *arguments, int64_t bytes) {
    nnkiln_builder *b = nnkiln_builder_create();
    nnkiln_value *x = add_matrix(b, NNKILN_F32, bytes / ROW / (int64_t)sizeof(float), ROW);
    nnkiln_add_output(b, "y",
                      NNKILN_APPLY(b, "ReduceSum", NNKILN_INPUTS(x, NNKILN_INTEGERS(b, 1))));
    return (double)bytes / best_seconds(arguments, b);
}

Limits measure_limits(const Arguments *arguments, double footprint) {
    Limits limits = {measure_multiplying(arguments, false),
                     .byte_ops = measure_multiplying(arguments, true)};
    for (int64_t bytes = SMALLEST_READ; bytes <= LARGEST_READ; bytes *= 4) {
        NK_PUSH(arguments->context, limits.reads,
                (Bandwidth){(double)bytes, measure_reading(arguments, bytes)});
        if (2 * (double)bytes >= footprint) break;
    }
    return limits;
}

double bandwidth_within(const Limits *limits, double footprint) {
    const Bandwidth *nearest = limits->reads.items;
    while (nearest < limits->reads.items + limits->reads.count - 1 &&
           2 * nearest->footprint < footprint)
        nearest++;
    return nearest->bytes_per_second;
}
