/* What the page calls. It reads and writes the two arrays in the module's memory. */
#include "digits.h"

#define EXPORT(name) __attribute__((export_name(#name))) name

static _Alignas(DIGITS_ARENA_ALIGN) unsigned char arena[DIGITS_ARENA_BYTES];
static float input[DIGITS_INPUT0_ELEMENTS], output[DIGITS_OUTPUT0_ELEMENTS];

float *EXPORT(pixels)(void) { return input; }
float *EXPORT(probabilities)(void) { return output; }
void EXPORT(init)(void) { digits_init(arena); }
int EXPORT(classify)(void) { return digits_run(arena, input, output); }
