/* Calls `bump` 25 times, which writes `counter`. Prints both addresses, and where `bump` is in the file. */
#include <stdio.h>

volatile long counter;

__attribute__((noinline)) void bump(void) { counter++; }

int main(void) {
    extern char __executable_start;
    for (int i = 0; i < 25; i++) bump();
    printf("%p %p %#lx\n", (void *)&counter, (void *)bump, (long)((char *)bump - &__executable_start));
}
