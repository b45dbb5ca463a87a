/* Exits with 0 if an ordinary user may sample a program's own code. `may_sample kernel` asks whether this user may
   sample the kernel too. */
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NOBODY = 65534 };

int main(int count, char **words) {
    (void)words;
    struct perf_event_attr event = {.size = sizeof event, .type = PERF_TYPE_SOFTWARE, .exclude_kernel = count < 2};
    if (count < 2 && !geteuid() && setuid(NOBODY)) return 1;
    return syscall(SYS_perf_event_open, &event, 0, -1, -1, 0) < 0;
}
