/* A process with many mappings, and children that each have one more.
 * When a line arrives, each child takes a page fault in touch_fresh_page and exits. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAPPINGS = 2000, CHILDREN = 50, PAGE = 65536 };

__attribute__((noinline)) static void touch_fresh_page(void) {
    *(volatile char *)mmap(0, PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
}

int main(int argc, char **argv) {
    int self = open(argv[0], O_RDONLY), ready[2], go[2];
    char byte;
    if (pipe(ready) || pipe(go)) return 1;
    for (int i = 0; i < MAPPINGS; i++) mmap(0, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, self, 0);
    for (int i = 0; i < CHILDREN; i++) {
        if (fork()) continue;
        close(go[1]);
        mmap(0, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, open("/bin/sh", O_RDONLY), i * PAGE);
        if (write(ready[1], "", 1) != 1 || read(go[0], &byte, 1) < 0) return 1;
        touch_fresh_page();
        return 0;
    }
    for (int i = 0; i < CHILDREN; i++)
        if (read(ready[0], &byte, 1) != 1) return 1;
    dprintf(1, "ready\n");
    getchar();
    close(go[1]);
    while (wait(0) > 0) {}
    dprintf(1, "done\n");
    while (getchar() != EOF) {}
}
