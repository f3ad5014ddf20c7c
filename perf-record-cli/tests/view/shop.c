/* A server in small, with time in user code, inlined code, the kernel and waits.
   Usage: shop [REQUESTS [PARSE_ROUNDS]] | clock | thread NAME */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline, noclone))
#define SPIN(rounds) for (long i = 0, x = 1; i < (rounds); i++) __asm__ volatile("" : "=r"(x) : "0"(x * x + i))

static char page[1 << 20];
static long parse_rounds = 3000000;

static inline __attribute__((always_inline)) void checksum(void) { SPIN(parse_rounds); }
APART void parse_request(void) { checksum(); SPIN(1000000); }
APART void load_products(int zeros) { for (int i = 0; i < 100; i++) read(zeros, page, sizeof page); }
APART void escape_html(void) { SPIN(500000); }
APART void render_template(int depth) { SPIN(400000); if (depth) render_template(depth - 1); escape_html(); }
APART void wait_for_database(void) { usleep(4000); }
APART void serve_request(int zeros) { parse_request(); wait_for_database(); load_products(zeros); render_template(2); }
APART void compress_logs(void) { SPIN(60000000); }

static void *logger(void *name) {
    prctl(PR_SET_NAME, name);
    compress_logs();
    return NULL;
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "20";
    struct timespec now;
    pthread_t thread;
    if (!strcmp(mode, "clock")) for (int i = 0; i < 5000000; i++) clock_gettime(CLOCK_MONOTONIC, &now);
    else if (!strcmp(mode, "thread")) logger(argv[2]);
    else {
        if (argc > 2) parse_rounds = atol(argv[2]);
        pthread_create(&thread, NULL, logger, "logger");
        for (int i = atoi(mode), zeros = open("/dev/zero", O_RDONLY); i > 0; i--) serve_request(zeros);
        pthread_join(thread, NULL);
    }
}
