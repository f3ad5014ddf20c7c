/* bare_writes FILE: the least that a writer costs. It writes 1 GiB with write(2), and then through mappings
   whose pages it has the kernel make all at once, and prints the CPU seconds of each. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { BATCH = 1 << 20, WINDOW = 16 << 20, ALL = 1 << 30 };
static char batch[BATCH];

static int by_write(int file) {
    for (long done = 0; done < ALL; done += BATCH)
        if (write(file, batch, BATCH) != BATCH) return -1;
    return 0;
}

static int by_mmap(int file) {
    for (long done = 0; done < ALL; done += WINDOW) {
        if (fallocate(file, 0, done, WINDOW)) return -1;
        char *window = mmap(NULL, WINDOW, PROT_WRITE, MAP_SHARED, file, done);
        if (window == MAP_FAILED) return -1;
        madvise(window, WINDOW, MADV_HUGEPAGE);
        if (madvise(window, WINDOW, MADV_POPULATE_WRITE)) return -1;
        for (long at = 0; at < WINDOW; at += BATCH) memcpy(window + at, batch, BATCH);
        munmap(window, WINDOW);
    }
    return 0;
}

int main(int argc, char **argv) {
    if (argc != 2) return fputs("usage: bare_writes FILE\n", stderr), 2;
    memset(batch, 1, BATCH);
    for (int is_mapped = 0; is_mapped < 2; is_mapped++) {
        int file = open(argv[1], O_RDWR | O_CREAT | O_EXCL, 0600);
        if (file < 0 || unlink(argv[1])) return perror(argv[1]), 1;
        clock_t start = clock();
        if ((is_mapped ? by_mmap : by_write)(file)) return perror(argv[1]), 1;
        printf("%s %.2f\n", is_mapped ? "mmap" : "write", (double)(clock() - start) / CLOCKS_PER_SEC);
        close(file);
    }
}
