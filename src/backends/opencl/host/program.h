/* Builds a model's kernels, or finds them in the cache. */
#ifndef NK_OPENCL_PROGRAM_H
#define NK_OPENCL_PROGRAM_H

#include "backends/opencl/host/cache.h"
#include "backends/opencl/host/model.h"

#define NK_CL_BUILD_OPTIONS "-cl-std=CL1.2 -cl-denorms-are-zero -w"

static inline uint64_t nk_cl_hash_text(uint64_t key, const char *text) {
    return nk_hash(key, text, strlen(text));
}

static inline uint64_t nk_cl_model_key(const NkClModel *m) {
    const char *const texts[] = {m->facts.name,     m->facts.version,          m->facts.driver,
                                 m->facts.platform, m->facts.platform_version, NK_CL_BUILD_OPTIONS,
                                 m->plan->texts[0]};
    uint64_t key = nk_hash(0, &m->machine, sizeof m->machine);
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) key = nk_cl_hash_text(key, texts[i]);
    for (const NkClVariant *v = m->plan->variants; v < m->plan->variants + m->plan->variant_count;
         v++)
        for (int i = 0; i < v->part_count; i++)
            key = nk_cl_hash_text(key, m->plan->texts[m->plan->parts[v->first_part + i]]);
    return key;
}

static inline size_t nk_cl_tile_bytes(const NkClModel *m) {
    return (size_t)m->plan->variant_count * sizeof(NkClTile);
}

static inline uint64_t nk_cl_program_key(const NkClModel *m, const NkClTile *tiles) {
    return nk_hash(m->key, tiles, nk_cl_tile_bytes(m));
}

