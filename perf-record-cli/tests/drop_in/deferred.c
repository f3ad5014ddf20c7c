/* Faults a known number of pages in, from a known stack. */
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { PAGES = 500 };

/* The attribute also gives a function that calls no other a frame. */
#define FRAMED __attribute__((noinline, optimize("O0", "no-omit-frame-pointer")))

FRAMED void touch(volatile char *page) { *page = 1; }

FRAMED void touch_all(char *pages, long size) {
    for (int page = 0; page < PAGES; page++)
        touch(pages + page * size);
}

FRAMED int main(void) {
    long size = sysconf(_SC_PAGESIZE);
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    touch_all(mmap(0, PAGES * size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), size);
    return 0;
}
