/* Waits with known causes. Each word names one kind, and what it prints is a name and nanoseconds. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static _Atomic long holder, is_wanted, is_signalled, waited[3];

/* These are macros, so that they have no frames. */
#define now() ({ struct timespec time; clock_gettime(CLOCK_MONOTONIC, &time); time.tv_sec * 1000000000 + time.tv_nsec; })
#define spin(microseconds) for (long end = now() + 1000 * microseconds; now() < end;)

/* The holder sleeps, so that the waiter has a CPU to stop on. It counts its own time, in which the waiter was blocked. */
#define hold(who, microseconds) \
    pthread_mutex_lock(&lock); \
    for (holder = who; !is_wanted;) usleep(50); \
    long start = now(); \
    usleep(microseconds); \
    waited[who] += now() - start; \
    pthread_mutex_unlock(&lock); \
    while (is_wanted) usleep(50)

FRAME void hold_rarely(void) { hold(1, 150000); }
FRAME void hold_often(void) { hold(2, 3000); }
FRAME void *holding(void *unused) {
    for (int i = 0; i < 42; i++) i % 21 ? hold_often() : hold_rarely();
    return unused;
}
FRAME void on_lock(void) {
    for (int i = 0; i < 42; i++) {
        while (!holder) usleep(50);
        is_wanted = 1, pthread_mutex_lock(&lock), pthread_mutex_unlock(&lock), holder = is_wanted = 0;
    }
}

FRAME void *signalling(void *unused) {
    usleep(700000), pthread_mutex_lock(&lock), is_signalled = 1, pthread_cond_signal(&changed), pthread_mutex_unlock(&lock);
    return unused;
}
FRAME void on_condition(void) {
    for (pthread_mutex_lock(&lock); !is_signalled;) pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
}
FRAME void on_input(void) { if (read(0, &(char){0}, 1) < 0) abort(); }
FRAME void *idle(void *unused) { return pause(), unused; }
FRAME void on_child(void) {
    if (fork()) return (void)wait(0);
    prctl(PR_SET_NAME, "leaver");
    /* Whichever ends last wakes the parent. */
    for (int i = 0; i < 4; i++) pthread_create(&(pthread_t){0}, 0, idle, 0);
    usleep(50000), _exit(0);
}
FRAME void on_timer_file(void) {
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 50000000}, 0);
    if (read(timer, &(long){0}, 8) < 0) abort();
}
FRAME void on_own_lock(void) { pthread_mutex_lock(&lock), pthread_mutex_lock(&lock), abort(); }
FRAME void on_timer(int times, int microseconds) { while (times--) usleep(microseconds); }
FRAME void on_disk(void) {
    static char block[1 << 16] __attribute__((aligned(4096)));
    int file = open("causes", O_RDONLY | O_DIRECT);
    for (int i = 0; i < 500; i++) if (pread(file, block, sizeof block, 0) < 0) abort();
}
FRAME void serve(void) { spin(300); }
FRAME void rehash(void) { spin(200000); }
FRAME void hiccup(void) { usleep(300000); }

int main(int argc, char **argv) {
    pthread_t other;
    for (char **word = argv + 1; *word; word++) {
        if (!strcmp(*word, "lock")) pthread_create(&other, 0, holding, 0), on_lock(), printf("%ld %ld\n", waited[1], waited[2]);
        if (!strcmp(*word, "condition")) pthread_create(&other, 0, signalling, 0), on_condition();
        if (!strcmp(*word, "input")) puts("ready"), fflush(stdout), on_input();
        if (!strcmp(*word, "child")) on_child();
        if (!strcmp(*word, "timer")) on_timer(20, 2000);
        if (!strcmp(*word, "timerfd")) on_timer_file();
        if (!strcmp(*word, "deadlock")) on_own_lock();
        if (!strcmp(*word, "naps")) on_timer(4000, 50), on_timer(1, 400000), on_timer(30, 10000);
        if (!strcmp(*word, "disk")) on_disk();
        if (!strcmp(*word, "idle")) for (int i = 0; i < 30; i++) pthread_create(&other, 0, idle, 0);
        if (!strcmp(*word, "server"))
            for (int i = 0; i < 1000; i++) i == 300 ? rehash() : i == 700 ? hiccup() : serve(), usleep(500);
    }
}
