/* A JIT in small. With "map NAME" it names one loop in a perf map. With "dump" it runs three
   functions for 1, 2 and 3 units of time: two at one address, and then the second after a move.
   With a last word "fork", a child runs the last loop. With "hold" it runs one for ever, whose entry in the dump
   stays in the C library's buffer. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef __x86_64__
static const uint8_t LOOP[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#define MACHINE 62
#else
static const uint32_t LOOP[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
#define MACHINE 183
#endif

static void run(char *code, long units) {
    memcpy(code, LOOP, sizeof LOOP);
    __builtin___clear_cache(code, code + sizeof LOOP);
    ((void (*)(long))code)(units * 100000000);
}

static void put(FILE *dump, uint32_t type, const uint64_t *words, size_t count, const char *name) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    size_t name_len = name ? strlen(name) + 1 : 0, code_len = name ? sizeof LOOP : 0;
    uint32_t start[2] = {type, 24 + 8 * count + name_len + code_len}, thread[2] = {getpid(), getpid()};
    uint64_t time = now.tv_sec * 1000000000ull + now.tv_nsec;
    fwrite(start, 8, 1, dump), fwrite(&time, 8, 1, dump), fwrite(thread, 8, 1, dump), fwrite(words, 8, count, dump);
    fwrite(name, 1, name_len, dump), fwrite(LOOP, 1, code_len, dump);
}

int main(int argc, char **argv) {
    char path[64], *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint64_t here = (uint64_t)code, there = here + 64;
    int forks = !strcmp(argv[argc - 1], "fork");
    int holds = argc > 1 && !strcmp(argv[1], "hold");
    if (holds || argc > 1 && !strcmp(argv[1], "dump")) {
        sprintf(path, "jit-%d.dump", getpid());
        FILE *dump = fopen(path, "w+");
        if (!holds) setbuf(dump, NULL);
        fwrite((uint32_t[10]){0x4A695444, 1, 40, MACHINE, 0, getpid()}, 40, 1, dump), fflush(dump);
        mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
        put(dump, 0, (uint64_t[]){here, here, sizeof LOOP, 1}, 4, "first");
        if (holds) printf("%d\n", getpid()), fflush(stdout);
        while (holds) run(code, 1);
        run(code, 1);
        put(dump, 0, (uint64_t[]){here, here, sizeof LOOP, 2}, 4, "second");
        run(code, 2);
        put(dump, 1, (uint64_t[]){there, here, there, sizeof LOOP, 2}, 5, NULL);
        if (forks && fork()) return wait(NULL) < 0;
        run(code + 64, 3);
        return 0;
    }
    sprintf(path, "/tmp/perf-%d.map", getpid());
    if (argc > 2) dprintf(open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644), "%lx %zx %s\n", here, sizeof LOOP, argv[2]);
    printf("%d\n", getpid());
    fflush(stdout);
    if (forks && fork()) return wait(NULL) < 0;
    run(code, 3);
}
