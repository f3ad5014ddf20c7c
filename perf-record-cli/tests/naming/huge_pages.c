/* Copies the 2 MiB of its code that hold `moved` into anonymous memory at the same place, as node can. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE (2 << 20)

__asm__(".text; .p2align 21");
__attribute__((noipa)) void moved(void) { for (volatile int i = 0; i < 200000000; i++); }
__asm__(".text; .p2align 21");

__attribute__((section(".text"))) int main(int argc, char **argv) {
    static char copy[HUGE_PAGE];
    memcpy(copy, moved, HUGE_PAGE);
    memcpy(mmap(moved, HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0), copy, HUGE_PAGE);
    if (mprotect(moved, HUGE_PAGE, PROT_READ | PROT_EXEC) || write(1, "!", 1) != 1) return 1;
    do moved(); while (argc > 1);
}
