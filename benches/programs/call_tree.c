/* For some seconds, calls sixteen functions in a random order to some depth, so that no two samples have the same stack. */
#include <stdlib.h>
#include <time.h>

static int next(int depth);
#define STEP(n) __attribute__((noipa)) static int step##n(int depth) { return next(depth) + n; }
STEP(1) STEP(2) STEP(3) STEP(4) STEP(5) STEP(6) STEP(7) STEP(8)
STEP(9) STEP(10) STEP(11) STEP(12) STEP(13) STEP(14) STEP(15) STEP(16)

static int (*const steps[])(int) = {step1, step2,  step3,  step4,  step5,  step6,  step7,  step8,
                                    step9, step10, step11, step12, step13, step14, step15, step16};

__attribute__((always_inline)) static inline int next(int depth) {
    static unsigned long state;
    state = state * 6364136223846793005ul + 1442695040888963407ul;
    if (depth) return steps[state >> 60](depth - 1);
    for (volatile int turn = 0; turn < 20000; turn++) {}
    return 0;
}

int main(int argc, char **argv) {
    while (argc == 3 && clock() < atof(argv[2]) * CLOCKS_PER_SEC)
        for (int round = 0; round < 100; round++) step1(atoi(argv[1]));
    return argc != 3;
}
