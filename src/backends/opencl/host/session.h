/* What generated C keeps for one arena: a model and its only instance. */
#ifndef NK_OPENCL_SESSION_H
#define NK_OPENCL_SESSION_H

#include "backends/opencl/host/ports.h"
#include "backends/opencl/host/tune.h"

typedef struct NkClSession {
    NkClModel model;
    NkClInstance instance;
} NkClSession;

static inline void nk_cl_close_session(NkClSession *session) {
    if (session) nk_cl_close_instance(&session->instance), nk_cl_close_model(&session->model);
    free(session);
}

/* NULL if it fails. */
static inline NkClSession *nk_cl_open_session(const NkClPlan *plan, const NkClOptions *options,
                                              const char *weights, NkClError *error) {
    error->outcome = 0;
    NkClSession *s = nk_cl_allocate(error, 1, sizeof *s);
    if (s && nk_cl_open_model(&s->model, plan, options, error) &&
        nk_cl_prepare_program(&s->model, error) &&
        nk_cl_write_weights(&s->model, 0, weights, (size_t)plan->weight_bytes, error)) {
        if (nk_cl_open_instance(&s->instance, &s->model, true)) return s;
        *error = s->instance.error;
    }
    return nk_cl_close_session(s), NULL;
}

#endif
