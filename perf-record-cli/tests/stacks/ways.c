/* Gets to a loop in the way that its argument names. */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))
void frame_in_rax(void), realigned(void), wrong_table(void), hopeless(void);
static volatile int sink;
static char stack[65536];

FRAME void spin(void) { for (int i = 0; i < 30000000; i++) sink++; }
FRAME void through(void (*function)(void)) { for (int i = 0; i < 5; i++) function(), sink++; }
FRAME void coroutine(void) { through(spin), exit(0); }
FRAME void nap(void) { usleep(20000), sink++; }
FRAME void *thread(void *unused) { return through(nap), unused; }
FRAME void probed(void) { spin(), sink++; }

/* No copy spans its frame, and two callers reach it at the same depth. */
FRAME void huge(void) { volatile char room[200000]; room[0] = 0, spin(), room[1] = 0; }
FRAME void one(void) { huge(), sink++; }
FRAME void other(void) { huge(), sink++; }

#ifdef BOOST
struct transfer { void *context, *data; };
void *make_fcontext(void *top, size_t len, void (*first)(struct transfer));
struct transfer jump_fcontext(void *to, void *data);
#endif

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "assembly")) through(frame_in_rax), through(realigned), through(wrong_table);
    if (!strcmp(argv[1], "hopeless")) through(hopeless);
    if (!strcmp(argv[1], "probed")) through(probed);
    if (!strcmp(argv[1], "turns")) one(), other(), one(), other();
    if (!strcmp(argv[1], "naps")) {
        pthread_t second;
        pthread_create(&second, 0, thread, 0), through(nap), pthread_join(second, 0);
    }
#ifdef BOOST
    ucontext_t context;
    if (!strcmp(argv[1], "boost")) jump_fcontext(make_fcontext(stack + sizeof stack, sizeof stack, (void *)coroutine), 0);
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack}, context.uc_link = 0;
    makecontext(&context, coroutine, 0);
    if (!strcmp(argv[1], "ucontext")) setcontext(&context);
#endif
    return 0;
}
