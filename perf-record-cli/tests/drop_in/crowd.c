/* A thousand idle threads. Given the path of a file, the last waits for it to exist, and then starts one more.
 * When the input ends, each makes one numbered call. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { IDLE = 1000 };
static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
static char path[99];

static void *call(void *number) {
    pthread_rwlock_rdlock(&gate);
    syscall(SYS_lseek, -1, number, 0);
    return NULL;
}

static void *parent(void *unused) {
    pthread_t child;
    dprintf(1, "ready\n");
    if (scanf("%98s", path) != 1) _exit(1);
    while (access(path, F_OK)) usleep(100);
    pthread_create(&child, NULL, call, (void *)IDLE);
    dprintf(1, "done\n");
    while (getchar() != EOF) {}
    return (void *)child;
}

int main(void) {
    pthread_t threads[IDLE + 1], last;
    pthread_rwlock_wrlock(&gate);
    for (long i = 0; i < IDLE; i++) pthread_create(&threads[i], NULL, call, (void *)i);
    pthread_create(&last, NULL, parent, NULL);
    pthread_join(last, (void **)&threads[IDLE]);
    pthread_rwlock_unlock(&gate);
    for (long i = 0; i <= IDLE; i++) pthread_join(threads[i], NULL);
    return 0;
}
