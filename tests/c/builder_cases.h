/* Tables of operators and their values, run through the public builder on the VM and as generated
 * C, with fixed shapes and again with dynamic ones. A tensor is written as text:
 *
 *   "f32[2,2] 1 2 3 4"   an input, whose axes longer than one are dynamic the second time
 *   "=i64[2] 0 1"        a constant
 *   "i8[2,3] 5.."        5, 6, 7 and so on; without the dots, too few values repeat
 *   "^0"                 output 0 of the row above
 *   "-"                  an omitted input, or an output that is not checked */
#ifndef TESTS_BUILDER_CASES_H
#define TESTS_BUILDER_CASES_H

#include "nnkiln/builder.h"

enum { MAX_CASE_INPUTS = 8, MAX_CASE_OUTPUTS = 3, MAX_CASE_ATTRIBUTES = 8 };

typedef struct Case {
    const char *type;
    const char *inputs[MAX_CASE_INPUTS], *outputs[MAX_CASE_OUTPUTS];
    nnkiln_attribute attributes[MAX_CASE_ATTRIBUTES];
} Case;

/* Returns the exit status. */
int run_cases(const char *name, const Case *cases, int count);

#endif
