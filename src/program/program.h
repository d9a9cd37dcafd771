/* What the library does with a whole program. */
#ifndef NK_PROGRAM_PROGRAM_H
#define NK_PROGRAM_PROGRAM_H

#include "base/dim.h"
#include "base/file.h"
#include "base/text.h"
#include "program/codec.h"

/* verify.c: everything that does not depend on sizes. */
void nk_verify_program(NkContext *context, const NkProgram *program);
/* For each slot, whether the body writes it. */
const bool *nk_late_slots(NkContext *context, const NkProgram *program);

/* module_format.c */
void nk_write_module(NkContext *context, const NkProgram *program, NkOutput *output);
const NkProgram *nk_read_module(NkContext *context, NkBytes bytes);

/* disassemble.c */
void nk_print_attributes(NkText *text, const NkField *fields, const NkAttributes *attributes);
void nk_print_expression(NkText *text, NkExpression expression);
void nk_disassemble(NkText *text, const NkProgram *program);

#endif