static inline void nk_cl_report_build(const NkClModel *m, NkClProgram program, int32_t code,
                                      NkClError *error) {
    size_t size = 0;
    m->cl.GetProgramBuildInfo(program, m->device, NK_CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = calloc(size + 1, 1);
    if (log)
        m->cl.GetProgramBuildInfo(program, m->device, NK_CL_PROGRAM_BUILD_LOG, size, log, NULL);
    nk_cl_fail(error, NK_CL_DEVICE_FAILED,
               "the OpenCL driver of '%s' failed to build the kernels (error %d):\n%s",
               m->facts.name, (int)code, log ? log : "");
    free(log);
}

/* The variants whose tiles differ from `unless`, or for NULL all of them. */
static inline NkClProgram nk_cl_build(const NkClModel *m, const NkClTile *tiles,
                                      const NkClTile *unless, NkClError *error) {
    typedef char Macros[256];
    const NkClPlan *plan = m->plan;
    const NkClVariant *last = &plan->variants[plan->variant_count - 1];
    Macros *macros = nk_cl_allocate(error, (size_t)plan->variant_count + 1, sizeof *macros);
    const char **parts = nk_cl_allocate(
        error, (size_t)2 + (size_t)(plan->variant_count + last->first_part + last->part_count),
        sizeof *parts);
    uint32_t count = 0;
    int32_t code = 0;
    if (!macros || !parts) return free(macros), free((void *)parts), NULL;
    snprintf(macros[0], sizeof *macros, "#define LANES %d\n", m->machine.lanes);
    parts[count++] = macros[0], parts[count++] = plan->texts[0];
    for (int i = 0; i < plan->variant_count; i++) {
        const NkClTile t = tiles[i];
        if (unless && !memcmp(&t, &unless[i], sizeof t)) continue;
        snprintf(macros[i + 1], sizeof *macros,
                 "#define VARIANT %d\n#define TILE_ROWS %d\n#define TILE_VECTORS %d\n#define BAND "
                 "%du\n#define GROUP %d\n#define TEAM %d\n",
                 i, (int)t.rows, (int)t.vectors, (int)t.band, (int)t.group, (int)t.team);
        parts[count++] = macros[i + 1];
        for (int j = 0; j < plan->variants[i].part_count; j++)
            parts[count++] = plan->texts[plan->parts[plan->variants[i].first_part + j]];
    }
    NkClProgram program = m->cl.CreateProgramWithSource(m->context, count, parts, NULL, &code);
    free(macros), free((void *)parts);
    if (!nk_cl_check(error, code, "take the kernels")) return NULL;
    if (!(code = m->cl.BuildProgram(program, 1, &m->device, NK_CL_BUILD_OPTIONS, NULL, NULL)))
        return program;
    return nk_cl_report_build(m, program, code, error), m->cl.ReleaseProgram(program), NULL;
}

/* A caller's context may have other devices, for which the program has nothing. */
static inline void nk_cl_save_program(const NkClModel *m, NkClProgram program,
                                      const NkClTile *tiles) {
    NkClDevice devices[NK_CL_MOST_DEVICES];
    size_t sizes[NK_CL_MOST_DEVICES], listed = 0, at = 0;
    unsigned char *binaries[NK_CL_MOST_DEVICES] = {0};
    if (!m->cache ||
        m->cl.GetProgramInfo(program, NK_CL_PROGRAM_DEVICES, sizeof devices, devices, &listed))
        return;
    const size_t count = listed / sizeof *devices;
    while (at < count && devices[at] != m->device) at++;
    if (at < count &&
        !m->cl.GetProgramInfo(program, NK_CL_PROGRAM_BINARY_SIZES, count * sizeof *sizes, sizes,
                              NULL) &&
        sizes[at] && (binaries[at] = malloc(sizes[at]))) {
        if (!m->cl.GetProgramInfo(program, NK_CL_PROGRAM_BINARIES, count * sizeof *binaries,
                                  binaries, NULL))
            nk_cl_write_cache(m->cache, nk_cl_program_key(m, tiles), "opencl", binaries[at],
                              sizes[at]);
        free(binaries[at]);
    }
}

/* NULL if there is none that the driver takes. */
static inline NkClProgram nk_cl_cached_program(const NkClModel *m) {
    size_t size;
    int32_t code = 0;
    unsigned char *binary =
        nk_cl_read_cache(m->cache, nk_cl_program_key(m, m->tiles), "opencl", &size);
    if (!binary) return NULL;
    NkClProgram program = m->cl.CreateProgramWithBinary(
        m->context, 1, &m->device, &size, (const unsigned char **)&binary, NULL, &code);
    free(binary);
    if (!code && !m->cl.BuildProgram(program, 1, &m->device, NK_CL_BUILD_OPTIONS, NULL, NULL))
        return program;
    if (program) m->cl.ReleaseProgram(program);
    return NULL;
}

/* Takes tuned tiles if the cache has them. */
static inline bool nk_cl_prepare_program(NkClModel *m, NkClError *error) {
    size_t size = 0;
    m->key = nk_cl_model_key(m);
    m->tiles = nk_cl_read_cache(m->cache, m->key, "tuning", &size);
    if (!(m->is_tuned = m->tiles && size == nk_cl_tile_bytes(m))) {
        free(m->tiles);
        if (!(m->tiles = nk_cl_allocate(error, (size_t)m->plan->variant_count, sizeof *m->tiles)))
            return false;
        for (int i = 0; i < m->plan->variant_count; i++)
            m->tiles[i] = nk_cl_default_tile(&m->plan->variants[i], m->machine);
    }
    if (!m->plan->variant_count || (m->program = nk_cl_cached_program(m))) return true;
    m->program = nk_cl_build(m, m->tiles, NULL, error);
    m->is_unsaved = m->was_built = m->program != NULL;
    return m->was_built;
}

/* Some drivers finish a kernel only when it first runs, so a binary is best taken after that. */
static inline void nk_cl_save_once(NkClModel *m) {
    if (atomic_exchange(&m->is_unsaved, false)) nk_cl_save_program(m, m->program, m->tiles);
}

/* Also for a model that failed to open. */
static inline void nk_cl_close_model(NkClModel *m) {
    nk_cl_save_once(m);
    if (m->program) m->cl.ReleaseProgram(m->program);
    if (m->weights) m->cl.ReleaseMemObject(m->weights);
    if (m->queue) m->cl.ReleaseCommandQueue(m->queue);
    if (m->context) m->cl.ReleaseContext(m->context);
    free(m->tiles), free(m->cache);
}

#endif
