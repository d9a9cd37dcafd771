/* Classifies one 8x8 digit with the C that `nnkiln compile digits.onnx` wrote. */
#include "digits.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { SIDE = 8, RUNS = 100000 };

static _Alignas(DIGITS_ARENA_ALIGN) unsigned char arena[DIGITS_ARENA_BYTES];

static int read_pixels(float *pixels) {
    char word[16];
    for (int i = 0; i < DIGITS_INPUT0_ELEMENTS; i++) {
        if (scanf("%15s", word) != 1) return 0;
        pixels[i] = strtof(word, NULL);
        const char *shade = pixels[i] > 11  ? "##"
                            : pixels[i] > 6 ? "++"
                            : pixels[i] > 2 ? ".."
                                            : "  ";
        printf("%s%s", shade, i % SIDE == SIDE - 1 ? "\n" : "");
    }
    return 1;
}

int main(void) {
    float pixels[DIGITS_INPUT0_ELEMENTS], probabilities[DIGITS_OUTPUT0_ELEMENTS];
    if (!read_pixels(pixels)) {
        fprintf(stderr, "give 64 numbers from 0 to 16 on standard input\n");
        return 1;
    }
    digits_init(arena);
    clock_t start = clock();
    for (int i = 0; i < RUNS; i++)
        if (digits_run(arena, pixels, probabilities) != DIGITS_OK) return 1;
    double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;

    int best = 0;
    for (int i = 1; i < DIGITS_OUTPUT0_ELEMENTS; i++)
        if (probabilities[i] > probabilities[best]) best = i;
    printf("\nanswer   %d (%.1f%%)\n", best, 100 * probabilities[best]);
    printf("latency  %.2f microseconds\n", seconds / RUNS * 1e6);
    printf("RAM      %zu bytes of arena, and no heap\n", sizeof arena);
    return 0;
}
