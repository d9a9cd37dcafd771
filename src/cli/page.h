/* The page of `inspect --html`. */
#ifndef NK_CLI_PAGE_H
#define NK_CLI_PAGE_H

#include "cli/cli.h"
#include "graph/graph.h"
#include "vm/executable.h"

/* page.c. `errors` may be NULL. */
void write_page(Arguments *arguments, Session *session, const nnkiln_quantize_report *errors);

/* diagrams.c: each adds a section. */
void draw_arena(NkText *page, const NkExecutable *executable, int threads);
void draw_graph(NkText *page, const NkGraph *graph);

#endif
