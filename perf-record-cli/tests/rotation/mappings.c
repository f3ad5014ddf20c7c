// Maps its own function `spin` at many addresses, and runs it there.
//
//   jit COUNT                  maps, runs and unmaps it COUNT times
//   jit-then-fork COUNT        the same; then a child carries on
//   fork-then-jit COUNT        the same, in a child
//   family MAPS CHILDREN BUSY  keeps MAPS mappings and forks, mapping one more for each child; each
//                              child maps one too, and BUSY of them work once input comes
//   deep                       works eight calls deep, and exits
//   run PROGRAM ARGS...        forks a child that works and then runs the program
//
// The first four then print the pid that carries on, and work now and then until their input ends.
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(ok) ((ok) ? (void)0 : (perror(#ok), exit(1)))

typedef void Spin(long);
extern char __executable_start[];
static uintptr_t page, next_address = 1UL << 33;
static int program;

__attribute__((noinline, aligned(256))) void spin(long turns) {
    for (volatile long turn = 0; turn < turns; turn++) {}
}

static Spin *map_spin(void) {
    uintptr_t offset = (uintptr_t)spin - (uintptr_t)__executable_start;
    next_address += 2 * page;
    char *code = mmap((void *)next_address, page, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED,
                      program, offset / page * page);
    CHECK(code != MAP_FAILED);
    return (Spin *)(code + offset % page);
}

static void pace(int count) {
    if (count % 100 == 0) usleep(1000);
}

static void jit(int count) {
    while (count--) {
        map_spin()(3000);
        CHECK(munmap((void *)next_address, page) == 0);
        pace(count);
    }
}

static void carry_on_in_a_child(void) {
    if (fork() == 0) return;
    wait(NULL);
    exit(0);
}

static int has_input(int milliseconds) {
    return poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, milliseconds);
}

static void announce(void) {
    printf("%d\n", getpid());
    fflush(stdout);
}

static void idle(Spin *work) {
    announce();
    while (!has_input(20)) work(2000000);
}

static void family(int maps, int children, int busy) {
    Spin *first = map_spin();
    while (--maps) map_spin(), pace(maps);
    for (int child = 0; child < children; child++) {
        Spin *inherited = map_spin();
        pid_t pid = fork();
        CHECK(pid >= 0);
        if (pid == 0) {
            Spin *own = map_spin();
            has_input(-1);
            if (child >= children - busy) first(1000000), inherited(1000000), own(1000000);
            _exit(0);
        }
    }
    idle(first);
    while (wait(NULL) > 0) {}
}

__attribute__((noinline)) void descend(int depth) {
    depth ? descend(depth - 1) : spin(100000000);
    __asm__ volatile("");
}

int main(int argc, char **argv) {
    CHECK(argc > 1);
    page = sysconf(_SC_PAGESIZE);
    CHECK((program = open("/proc/self/exe", O_RDONLY)) >= 0);
    if (!strcmp(argv[1], "deep")) {
        descend(8);
    } else if (!strcmp(argv[1], "run")) {
        carry_on_in_a_child();
        spin(20000000);
        CHECK(execv(argv[2], argv + 2) == 0);
    } else if (!strcmp(argv[1], "family")) {
        family(atoi(argv[2]), atoi(argv[3]), atoi(argv[4]));
    } else {
        Spin *kept = map_spin();
        if (!strcmp(argv[1], "fork-then-jit")) carry_on_in_a_child();
        jit(atoi(argv[2]));
        if (!strcmp(argv[1], "jit-then-fork")) carry_on_in_a_child();
        idle(kept);
    }
}
