// hog FIRST_MB CALLS LATER_MB [GO]: takes memory, calls getppid from a deep stack, and takes more.
// It starts two seconds after the file GO appears, and ends by writing its clock to the file "done".
// With HOP in its environment, it moves between two CPUs after every 100 calls.
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static void take(long megabytes) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
    if (megabytes && mmap(0, megabytes << 20, PROT_WRITE, flags, -1, 0) == MAP_FAILED)
        exit(1);
}

int main(int argc, char **argv) {
    if (argc < 4)
        return 2;
    if (argc > 4) {
        while (access(argv[4], F_OK))
            usleep(50000);
        sleep(2);
    }
    volatile char stack[70000];
    memset((char *)stack, 1, sizeof stack);
    take(atol(argv[1]));
    for (long call = atol(argv[2]); call > 0; call--) {
        unsigned long cpus = 1 << call / 100 % 2;
        if (call % 100 == 0 && getenv("HOP") && sched_setaffinity(0, sizeof cpus, (void *)&cpus))
            return 1;
        syscall(SYS_getppid);
        // An emulated recorder is slow, and it is not the ring that is tested.
        usleep(1500);
    }
    take(atol(argv[3]));
    double uptime;
    FILE *clock = fopen("/proc/uptime", "r"), *done = fopen("done", "w");
    return fscanf(clock, "%lf", &uptime) != 1 || fprintf(done, "%f", uptime) < 0 || !stack[0];
}
