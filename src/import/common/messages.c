/* What errors say about the source model. */
#include "import/common/common.h"

const char *nk_describe_node(NkGraph *g, const char *name, const char *type, NkNode *const *inputs,
                             int count) {
    NkText text = nk_text(g->context);
    nk_print(&text, "node '%s' (%s", name, type);
    for (int i = 0; i < count && i < 8; i++)
        nk_print(&text, "%s%s", i ? ", " : " of ",
                 inputs[i] ? nk_type_text(g->context, inputs[i]) : "none");
    nk_print(&text, ")");
    return text.data;
}

void nk_refuse_operators(NkGraph *g, const NkText *list, const char *page) {
    if (list->length)
        NK_UNSUPPORTED(g,
                       "unsupported operators: %.1500s. Export the model without them; %s lists "
                       "those that work",
                       list->data, page);
}
