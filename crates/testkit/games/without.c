// `without FEATURES COMMAND...` runs a command as on a kernel that lacks any of `namespaces`, `landlock` and `perf`.
// Alone, it prints this kernel's version of Landlock.
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int refuse(unsigned call, unsigned error) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {4, steps};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

int main(int count, char **words) {
    if (count < 3) return printf("%ld", syscall(SYS_landlock_create_ruleset, NULL, 0, 1)) < 0;
    if (strstr(words[1], "namespaces") && refuse(SYS_unshare, EPERM)) return 1;
    if (strstr(words[1], "landlock") && refuse(SYS_landlock_create_ruleset, ENOSYS)) return 1;
    if (strstr(words[1], "perf") && refuse(SYS_perf_event_open, EACCES)) return 1;
    return execvp(words[2], words + 2);
}
