/* The arena over time and the graph, as SVG. */
#include "cli/page.h"

#include "graph/builder.h"
#include "kernels/spans.h"

typedef struct Block {
    const char *name;
    NkSpan bytes;
    int first, last; /* layers */
} Block;
typedef NK_LIST(Block *) Blocks;

/* What passes along a chain lies in scratch, and a stream keeps only a ring of rows. */
static NkSpan bytes_of(const NkExecutable *x, int layer, int operand) {
    const NkInstruction *instruction = x->facts[layer].instruction;
    const NkReference *reference = &instruction->operands[operand];
    const bool links =
        operand ? operand == 1 && nk_follows_in_chain(x, layer) : instruction->chained;
    NkCall call;
    if (reference->space != NK_IN_ARENA || (links && !instruction->period)) return (NkSpan){0, 0};
    nk_resolve(&call, &x->layers[layer], x->bases, x->geometry.items);
    NkSpan span = nk_operand_span(&call, operand);
    if (reference->ring)
        span.end = span.begin + reference->ring * call.axes[operand][NK_HEIGHT].stride *
                                    nk_element_bytes(reference->element);
    return span;
}

/* A module does not tell tensors apart, so there each write starts one, known by its place. */
static Blocks list_blocks(NkContext *context, const NkExecutable *x) {
    Blocks blocks = {0};
    NkTable known = {0};
    for (int layer = 0; layer < x->layer_count; layer++) {
        const NkInstruction *instruction = x->facts[layer].instruction;
        for (int i = instruction->operand_count - 1; i >= 0; i--) {
            const NkReference *operand = &instruction->operands[i];
            const NkSpan bytes = bytes_of(x, layer, i);
            if (!nk_length(bytes)) continue;
            void **entry = operand->tensor
                               ? nk_entry(context, &known, &operand->tensor, sizeof operand->tensor)
                               : nk_entry(context, &known, &operand->offset.value,
                                          sizeof operand->offset.value);
            if (!*entry || (!i && !operand->tensor))
                NK_PUSH(context, blocks,
                        *entry =
                            nk_duplicate(context, &(Block){instruction->name, bytes, layer, layer},
                                         sizeof(Block)));
            Block *block = *entry;
            block->bytes = (NkSpan){nk_min(block->bytes.begin, bytes.begin),
                                    nk_max(block->bytes.end, bytes.end)},
            block->last = layer;
        }
    }
    return blocks;
}

static void draw_block(NkText *page, const Block *block, const char *colour, double across,
                       double up) {
    nk_print(page,
             "<rect x=\"%.2f\" y=\"%.2f\" width=\"%.2f\" height=\"%.2f\" fill=\"%s\"><title>%s: %s "
             "at %td</title></rect>\n",
             block->first * across, -(double)block->bytes.end * up,
             (block->last - block->first + 1) * across,
             fmax((double)nk_length(block->bytes) * up, 0.5), colour,
             as_markup(page->context, block->name),
             bytes_text(page->context, (size_t)nk_length(block->bytes)), block->bytes.begin);
}

void draw_arena(NkText *page, const NkExecutable *x, int threads) {
    enum { WIDTH = 1000, HEIGHT = 300 };
    static const char *const colours[] = {"#4a7fb0", "#e69f00", "#3a9d6e", "#b279a2", "#56b4e9"};
    const Blocks blocks = list_blocks(page->context, x);
    const int64_t total = nk_arena_bytes(x, x->typical_slots, threads);
    const double across = WIDTH / fmax(x->layer_count, 1), up = HEIGHT / fmax((double)total, 1);
    nk_print(page,
             "<h2>Arena</h2>\n<p>%s%s. The %d layers run from left to right, and addresses rise. "
             "Each box is a tensor, or in grey a layer's scratch; point at one for its name.</p>\n"
             "<svg id=arena viewBox=\"0 %d %d %d\" style=\"border:1px solid #bbb\">\n",
             bytes_text(page->context, (size_t)total),
             x->program->tensor_bytes.in_slot ? " at typical sizes" : "", x->layer_count, -HEIGHT,
             WIDTH, HEIGHT);
    for (int i = 0; i < x->layer_count; i++) {
        const ptrdiff_t start = (ptrdiff_t)nk_scratch_offset(x, i, x->typical_slots, threads),
                        bytes = (ptrdiff_t)nk_scratch_bytes(&x->layers[i].plan, threads);
        if (bytes && !nk_follows_in_chain(x, i))
            draw_block(
                page,
                &(Block){
                    "scratch", {start, start + bytes}, i, i + x->layers[i].plan.link.followers},
                "#ccc", across, up);
    }
    for (int i = 0; i < blocks.count; i++)
        draw_block(page, blocks.items[i], colours[i % NK_COUNT(colours)], across, up);
    nk_print(page, "</svg>\n");
}

/* A line of the listing for each node, and an arc from each of its inputs. */
void draw_graph(NkText *page, const NkGraph *graph) {
    enum { ROW = 18, MARGIN = 120, LETTER = 8 };
    NkContext *context = page->context;
    NkText listing = nk_text(context), drawing = nk_text(context);
    int *rows = NK_NEW(context, int, graph->nodes.count), count = 0;
    size_t longest = 0;
    for (int i = 0; i < graph->nodes.count; i++) {
        const NkNode *node = graph->nodes.items[i];
        if (nk_is_constant(node)) continue;
        rows[node->id] = ++count;
        for (int j = 0; j < node->input_count; j++) {
            const int from = rows[node->inputs[j]->id];
            if (from)
                nk_print(&drawing, "<path d=\"M%d %dA%.0f %d 0 0 0 %d %d\"/>\n", MARGIN, from * ROW,
                         fmin(7 * sqrt(count - from), MARGIN), (count - from) * ROW / 2, MARGIN,
                         count * ROW);
        }
    }
    nk_print_graph(&listing, graph), count = 0;
    for (char *rest = listing.data, *line; (line = strsep(&rest, "\n")) && *line;) {
        nk_print(&drawing, "<text x=\"%d\" y=\"%d\">%s</text>\n", MARGIN + 6, ++count * ROW + 4,
                 as_markup(context, line));
        longest = strlen(line) > longest ? strlen(line) : longest;
    }
    nk_print(page,
             "<h2>Optimised graph</h2>\n<div class=wide><svg id=graph width=\"%zu\" "
             "height=\"%d\">\n%s</svg></div>\n",
             MARGIN + longest * LETTER, (count + 1) * ROW, drawing.data);
}
