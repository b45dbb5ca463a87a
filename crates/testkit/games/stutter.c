/* `stutter HOW [LIBRARY]` writes its own capture of 60 short frames, two of which are long. HOW says why:
   `compute`, `sleep`, `plugin` for a library that it loads late, `generated` for code that it makes and lists in a
   perf map, `fork` to compute in a child that does not exec, `tail` to sleep in a tail call, or `restless` to
   compute and also wait 100 times a frame. It keeps $SECRET on its stack.
   With -DPLUGIN, this file is that library. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { FRAMES = 60, FRAMES_PER_HITCH = 25, HITCH_MS = 400, STEPS = 1000000 };

typedef uint64_t Work(uint64_t state);

#ifdef PLUGIN
uint64_t plugin_tick(uint64_t state) {
    for (int step = 0; step < STEPS; step++) state = state * state + 3;
    return state;
}
#else
/* It refers to nothing outside itself, so a copy of its section runs anywhere. */
__attribute__((section("copied"), noinline)) static uint64_t plan_route(uint64_t state) {
    for (int step = 0; step < STEPS; step++) state = state * state + 1;
    return state;
}

extern const char __start_copied[], __stop_copied[];

static void require(int is_so, const char *what) {
    if (is_so) return;
    perror(what);
    exit(1);
}

static long long ns_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static Work *generate(void) {
    size_t size = (uintptr_t)__stop_copied - (uintptr_t)__start_copied;
    char *code = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(code != MAP_FAILED, "mmap");
    memcpy(code, __start_copied, size);
    __builtin___clear_cache(code, code + size);
    char path[40];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    require(map != NULL, path);
    fprintf(map, "%llx %zx script_tick\n", (unsigned long long)(uintptr_t)code, size);
    fclose(map);
    puts(path);
    return (Work *)code;
}

static Work *load(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    require(library != NULL, "dlopen");
    return (Work *)dlsym(library, "plugin_tick");
}

/* The thread's own clock counts, so a busy machine does not shorten the work. */
static void repeat(Work *work) {
    static volatile uint64_t state;
    long long end = ns_on(CLOCK_THREAD_CPUTIME_ID) + HITCH_MS * 1000000LL;
    while (ns_on(CLOCK_THREAD_CPUTIME_ID) < end) state = work(state);
}

static void await_server(void) { usleep(HITCH_MS * 1000); }

__attribute__((noinline)) static void retry_later(void) { usleep(HITCH_MS * 1000); }

int main(int count, char **words) {
    require(count >= 2 && getenv("PACEGATE_CAPTURE"), "reading HOW and PACEGATE_CAPTURE");
    const char *how = words[1], *secret = getenv("SECRET");
    volatile char kept[1024];
    for (size_t at = 0; secret && at < sizeof kept; at++) kept[at] = secret[at % strlen(secret)];
    if (!strcmp(how, "fork") && fork()) {
        int status;
        return wait(&status) < 0 || status;
    }

    FILE *capture = fopen(getenv("PACEGATE_CAPTURE"), "w");
    require(capture != NULL, "opening the capture");
    long long start = ns_on(CLOCK_MONOTONIC);
    fprintf(capture, "{\"format\":\"pacegate-trace/1\",\"clock_origin_ns\":%lld}\n", start);
    Work *work = plan_route;
    for (int frame = 1; frame <= FRAMES; frame++) {
        if (frame == FRAMES_PER_HITCH / 2 && !strcmp(how, "plugin")) work = load(words[2]);
        if (frame == FRAMES_PER_HITCH / 2 && !strcmp(how, "generated")) work = generate();
        for (int nap = 0; nap < 100 && !strcmp(how, "restless"); nap++) usleep(1);
        if (frame % FRAMES_PER_HITCH) usleep(5000);
        else if (!strcmp(how, "sleep")) await_server();
        else if (!strcmp(how, "tail")) retry_later();
        else repeat(work);
        long long end = ns_on(CLOCK_MONOTONIC);
        fprintf(capture, "{\"interval_ms\":%.6f}\n", (double)(end - start) / 1e6);
        start = end;
    }
    return fclose(capture) || (secret && kept[0] != secret[0]);
}
#endif
