/* The least that unwinding can cost: bare_walk -F HZ -- COMMAND...
   It takes 32 KiB stack copies, follows the frame pointers of each where it lies, and writes nothing.
   That touches the memory which any unwinder must touch.
   -DRING_MIB=32 gives it the recorder's rings, and -DCHAIN=1 has the kernel follow frame pointers too, as for --unwind. */
#define _GNU_SOURCE
#include <linux/perf_event.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* The frame pointer is the first of the two registers, and the stack pointer the second. */
#ifdef __x86_64__
#define REGISTERS (1 << 6 | 1 << 7)
#else
#define REGISTERS (1 << 29 | 1ul << 31)
#endif
#ifndef RING_MIB
#define RING_MIB 4
#endif
#ifndef CHAIN
#define CHAIN 0
#endif
#define RING_BYTES (RING_MIB << 20)
#define WORD(index) ring[(index) % (RING_BYTES / 8)]

static unsigned long samples, frames;

static void walk(const uint64_t *ring, uint64_t record) {
    uint64_t abi = record + 5 + WORD(record + 4);
    samples++;
    if (!WORD(abi) || !WORD(abi + 3)) return;
    uint64_t frame = WORD(abi + 1), bottom = WORD(abi + 2), copy = abi + 4;
    uint64_t top = bottom + WORD(copy + WORD(abi + 3) / 8);
    for (uint64_t least = bottom; frame >= least && frame + 16 <= top;) {
        uint64_t saved = copy + (frame - bottom) / 8;
        frames += WORD(saved + 1) != 0;
        least = frame + 16, frame = WORD(saved);
    }
}

static void drain(struct perf_event_mmap_page *control) {
    const uint64_t *ring = (void *)control + control->data_offset;
    uint64_t head = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE);
    for (uint64_t at = control->data_tail; at < head;) {
        struct perf_event_header header;
        memcpy(&header, &WORD(at / 8), sizeof header);
        if (header.type == PERF_RECORD_SAMPLE) walk(ring, at / 8);
        at += header.size;
    }
    __atomic_store_n(&control->data_tail, head, __ATOMIC_RELEASE);
}

int main(int argc, char **argv) {
    int cpus = sysconf(_SC_NPROCESSORS_ONLN), gate[2];
    char **command = argv;
    while (*command && strcmp(*command++, "--")) {}
    if (argc < 5 || !*command || pipe(gate)) return fputs("usage: bare_walk -F HZ -- COMMAND...\n", stderr), 2;
    pid_t child = fork();
    if (!child) {
        close(gate[1]);
        if (read(gate[0], &(char){0}, 1) == 1) execvp(*command, command);
        _exit(127);
    }
    struct perf_event_attr attr = {
        .size = sizeof attr, .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_TASK_CLOCK,
        .freq = 1, .sample_freq = atol(argv[2]), .sample_regs_user = REGISTERS, .sample_stack_user = 32 << 10,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN |
                       PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .exclude_callchain_user = !CHAIN, .exclude_kernel = geteuid() != 0, .exclude_callchain_kernel = geteuid() != 0,
        .disabled = 1, .enable_on_exec = 1, .inherit = 1};
    struct pollfd watched[cpus + 1];
    void *rings[cpus];
    for (int cpu = 0; cpu < cpus; cpu++) {
        int event = syscall(SYS_perf_event_open, &attr, child, cpu, -1, 0);
        rings[cpu] = mmap(NULL, getpagesize() + RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
        if (rings[cpu] == MAP_FAILED) return perror("bare_walk: a ring"), 1;
        watched[cpu] = (struct pollfd){event, POLLIN};
    }
    watched[cpus] = (struct pollfd){syscall(SYS_pidfd_open, child, 0), POLLIN};
    if (write(gate[1], "", 1) != 1) return 1;
    do {
        poll(watched, cpus + 1, -1);
        for (int cpu = 0; cpu < cpus; cpu++) drain(rings[cpu]);
    } while (!watched[cpus].revents);
    fprintf(stderr, "%lu frames, walked in %lu samples\n", frames, samples);
    int status;
    return waitpid(child, &status, 0) != child || status != 0;
}
