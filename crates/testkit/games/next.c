/* A bystander preload library. dlsym(RTLD_NEXT) searches from its caller, so a library that wraps dlsym and
 * becomes the caller itself would hand this one its own getppid. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <unistd.h>

static pid_t (*next_getppid)(void);
static void find_next(void);

static pid_t wrapper(void) {
    if (!next_getppid) find_next(); /* Another library's constructor may call before ours has run. */
    return next_getppid();
}

/* An alias, because the address of `getppid` itself could resolve to another library's. */
pid_t getppid(void) __attribute__((alias("wrapper")));

__attribute__((constructor)) static void find_next(void) {
    next_getppid = (pid_t (*)(void))dlsym(RTLD_NEXT, "getppid");
    if (!next_getppid || next_getppid == wrapper) _exit(9);
}
