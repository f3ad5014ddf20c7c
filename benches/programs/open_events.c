/* open_events PID EVENTS: the least that attaching costs. It opens so many events for each thread of a
   process on each CPU, leads them into one ring for each CPU, enables them, and prints the milliseconds. */
#include <dirent.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

int main(int argc, char **argv) {
    char path[64];
    int cpus = sysconf(_SC_NPROCESSORS_ONLN), *rings = calloc(cpus, sizeof *rings);
    double start = now();
    sprintf(path, "/proc/%s/task", argv[1]);
    DIR *threads = opendir(path);
    for (struct dirent *thread; (thread = readdir(threads));)
        for (int i = 0; atoi(thread->d_name) && i < cpus * atoi(argv[2]); i++) {
            struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE, .size = sizeof attr, .sample_period = 250000,
                .config = i < cpus ? PERF_COUNT_SW_TASK_CLOCK : PERF_COUNT_SW_DUMMY, .disabled = 1, .inherit = 1, .exclude_kernel = 1};
            int event = syscall(SYS_perf_event_open, &attr, atoi(thread->d_name), i % cpus, -1, 0), *ring = &rings[i % cpus];
            if (event < 0) return perror("perf_event_open"), 1;
            if (*ring) ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, *ring);
            else mmap(NULL, 129 * 4096, PROT_READ | PROT_WRITE, MAP_SHARED, *ring = event, 0);
            ioctl(event, PERF_EVENT_IOC_ENABLE, 0);
        }
    printf("%.1f ms\n", now() - start);
}
