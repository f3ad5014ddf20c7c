// Interrupts itself again and again, and writes its registers, its stack and libgcc's backtrace.
#define _GNU_SOURCE
#include <alloca.h>
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, noipa))

static struct { unsigned long registers[33]; void *trace[63]; char stack[8192]; } sample;
static volatile int samples_left;
static __thread char *stack_end;

static void arm(void) { setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 500}, 0); }

static void handler(int signal, siginfo_t *info, void *context) {
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    size_t len = stack_end - (char *)machine->sp;
    memset(&sample, 0, sizeof sample);
    memcpy(sample.registers, machine->regs, sizeof sample.registers);
    memcpy(sample.stack, (void *)machine->sp, len < sizeof sample.stack ? len : sizeof sample.stack);
    backtrace(sample.trace, 63);
    write(1, &sample, sizeof sample);
    if (--samples_left) arm();
}

FRAME int leaf(int value) { return value * 3; }
FRAME int compare(const void *a, const void *b) { return leaf(*(char *)a) - leaf(*(char *)b); }
FRAME int sorts(int size) { char *room = alloca(size); memset(room, size, size); qsort(room, 2, 1, compare); return *room; }
FRAME int recurses(int depth) { volatile char room[300]; room[0] = depth ? recurses(depth - 1) : sorts(40); return room[0]; }

static void mask(int how) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGALRM);
    pthread_sigmask(how, &set, 0);
}

FRAME void *work(void *end) {
    stack_end = end ? end : (char *)pthread_self();
    samples_left = 300;
    mask(SIG_UNBLOCK);
    for (arm(); samples_left;) recurses(3);
    mask(SIG_BLOCK);
    return 0;
}

int main(int argc, char **argv) {
    pthread_t thread;
    backtrace(sample.trace, 63);
    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO}, 0);
    work(argv);
    pthread_create(&thread, 0, work, 0);
    return pthread_join(thread, 0);
}
