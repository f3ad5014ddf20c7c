/* A JIT in small: generates a loop, names it, and runs it. Usage: jit early|late|link|dump|counter */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __x86_64__
static const uint8_t LOOP[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#else
static const uint32_t LOOP[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
#endif

static void name_it(const char *path, void *code, const char *name) {
    dprintf(open(path, O_WRONLY | O_CREAT | O_APPEND, 0644), "%lx %zx %s\n", (long)code, sizeof LOOP, name);
}

static void map_dump(uint32_t flags) {
    char path[64];
    sprintf(path, "jit-%d.dump", getpid());
    uint32_t header[10] = {0x4A695444, 1, sizeof header, 0, 0, getpid(), 0, 0, flags};
    int dump = open(path, O_RDWR | O_CREAT, 0644);
    write(dump, header, sizeof header);
    mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0);
}

int main(int argc, char **argv) {
    char path[64];
    sprintf(path, "/tmp/perf-%d.map", getpid());
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, LOOP, sizeof LOOP);
    __builtin___clear_cache(code, code + sizeof LOOP);
    if (!strcmp(argv[1], "early")) name_it(path, code + 64, "never_run");
    if (!strcmp(argv[1], "link")) symlink(argv[2], path);
    if (!strcmp(argv[1], "dump") || !strcmp(argv[1], "counter")) map_dump(argv[1][0] == 'c');
    usleep(600000);
    ((void (*)(long))code)(200000000);
    if (!strcmp(argv[1], "early") || !strcmp(argv[1], "late")) name_it(path, code, "generated_loop");
    if (!strcmp(argv[1], "early")) unlink(path);
}
