/* Stands between nnkiln and the real OpenCL library. It appends the name of each call to the file
 * $SPY_LOG, and fails the call that $SPY_FAIL counts from one, with the code $SPY_CODE. It saves
 * a program's source in $SPY_SOURCE, and adds $SPY_SUFFIX to it, or with $SPY_REFUSE builds
 * nothing. */
#include "backends/opencl/host/api.h"

static long number_in(const char *name) {
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : 0;
}

static const NkClApi *real(void) {
    static NkClApi cl;
    if (cl.Finish) return &cl;
    void *library = dlopen(NK_CL_LIBRARY, RTLD_NOW);
#define NK_ROW(result, name, ...) *(void **)&cl.name = dlsym(library, "cl" #name);
    NK_CL_FUNCTIONS(NK_ROW)
#undef NK_ROW
    return &cl;
}

static int32_t failure(const char *name) {
    static long calls;
    FILE *log = getenv("SPY_LOG") ? fopen(getenv("SPY_LOG"), "a") : NULL;
    if (log) fprintf(log, "%s\n", name), fclose(log);
    return strncmp(name, "Release", strlen("Release")) != 0 &&
                   strncmp(name, "Retain", strlen("Retain")) != 0 &&
                   ++calls == number_in("SPY_FAIL")
               ? (int32_t)number_in("SPY_CODE")
               : 0;
}

/* Each takes a function's types, and declares or passes that many parameters. */
#define PICK(_1, _2, _3, _4, _5, _6, _7, _8, _9, chosen, ...) chosen
#define EACH(F, ...)                                                                               \
    PICK(__VA_ARGS__, EACH9, EACH8, EACH7, EACH6, EACH5, EACH4, EACH3, EACH2, EACH1, )             \
    (F, __VA_ARGS__)
#define EACH1(F, type) F(type, last)
#define EACH2(F, type, ...) F(type, p2), EACH1(F, __VA_ARGS__)
#define EACH3(F, type, ...) F(type, p3), EACH2(F, __VA_ARGS__)
#define EACH4(F, type, ...) F(type, p4), EACH3(F, __VA_ARGS__)
#define EACH5(F, type, ...) F(type, p5), EACH4(F, __VA_ARGS__)
#define EACH6(F, type, ...) F(type, p6), EACH5(F, __VA_ARGS__)
#define EACH7(F, type, ...) F(type, p7), EACH6(F, __VA_ARGS__)
#define EACH8(F, type, ...) F(type, p8), EACH7(F, __VA_ARGS__)
#define EACH9(F, type, ...) F(type, p9), EACH8(F, __VA_ARGS__)
#define DECLARE(type, name) __typeof__(type) name
#define PASS(type, name) name

/* A function that makes an object gives its code through its last parameter. */
#define NK_ROW(result, name, ...)                                                                  \
    result spy_##name(EACH(DECLARE, __VA_ARGS__)) {                                                \
        const int32_t code = failure(#name);                                                       \
        if (!code) return real()->name(EACH(PASS, __VA_ARGS__));                                   \
        if (sizeof(result) == sizeof code) return (result)(intptr_t)code;                          \
        return *(int32_t *)(intptr_t)last = code, (result)0;                                       \
    }
NK_CL_FUNCTIONS(NK_ROW)
#undef NK_ROW

#define spy_CreateProgramWithSource take_source

static NkClProgram take_source(NkClContext context, uint32_t count, const char **parts,
                               const size_t *lengths, int32_t *code) {
    const char **longer = calloc(count + 1, sizeof *longer);
    FILE *file = getenv("SPY_SOURCE") ? fopen(getenv("SPY_SOURCE"), "w") : NULL;
    for (uint32_t i = 0; i < count; i++)
        if ((longer[i] = parts[i]) && file) fputs(parts[i], file);
    if (file) fclose(file);
    longer[count] = getenv("SPY_SUFFIX") ? getenv("SPY_SUFFIX") : "\n";
    *code = getenv("SPY_REFUSE") ? NK_CL_OUT_OF_RESOURCES : failure("CreateProgramWithSource");
    NkClProgram program =
        *code ? NULL : real()->CreateProgramWithSource(context, count + 1, longer, lengths, code);
    return free((void *)longer), program;
}

#define NK_ROW(result, name, ...)                                                                  \
    result cl##name(EACH(DECLARE, __VA_ARGS__)) { return spy_##name(EACH(PASS, __VA_ARGS__)); }
NK_CL_FUNCTIONS(NK_ROW)
