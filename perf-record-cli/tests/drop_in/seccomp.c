/* seccomp ERRNO CALLS PROGRAM...: runs a program with some system calls failing, as in a container.
 * CALLS are numbers joined by commas; "424+" also stands for every higher one. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc < 4) return 1;
    struct sock_filter rules[64] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    unsigned short count = 1;
    for (char *call = strtok(argv[2], ","); call && count < 62; call = strtok(NULL, ",")) {
        int test = strchr(call, '+') ? BPF_JGE : BPF_JEQ;
        rules[count++] = (struct sock_filter)BPF_JUMP(BPF_JMP | test | BPF_K, atoi(call), 0, 1);
        rules[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | atoi(argv[1]));
    }
    rules[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    struct sock_fprog filter = {count, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) return 1;
    return execvp(argv[3], argv + 3);
}
