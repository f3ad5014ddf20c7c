/* Waits in known ways. Each prints its name, the nanoseconds for which its thread was off the CPU, and how often it left. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NAMED __attribute__((noinline, noclone))
#define INLINE static inline __attribute__((always_inline))

/* libc's wrappers keep no frame, and would hide their caller from frame pointers. */
INLINE long call(long number, long a, long b, long c) {
#ifdef __x86_64__
    register long d __asm__("r10") = 0;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(d) : "rcx", "r11", "memory");
    return number;
#else
    return syscall(number, a, b, c, 0L);
#endif
}

INLINE void nap(long microseconds) {
    struct timespec time = {microseconds / 1000000, microseconds % 1000000 * 1000};
    call(SYS_nanosleep, (long)&time, 0, 0);
}

static long now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

/* The main thread's time on a CPU. Its CPU clock leaves out what a virtual machine's host takes, though that is no wait. */
static long on_cpu(void) {
    static int counter = -1;
    struct perf_event_attr attr = {
        .size = sizeof attr, .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_TASK_CLOCK, .exclude_kernel = 1};
    long nanoseconds;
    if (counter < 0) counter = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
    if (read(counter, &nanoseconds, sizeof nanoseconds) != sizeof nanoseconds) perror("task-clock"), exit(1);
    return nanoseconds;
}

static long off_cpu(void) {
    long running = on_cpu();
    return now(CLOCK_MONOTONIC) - running;
}

static long switches(void) {
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw + usage.ru_nivcsw;
}

static void report(const char *name, long nanoseconds, long switches_before) {
    printf("%s %ld\n%s.switches %ld\n", name, nanoseconds, name, switches() - switches_before);
}

#define MEASURED(name, ...) NAMED void name(void) { \
    long switched = switches(), before = off_cpu(); __VA_ARGS__; report(#name, off_cpu() - before, switched); }

static cpu_set_t allowed;
static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static int ends[2], back[2];
static volatile int is_over;

static void move(pid_t thread, int index) {
    cpu_set_t one;
    CPU_ZERO(&one);
    index %= CPU_COUNT(&allowed);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && index-- == 0) CPU_SET(cpu, &one);
    sched_setaffinity(thread, sizeof one, &one);
}

static pthread_t start(void *(*body)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, body, NULL);
    return thread;
}

NAMED void take(pthread_mutex_t *lock) { pthread_mutex_lock(lock); __asm__ volatile(""); }

static void *holder(void *unused) {
    take(&first);
    write(ends[1], "", 1);
    nap(200000);
    pthread_mutex_unlock(&first);
    return unused;
}

/* The main thread wakes on another CPU than it went to sleep on. */
static void *mover(void *unused) {
    for (int i = 0; i < 20; i++) nap(10000), move(getpid(), i), write(ends[1], "", 1);
    return unused;
}

static void *rival(void *unused) {
    while (!is_over) {}
    return unused;
}

MEASURED(long_sleep, nap(600000))
MEASURED(short_sleeps, for (int i = 0; i < 300; i++) nap(2000))
MEASURED(on_lock, take(&first))
MEASURED(on_pipe, for (char i = 0, byte; i < 20; i++) call(SYS_read, ends[0], (long)&byte, 1))
MEASURED(on_child, call(SYS_wait4, -1, 0, 0))
MEASURED(on_disk, static char block[2 << 20]; int file = open("written", O_WRONLY | O_CREAT | O_SYNC, 0600);
    for (long end = now(CLOCK_MONOTONIC) + 400000000; now(CLOCK_MONOTONIC) < end;) call(SYS_pwrite64, file, (long)block, sizeof block))
MEASURED(crowded, for (volatile long i = 0; i < 200000000; i++) {})

static void *in_turn(void *unused) {
    long began = now(CLOCK_MONOTONIC);
    pthread_setname_np(pthread_self(), "in_turn");
    for (int i = 0; i < 100; i++) {
        for (long end = now(CLOCK_THREAD_CPUTIME_ID) + 3000000; now(CLOCK_THREAD_CPUTIME_ID) < end;) {}
        nap(4000);
    }
    report("in_turn", now(CLOCK_MONOTONIC) - began, 0);
    return unused;
}

static void all(void) {
    long began = now(CLOCK_MONOTONIC);
    pthread_t busy = start(in_turn);
    long_sleep();
    short_sleeps();
    start(holder);
    read(ends[0], &(char){0}, 1);
    on_lock();
    start(mover);
    on_pipe();
    if (!fork()) nap(200000), _exit(0);
    on_child();
    on_disk();
    pthread_join(busy, NULL);
    start(rival);
    crowded();
    is_over = 1;
    report("waits", now(CLOCK_MONOTONIC) - began, 0);
}

static volatile int has_first;
NAMED void *first_then_second(void *unused) { take(&first); has_first = 1; nap(20000); take(&second); __asm__ volatile(""); return unused; }
NAMED void second_then_first(void) { take(&second); start(first_then_second); do nap(40000); while (!has_first); dprintf(1, "ready\n"); take(&first); __asm__ volatile(""); }

static void *pong(void *unused) {
    for (char byte; read(ends[0], &byte, 1) > 0;) write(back[1], &byte, 1);
    return unused;
}

NAMED void ping(long rounds) {
    start(pong);
    for (char byte = 0; rounds--;) {
        write(ends[1], &byte, 1), read(back[0], &byte, 1);
    }
}

NAMED void before_exec(void) { for (int i = 0; i < 20; i++) nap(1000); }
static void *replacer(void *unused) { before_exec(); execl("/bin/true", "true", NULL); return unused; }

int main(int argc, char **argv) {
    sched_getaffinity(0, sizeof allowed, &allowed);
    pipe(ends), pipe(back);
    if (!strcmp(argv[1], "all")) all();
    if (!strcmp(argv[1], "sleeps")) long_sleep(), short_sleeps();
    if (!strcmp(argv[1], "deadlock")) second_then_first();
    if (!strcmp(argv[1], "ping")) move(0, 0), ping(atol(argv[2]));
    if (!strcmp(argv[1], "exec")) start(replacer), pause();
    return 0;
}
