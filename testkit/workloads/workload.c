/* Programs whose profile is known in advance. The crate's README lists the subcommands. */
#define _GNU_SOURCE
#include <dirent.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NAMED __attribute__((noinline))
#define INLINE static inline __attribute__((always_inline))
#define CHECK(ok) do { if (!(ok)) { perror("workload: " #ok); exit(1); } } while (0)

enum { MILLION = 1000000, DEPTH = 40, FRAME_PADDING = 216, STACK_BYTES = 256 << 10 };

static long calls, pause_us, pause_every, deadline_ns, millions;
static pthread_barrier_t barrier;

/* Inline, because libc's wrapper has no frame and would hide its caller from a call chain. */
INLINE long raw_syscall3(long number, long a, long b, long c) {
#ifdef __x86_64__
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
    return number;
#else
    return syscall(number, a, b, c);
#endif
}
#define raw_syscall(number, a, b) raw_syscall3(number, a, b, 0)

/* The volatile local also makes the compiler give a leaf function a frame. */
INLINE void burn(long steps) {
    volatile unsigned long state = 1;
    unsigned long x = state;
    while (steps--) x = x * 6364136223846793005UL + 1;
    state = x;
}

static long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

static void say(const char *word) { dprintf(1, "%s\n", word); }
static void wait_for_end_of_input(void) { for (char c; read(0, &c, 1) > 0;) {} }

static void reap(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) > 0);
    if (status) exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

/* Each stack has a guard above it too, so that the kernel's copy of it ends where it does. */
static pthread_t *start_threads(long count, void *(*body)(void *)) {
    pthread_t *threads = calloc(count, sizeof *threads);
    for (long i = 0; i < count; i++) {
        char *area = mmap(NULL, 3 * STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(area != MAP_FAILED);
        CHECK(!mprotect(area + STACK_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE));
        pthread_attr_t attr;
        pthread_attr_init(&attr);
        pthread_attr_setstack(&attr, area + STACK_BYTES, STACK_BYTES);
        CHECK(!pthread_create(&threads[i], &attr, body, (void *)i));
    }
    return threads;
}

static void join_threads(long count, pthread_t *threads) {
    while (count--) pthread_join(threads[count], NULL);
}

static void on_threads(long count, void *(*body)(void *)) {
    join_threads(count, start_threads(count, body));
}

NAMED void call_getppid(long count) {
    for (volatile long i = 0; i < count; i++) raw_syscall(SYS_getppid, 0, 0);
}

NAMED void call_numbered(long first, long count) {
    for (long i = 0; i < count; i++) {
        raw_syscall(SYS_lseek, -1, first + i);
        if (pause_every && (i + 1) % pause_every == 0) usleep(pause_us);
    }
}

NAMED void *getppid_thread(void *index) { call_getppid(calls); return index; }
NAMED void *numbered_thread(void *index) { call_numbered((long)index * calls, calls); return index; }

NAMED void heavy(long steps) { burn(3 * steps); }
NAMED void light(long steps) { burn(steps); }
NAMED void split_inner(long steps) { heavy(steps); light(steps); }
/* Rounds of one length can fall into step with the sampling clock, which skews the split. */
NAMED void split_outer(long rounds) { while (rounds--) split_inner(MILLION / 2 + random() % MILLION); }

NAMED void spin(long until_ns, long rounds) {
    while (rounds-- > 0 || now_ns() < until_ns) burn(MILLION);
}

NAMED int descend(int depth) {
    volatile char padding[FRAME_PADDING];
    /* A regular pattern would make stack copies unrealistically easy to compress. */
    for (int i = 0; i < FRAME_PADDING; i++) padding[i] = random();
    if (depth > 1) descend(depth - 1);
    else spin(deadline_ns, millions);
    return padding[0];
}

NAMED void *deep_thread(void *index) { descend(DEPTH); return index; }

static int bats[2][2];

NAMED void *rally_thread(void *index) {
    long me = (long)index;
    char ball = 0;
    for (long i = 0; i < calls; i++) {
        if (me || i) CHECK(raw_syscall3(SYS_read, bats[me][0], (long)&ball, 1) == 1);
        CHECK(raw_syscall3(SYS_write, bats[!me][1], (long)&ball, 1) == 1);
    }
    return index;
}

/* On one CPU, so that each hit is one switch and none waits for an idle CPU to wake. */
static void ping_pong(long rounds) {
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    CHECK(!sched_setaffinity(0, sizeof here, &here) && !pipe(bats[0]) && !pipe(bats[1]));
    calls = rounds;
    on_threads(2, rally_thread);
}

/* Executes this program through the link `name` beside it, which becomes the child's comm. */
static void run_as(char *name, char **argv) {
    char self[PATH_MAX] = {0}, *link;
    CHECK(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
    CHECK(asprintf(&link, "%s/%s", dirname(self), name) > 0);
    pid_t child = fork();
    CHECK(child >= 0);
    argv[0] = name;
    if (!child) CHECK(!execv(link, argv));
    free(link);
    reap(child);
}

static void grandchild(char **argv) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (child) return reap(child);
    run_as("grandchild", argv);
    _exit(0);
}

static void churn(long first, long processes, long each, long gap_us) {
    for (long i = 0; i < processes; i++) {
        char from[24], count[24];
        sprintf(from, "%ld", first + i * each);
        sprintf(count, "%ld", each);
        run_as("churner", (char *[]){NULL, "range", from, count, NULL});
        if (gap_us) usleep(gap_us);
    }
}

static void move_to_cpu(const cpu_set_t *allowed, long index) {
    cpu_set_t one;
    CPU_ZERO(&one);
    index %= CPU_COUNT(allowed);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, allowed) && index-- == 0) CPU_SET(cpu, &one);
    CHECK(!sched_setaffinity(0, sizeof one, &one));
}

