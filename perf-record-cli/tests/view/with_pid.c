/* with_pid PID PROGRAM ARGUMENT...: runs a program under that pid, and waits for it. */
#include <linux/sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int pid = atoi(argv[1]), status;
    struct clone_args child = {.exit_signal = SIGCHLD, .set_tid = (unsigned long)&pid, .set_tid_size = 1};
    if (syscall(SYS_clone3, &child, sizeof child) == 0) _exit(execv(argv[2], argv + 2));
    return wait(&status) != pid || status;
}
