/* Spots "yes" and "no" in clips of one second, whose features are stored in flash. */
#include "board.h"
#include "clips.h"
#include "speech.h"

#include <string.h>

_Static_assert(CLIP_FEATURES == SPEECH_INPUT0_ELEMENTS, "the clips are for another model");

static const char *const words[SPEECH_OUTPUT0_ELEMENTS] = {"silence", "unknown", "yes", "no"};

/* With --io arena, this is all the memory that the model has, besides the stack. */
static _Alignas(SPEECH_ARENA_ALIGN) unsigned char arena[SPEECH_ARENA_BYTES];

static void print_number(int number) {
    if (number > 9) print_number(number / 10);
    board_print((char[]){(char)('0' + number % 10), 0});
}

static void print_best(const int8_t *scores) {
    int best = 0;
    for (int i = 1; i < SPEECH_OUTPUT0_ELEMENTS; i++)
        if (scores[i] > scores[best]) best = i;
    board_print(words[best]);
    board_print(" (");
    // The compiler folds the scale, so the firmware has no floating point.
    print_number(100 * (scores[best] - SPEECH_OUTPUT0_ZERO_POINT) /
                 (int)(1 / SPEECH_OUTPUT0_SCALE));
    board_print("%)\n");
}

int main(void) {
    speech_init(arena);
    for (const Clip *clip = clips; clip->name; clip++) {
        board_print(clip->name);
        board_print(": ");
        memcpy(speech_input(arena, 0), clip->features, sizeof clip->features);
        if (speech_run(arena) == SPEECH_OK)
            print_best(speech_output(arena, 0));
        else
            board_print("the model failed\n");
    }
    return 0;
}
