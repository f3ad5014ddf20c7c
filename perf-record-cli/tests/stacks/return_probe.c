/* return_probe OFFSET PROGRAM ARGUMENT...: runs a program with a return probe at that offset in it. */
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv) {
    struct perf_event_attr probe = {.size = sizeof probe, .config = 1, .uprobe_path = (long)argv[2], .probe_offset = atol(argv[1])};
    if (fscanf(fopen("/sys/bus/event_source/devices/uprobe/type", "r"), "%u", &probe.type) != 1) return 1;
    return syscall(SYS_perf_event_open, &probe, 0, -1, -1, 0) < 0 || execv(argv[2], argv + 2);
}
