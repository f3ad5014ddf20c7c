#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int compare(const void *a, const void *b) { return strcmp(*(char **)a, *(char **)b); }

int main(void) {
    static char *words[100000];
    for (int round = 0; round < 8; round++) {
        for (int i = 0; i < 100000; i++) snprintf(words[i] = realloc(words[i], 32 + i % 99), 32, "%g", drand48());
        qsort(words, 100000, sizeof *words, compare);
    }
}
