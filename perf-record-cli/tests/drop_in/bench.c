/* The benchmark around the recipe's `main`, which the test puts beside the program. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PHASE(name) \
    __attribute__((noinline)) void name(void) { for (volatile long i = 0; i < 50000000 + __LINE__; i++) {} }

PHASE(warm_up)
PHASE(measure)
PHASE(tear_down)

#include "recipe.c"
