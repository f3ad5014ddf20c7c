// every_cpu CALLS: moves from CPU to CPU, and makes that many numbered calls on each, counting from 0.
#define _GNU_SOURCE
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc != 2)
        return 2;
    long number = 0, cpus = sysconf(_SC_NPROCESSORS_ONLN);
    for (long cpu = 0; cpu < cpus; cpu++) {
        cpu_set_t only;
        CPU_ZERO(&only);
        CPU_SET(cpu, &only);
        if (sched_setaffinity(0, sizeof only, &only))
            return 1;
        for (long call = atol(argv[1]); call > 0; call--)
            syscall(SYS_lseek, 0xffffffffL, number++, SEEK_SET);
    }
    return 0;
}
