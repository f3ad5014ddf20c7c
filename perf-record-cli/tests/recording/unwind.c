// Spins under each kind of frame that is hard to unwind. With -DLIBRARY=NAME it is a library.
#define _GNU_SOURCE
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, noipa))
// Keeps a call from becoming a jump.
#define THEN __asm__ volatile("" ::: "memory")

#ifdef LIBRARY
FRAME void LIBRARY(void (*spin)(void)) {
    volatile char room[ROOM];
    room[0] = 0;
    spin();
    room[1] = room[0];
}
void (*const enter)(void (*)(void)) = LIBRARY;
#else

FRAME void spin(void) {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 25; clock() < end;)
        for (volatile int i = 0; i < 200000; i++)
            // A way out that is never taken, so that the instructions do not tell the frame.
#ifdef __x86_64__
            __asm__ volatile("test %%rsp, %%rsp; jnz 1f; push %%rax; ret; 1: jnz 2f; ret; 2:" ::: "cc");
#else
            __asm__ volatile("cmp sp, 0; b.ne 1f; sub sp, sp, 16; ret; 1: b.ne 2f; ret; 2:" ::: "cc");
#endif
}

FRAME void handler(int signal) { spin(); THEN; }
FRAME void by_signal(void) { signal(SIGUSR1, handler); raise(SIGUSR1); THEN; }
FRAME void by_alloca(int size) { memset(alloca(size), 1, size); volatile char *kept = alloca(size); *kept = 0; spin(); *kept = 1; }
FRAME void by_realigning(int size) { volatile char aligned[64] __attribute__((aligned(256))), sized[size]; aligned[0] = sized[0] = 0; spin(); aligned[1] = sized[0]; }
FRAME __attribute__((noreturn)) void never_returns(void) { spin(); _exit(0); }
FRAME void by_last_call(void) { never_returns(); }
static cpu_set_t allowed;
static void move_to_end(int cpu, int step) {
    cpu_set_t one = {0};
    while (!CPU_ISSET(cpu, &allowed)) cpu += step;
    CPU_SET(cpu, &one);
    sched_setaffinity(0, sizeof one, &one);
}

FRAME void *in_thread(void *enter) {
    if (enter) move_to_end(CPU_SETSIZE - 1, -1);
    for (int i = 0; enter && i < 8; i++) (*(void (**)(void (*)(void)))enter)(spin);
    spin();
    THEN;
    return 0;
}
FRAME void by_recursion(int depth) { volatile char room[400]; room[0] = 0; depth ? by_recursion(depth - 1) : spin(); room[1] = room[0]; }
FRAME void by_huge_frame(void) { volatile char room[200000]; room[0] = 0; spin(); room[1] = room[0]; }

// Most of this time goes to prologues, epilogues, PLT stubs and the vdso.
FRAME long small(long value) { struct timespec now; clock_gettime(CLOCK_MONOTONIC, &now); return labs(value) + sched_getcpu() + now.tv_nsec; }
FRAME void by_small_calls(void) {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;)
        for (int i = 0; i < 20000; i++) small(i);
}

FRAME void by_library(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    void (**enter)(void (*)(void)) = dlsym(library, "enter");
    (*enter)(spin);
    dlclose(library);
}

// Each library is mapped on one CPU, and runs on another.
static void apart(char **paths) {
    sched_getaffinity(0, sizeof allowed, &allowed);
    move_to_end(0, 1);
    for (pthread_t thread; *paths; paths++) {
        void *library = dlopen(*paths, RTLD_NOW);
        pthread_create(&thread, 0, in_thread, dlsym(library, "enter"));
        pthread_join(thread, 0);
        dlclose(library);
    }
}

int main(int argc, char **argv) {
    volatile char secret[] = "a secret on the stack";
    for (int i = 0; secret[i]; i++) secret[i] &= ~(secret[i] == ' ' ? 0 : 32);
    if (argc == 2 && !strcmp(argv[1], "deep")) return by_recursion(100), secret[0] != 'A';
    if (argc == 2 && !strcmp(argv[1], "huge")) return by_huge_frame(), 0;
    if (argc > 2 && !strcmp(argv[1], "apart")) return apart(argv + 2), 0;
    if (argc == 2) unlink(argv[1]);
    for (int i = 1; argc > 2 && i < argc; i++) by_library(argv[i]);
    pthread_t thread;
    pthread_create(&thread, 0, in_thread, 0);
    pthread_join(thread, 0);
    by_signal();
    by_alloca(argc * 100);
    by_realigning(argc * 100);
    by_small_calls();
    if (!fork()) by_last_call();
    wait(0);
    return secret[0] != 'A';
}
#endif
