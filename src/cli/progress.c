/* A progress bar, which leaves nothing behind. */
#include "cli/data.h"

#include <stdio.h>
#include <unistd.h>

void clear_progress(void *unused) {
    (void)unused;
    if (isatty(STDERR_FILENO)) fputs("\r\033[K", stderr);
}

int show_progress(void *unused, const char *stage, int64_t done, int64_t total) {
    static const char bar[] = "##############################";
    int width = (int)sizeof bar - 1;
    if (done == total)
        clear_progress(unused);
    else if (isatty(STDERR_FILENO))
        fprintf(stderr, "\r%-21s [%-*.*s] %lld/%lld", stage, width, (int)(done * width / total),
                bar, (long long)done, (long long)total);
    return 0;
}
