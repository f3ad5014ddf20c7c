/* How late the scheduler runs a reader that has no priority, with no recorder involved.
 *
 * On one CPU, four threads spin. A fifth, with the shortest time slice, sleeps 0.8 ms and then works for 5% of the time
 * since it last ran, as a draining thread does. It prints the share of time that a ring of 6.4 ms would not have covered. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static void *spin(void *unused) {
    for (;;) {}
    return unused;
}

int main(void) {
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
    for (int i = 0; i < 4; i++) pthread_create(&(pthread_t){0}, NULL, spin, NULL);
    struct { uint32_t size, policy; uint64_t flags; int32_t nice; uint32_t priority; uint64_t slice, deadline, period; }
        wish = {.size = sizeof wish, .slice = 100000};
    syscall(SYS_sched_setattr, 0, &wish, 0);

    double began = milliseconds(), last = began, uncovered = 0, longest = 0;
    while (last - began < 10000) {
        usleep(800);
        double now = milliseconds(), gap = now - last;
        if (gap > 6.4) uncovered += gap - 6.4;
        if (gap > longest) longest = gap;
        for (last = now; milliseconds() < now + gap / 20;) {}
    }
    printf("%.2f%% uncovered; the longest gap was %.1f ms\n", 100 * uncovered / (last - began), longest);
}
