/* A clock hardly ever ticks in a stub, but a page fault can be had there. The stubs follow _init. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

__asm__(".text; .skip 1 << 16");

int main(void) {
    extern char _init[];
    long size = getpagesize();
    madvise((void *)((long)_init & -size), size, MADV_DONTNEED);
    return getppid() < 0;
}
