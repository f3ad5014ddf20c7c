/* Chains of threads, in which each makes one numbered call, starts the next and exits.
 * Answers each line of stdin with the next number, once all lower numbers have been used. */
#include <pthread.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { CHAINS = 4 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long next;

static void *run(void *unused) {
    pthread_t successor;
    pthread_detach(pthread_self());
    usleep(2000);
    pthread_mutex_lock(&lock);
    syscall(SYS_lseek, -1L, next++, 0L);
    pthread_mutex_unlock(&lock);
    if (pthread_create(&successor, NULL, run, NULL)) _exit(1);
    return unused;
}

int main(void) {
    pthread_t first;
    for (int i = 0; i < CHAINS; i++) pthread_create(&first, NULL, run, NULL);
    for (char line[16]; fgets(line, sizeof line, stdin);) {
        pthread_mutex_lock(&lock);
        dprintf(1, "%ld\n", next);
        pthread_mutex_unlock(&lock);
    }
    _exit(0);
}
