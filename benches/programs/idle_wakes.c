/* idle_wakes RATE: the least that staying on costs. It wakes so many times a second for 10 s, appends a
   page to a file each time, and prints its share of a CPU. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv) {
    static char page[4096];
    int rate = atoi(argv[1]), file = fileno(tmpfile());
    clock_t start = clock();
    for (int i = 0; i < 10 * rate; i++)
        if (usleep(1000000 / rate) || write(file, page, sizeof page) < 0) return 1;
    printf("%.3f%%\n", 10.0 * (clock() - start) / CLOCKS_PER_SEC);
}
