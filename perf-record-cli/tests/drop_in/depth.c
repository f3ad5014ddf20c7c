/* depth main|thread FRAMES: works at the bottom of that many frames of about 128 bytes. */
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#ifdef TLS_BYTES
__thread volatile char own[TLS_BYTES] = {1};
#endif

__attribute__((noinline)) void bottom(void) {
    while (clock() < CLOCKS_PER_SEC / 12)
        for (volatile int i = 0; i < 1000000; i++) {}
}

__attribute__((noinline)) int descend(long frames) {
    volatile char padding[112];
    padding[0] = frames;
    if (frames) descend(frames - 1);
    else bottom();
    return padding[0];
}

static void *start(void *frames) { return descend((long)frames) ? frames : NULL; }

int main(int argc, char **argv) {
    pthread_t thread;
    if (argc != 3) return 2;
    if (argv[1][0] == 'm') start((void *)atol(argv[2]));
    else if (pthread_create(&thread, NULL, start, (void *)atol(argv[2])) || pthread_join(thread, NULL)) return 1;
    return 0;
}
