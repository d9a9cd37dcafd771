/* The texts of a program: embedded kernel files, and what they take from the compiler's tables. */
#include "backends/c/emit.h"
#include "backends/opencl/draft.h"
#include "kernels/byte_shape.h"
#include "kernels/conv_shape.h"

typedef NK_LIST(int32_t) Parts;

static int32_t new_text(NkClPlanner *p, const char *text) {
    NK_PUSH(p->context, p->texts, text);
    return p->texts.count - 1;
}

void nk_cl_add_text(NkClPlanner *p, const char *text) {
    const int32_t index = new_text(p, text);
    NK_PUSH(p->context, p->parts, index);
}

static void add_once(NkContext *context, Parts *parts, int32_t text) {
    for (int i = 0; i < parts->count; i++)
        if (parts->items[i] == text) return;
    NK_PUSH(context, *parts, text);
}

/* What a C header includes is for the CPU, and vectors.cl stands in for it. */
static const Parts *parts_of(NkClPlanner *p, const char *path) {
    Parts *parts = nk_find(&p->known_files, path, strlen(path));
    if (parts) return parts;
    parts = *nk_entry(p->context, &p->known_files, path, strlen(path)) =
        NK_NEW(p->context, Parts, 1);
    NkText text = nk_text(p->context);
    size_t length;
    for (const char *line = nk_embedded_text(p->context, path); *line; line += length) {
        length = strcspn(line, "\n") + 1;
        const char *included = nk_included_path(p->context, line);
        const Parts *inner = included && strstr(path, ".cl") ? parts_of(p, included) : NULL;
        for (int i = 0; inner && i < inner->count; i++)
            add_once(p->context, parts, inner->items[i]);
        if (strncmp(line, "#include", strlen("#include")) != 0) nk_append(&text, line, length);
    }
    add_once(p->context, parts, new_text(p, text.data));
    return parts;
}

void nk_cl_add_file(NkClPlanner *p, const char *path) {
    const Parts *parts = parts_of(p, path);
    for (int i = 0; i < parts->count; i++) NK_PUSH(p->context, p->parts, parts->items[i]);
}

#define NK_NONE(...)

const char *nk_cl_integer_function(int function) {
#define NK_BITS(name, arity, integer) [NK_FN_##name] = #integer,
#define NK_EXACT(name, arity, real, integer) [NK_FN_##name] = #integer,
#define NK_ANY(name, arity, vector, real, integer) [NK_FN_##name] = #integer,
    static const char *const texts[NK_FUNCTION_COUNT] = {
        NK_FUNCTIONS(NK_ANY, NK_NONE, NK_NONE, NK_EXACT, NK_BITS)};
    return texts[function];
}

static void print_functions(const NkClPlanner *p, NkText *text) {
#define NK_VECTOR(name, arity, vector, ...)                                                        \
    [NK_FN_##name] = "NK_INLINE vf vf_" #name "(vf a, vf b, vf c) { return " #vector "; }\n",
#define NK_LIBM(name, arity, real) [NK_FN_##name] = "DEFINE_BY_LANE(vf_" #name ", " #real ")\n",
#define NK_LIBM_TOO(name, arity, real, integer) NK_LIBM(name, arity, real)
    static const char *const texts[NK_FUNCTION_COUNT] = {
        NK_FUNCTIONS(NK_VECTOR, NK_VECTOR, NK_LIBM, NK_LIBM_TOO, NK_NONE)};
    for (int i = 0; i < NK_FUNCTION_COUNT; i++)
        if (p->functions[i] && texts[i]) nk_print(text, "%s", texts[i]);
}

const char *nk_cl_prelude(NkClPlanner *p) {
    NkText text = nk_text(p->context);
#define NK_SHARE(name) nk_print(&text, "#define " #name " %d\n", name)
    NK_SHARE(NK_PANEL), NK_SHARE(NK_ROW_BIAS), NK_SHARE(NK_ROW_MULTIPLIER), NK_SHARE(NK_ROW_SHIFT);
    NK_SHARE(NK_ROW_WEIGHT_ZERO), NK_SHARE(NK_ROW_TOTAL);
    nk_print(&text, "#define NK_ROOT_2 %s\n", nk_c_float(p->context, NK_ROOT_2));
    const int first = p->texts.count;
    const Parts *parts = parts_of(p, "backends/opencl/kernels/work.cl");
    for (int i = 0; i < parts->count; i++) nk_print(&text, "%s", p->texts.items[parts->items[i]]);
    p->texts.count = first;
    print_functions(p, &text);
    return text.data;
}
