/* Loads a BPF program named `loaded_before`, which does nothing, and runs its arguments while it stays loaded. */
#include <fcntl.h>
#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv) {
    struct bpf_insn code[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}};
    static union bpf_attr attr = {.prog_type = BPF_PROG_TYPE_SOCKET_FILTER, .insn_cnt = 2, .prog_name = "loaded_before"};
    attr.insns = (long)code, attr.license = (long)"MIT";
    int program = syscall(SYS_bpf, BPF_PROG_LOAD, &attr, sizeof attr);
    if (argc < 2 || program < 0 || fcntl(program, F_SETFD, 0)) return 77;
    return execv(argv[1], argv + 1);
}
