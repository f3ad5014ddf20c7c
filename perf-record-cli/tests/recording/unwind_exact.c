// Calls in a tight loop. Builds with different ROOM have the same symbols and different tables.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, noipa))
#define THEN __asm__ volatile("" ::: "memory")

FRAME long inner(long value) {
    struct timespec now;
    if (value % 16 == 0) clock_gettime(CLOCK_MONOTONIC, &now);
    return labs(value) + labs(value + 1) * labs(value + 2);
}

FRAME long outer(long value) {
    volatile char room[ROOM];
    room[0] = 0;
    return inner(value) * inner(value + 1) + room[0];
}

FRAME void loop(int microseconds) {
    for (clock_t end = clock() + microseconds; clock() < end;)
        for (int i = 0; i < 1000; i++) outer(i);
}

#ifdef __x86_64__
// As in Go and musl, the handler returns through code that has no table.
void restorer(void);
__asm__(".text; nop; restorer: mov $15, %rax; syscall");
FRAME void handler(int signal) { loop(50000); THEN; }
FRAME void by_bare_signal(void) {
    struct { void *handler; long flags; void *restorer; long mask; } action = {handler, 0x04000000, restorer, 0};
    syscall(SYS_rt_sigaction, SIGUSR1, &action, 0, 8);
    raise(SIGUSR1);
    THEN;
}
#endif

// Goes on in a child that outlives the recording, however late its samples are unwound.
static int detach(void) {
    int ends[2];
    pipe(ends);
    if (fork()) close(ends[1]), _exit(read(ends[0], ends, 1));
    return ends[1];
}

int main(int argc, char **argv) {
#ifdef __x86_64__
    if (!strcmp(argv[1], "signal")) return by_bare_signal(), 0;
#endif
    if (strcmp(argv[1], "stay")) return loop(atoi(argv[1])), argc > 2 && execv(argv[2], argv + 2);
    int done = detach();
    if (argc == 4) rename(argv[2], argv[3]);
    loop(50000);
    close(1), close(2), close(done);
    for (int i = 0; i < 600 && !access("unwind.c", F_OK); i++) usleep(100000);
}