NAMED void gated(void) {
    cpu_set_t allowed;
    CHECK(!sched_getaffinity(0, sizeof allowed, &allowed));
    char line[128];
    long next = 0, n, each;
    for (say("ready"); fgets(line, sizeof line, stdin); say("done")) {
        if (sscanf(line, "%ld", &n) == 1) call_numbered(next, n), next += n;
        else if (sscanf(line, "getppid %ld", &n) == 1) call_getppid(n);
        else if (sscanf(line, "spin %ld", &n) == 1) spin(0, n);
        else if (sscanf(line, "cpu %ld", &n) == 1) move_to_cpu(&allowed, n);
        else if (sscanf(line, "churn %ld %ld", &n, &each) == 2) churn(next, n, each, 0), next += n * each;
        else fprintf(stderr, "workload: unknown request: %s", line), exit(2);
    }
}

NAMED void *idle_thread(void *index) {
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    call_numbered((long)index, 1);
    return index;
}

static void idle_threads(long count) {
    pthread_barrier_init(&barrier, NULL, count + 1);
    pthread_t *threads = start_threads(count, idle_thread);
    pthread_barrier_wait(&barrier);
    say("ready");
    wait_for_end_of_input();
    pthread_barrier_wait(&barrier);
    join_threads(count, threads);
}

static void idle_processes(long count) {
    for (long i = 0; i < count; i++) {
        pid_t child = fork();
        CHECK(child >= 0);
        if (child) continue;
        wait_for_end_of_input();
        call_numbered(i, 1);
        _exit(0);
    }
    say("ready");
    while (count--) reap(-1);
}

static void trickle(long count) {
    for (long i = 0; i < count; i++) {
        call_numbered(i, 1);
        CHECK(dprintf(1, "%ld %ld\n", i, now_ns()) > 0);
        usleep(10000);
    }
}

static void print_lines(const char *path, const char *prefix) {
    FILE *file = fopen(path, "r");
    CHECK(file);
    for (char line[4096]; fgets(line, sizeof line, file);)
        if (!strncmp(line, prefix, strlen(prefix))) fputs(line, stdout);
    fclose(file);
}

static void state(void) {
    DIR *fds = opendir("/proc/self/fd");
    CHECK(fds);
    printf("Descriptors:");
    for (struct dirent *fd; (fd = readdir(fds));)
        if (fd->d_name[0] != '.' && atoi(fd->d_name) != dirfd(fds)) printf(" %s", fd->d_name);
    struct sched_param param;
    CHECK(!sched_getparam(0, &param));
    printf("\nNice: %d\nPolicy: %d\nPriority: %d\n", getpriority(PRIO_PROCESS, 0),
           sched_getscheduler(0), param.sched_priority);
    const char *fields[] = {"Umask", "SigBlk", "SigIgn", "SigCgt", "Cpus_allowed_list", NULL};
    for (const char **field = fields; *field; field++) print_lines("/proc/self/status", *field);
    print_lines("/proc/self/limits", "Max");
}

static double number(const char *text) {
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || value < 0) fprintf(stderr, "workload: not a count: %s\n", text), exit(2);
    return value;
}

/* `argv[0]` is the subcommand. */
NAMED int run(int argc, char **argv) {
#define IS(name, least, most) (argc > least && argc <= most + 1 && !strcmp(argv[0], name))
#define ARG(i, otherwise) (i < argc ? number(argv[i]) : otherwise)
    if (IS("getppid", 2, 2)) {
        calls = ARG(2, 0);
        on_threads(ARG(1, 0), getppid_thread);
    } else if (IS("numbered", 2, 2) || (IS("numbered", 5, 5) && !strcmp(argv[4], "every"))) {
        calls = ARG(2, 0), pause_us = ARG(3, 0), pause_every = ARG(5, 0);
        on_threads(ARG(1, 0), numbered_thread);
    } else if (IS("deep", 2, 2)) {
        deadline_ns = now_ns() + ARG(2, 0) * 1e9;
        on_threads(ARG(1, 0), deep_thread);
    } else if (IS("deep-work", 2, 2)) {
        millions = ARG(2, 0);
        on_threads(ARG(1, 0), deep_thread);
    } else if (IS("timed", 0, 99)) {
        long start = now_ns();
        int status = argc > 1 ? run(argc - 1, argv + 1) : 0;
        dprintf(2, "timed %ld %ld\n", start, now_ns());
        return status;
    }
    else if (IS("range", 2, 2)) call_numbered(ARG(1, 0), ARG(2, 0));
    else if (IS("gated", 0, 0)) gated();
    else if (IS("split", 0, 1)) split_outer(ARG(1, 100));
    else if (IS("ping-pong", 1, 1)) ping_pong(ARG(1, 0));
    else if (IS("grandchild", 1, 99)) grandchild(argv);
    else if (IS("churn", 2, 3)) churn(0, ARG(1, 0), ARG(2, 0), ARG(3, 0));
    else if (IS("threads", 1, 1)) idle_threads(ARG(1, 0));
    else if (IS("processes", 1, 1)) idle_processes(ARG(1, 0));
    else if (IS("trickle", 0, 1)) trickle(ARG(1, 3000));
    else if (IS("state", 0, 0)) state();
    else return fputs("workload: unknown subcommand or wrong arguments; see testkit/README.md\n", stderr), 2;
    return 0;
}

int main(int argc, char **argv) { return run(argc - 1, argv + 1); }
