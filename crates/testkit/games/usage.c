/* A game with no graphics that uses known amounts of memory, CPU time and load time.
 *
 * Usage: usage TRUTH [NAME=NUMBER]...
 * It writes a native trace to $PACEGATE_CAPTURE, and to TRUTH the figures that a measuring tool should report. */

#define _GNU_SOURCE
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MIB = 1 << 20, FRAME_MS = 20, MOST_CHILDREN = 8, FRAMES_PER_BRIEF_CHILD = 5 };

static long frames = 150, load_ms, states_clock;
/* MiB: the heap, memory mapped by all processes, a spike in the load, and what each child copies of the heap. */
static long heap, shared, spike, copied, children;
/* For each frame: KiB, and microseconds of the main thread, another thread, each child and children that end. */
static long leak, main_us, thread_us, child_us, brief_us;

static const struct {
    const char *name;
    long *value;
} options[] = {{"frames", &frames},     {"load_ms", &load_ms}, {"clock", &states_clock}, {"heap", &heap},
               {"shared", &shared},     {"spike", &spike},     {"copied", &copied},      {"children", &children},
               {"leak", &leak},         {"main_us", &main_us}, {"thread_us", &thread_us}, {"child_us", &child_us},
               {"brief_us", &brief_us}, {NULL, NULL}};

static double started, loaded_at;

static void require(bool ok, const char *what) {
    if (ok) return;
    fprintf(stderr, "usage: failed: %s\n", what);
    exit(2);
}

static double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void spin_until(clockid_t clock, double seconds) {
    while (seconds_on(clock) < seconds) {}
}

static void sleep_until(double seconds) {
    struct timespec due = {(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e9)};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
}

static void touch(volatile char *memory, long bytes) {
    for (long at = 0; at < bytes; at += 4096) memory[at] = 1;
}

static char *allocate(long bytes, int kind) {
    char *memory = mmap(NULL, (size_t)bytes + 1, PROT_READ | PROT_WRITE, kind | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED, "mmap");
    touch(memory, bytes);
    return memory;
}

/* A worker gets a byte for each frame. Its own clock decides how long it spins, so waking up is part of the amount. */
static void work(int ticks, long us) {
    double due = seconds_on(CLOCK_THREAD_CPUTIME_ID);
    for (char tick; read(ticks, &tick, 1) == 1;) spin_until(CLOCK_THREAD_CPUTIME_ID, due += (double)us / 1e6);
}

static double seconds_with_children(void) {
    struct rusage used;
    getrusage(RUSAGE_CHILDREN, &used);
    return seconds_on(CLOCK_THREAD_CPUTIME_ID) + (double)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) +
           (double)(used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6;
}

static void work_in_brief_children(int ticks) {
    double due = seconds_with_children();
    char tick;
    for (long frame = 1; read(ticks, &tick, 1) == 1; frame++) {
        due += (double)brief_us / 1e6;
        if (frame % FRAMES_PER_BRIEF_CHILD) continue;
        double owed = due - seconds_with_children();
        if (!fork()) {
            spin_until(CLOCK_THREAD_CPUTIME_ID, owed);
            _exit(0);
        }
        wait(NULL);
    }
}

static void *load_and_work(void *ticks) {
    spin_until(CLOCK_MONOTONIC, loaded_at);
    work(*(int *)ticks, thread_us);
    return NULL;
}

static int tick_pipes[MOST_CHILDREN + 2], workers;

/* Returns the end from which a new worker reads. */
static int add_worker(void) {
    int ends[2];
    require(!pipe(ends), "pipe");
    tick_pipes[workers++] = ends[1];
    return ends[0];
}

/* Closes the writing ends, so that the workers come to the end of their ticks. */
static void close_ticks(void) {
    for (int worker = 0; worker < workers; worker++) close(tick_pipes[worker]);
}

static double resident_mib(void) {
    long size, resident;
    FILE *file = fopen("/proc/self/statm", "r");
    require(file && fscanf(file, "%ld %ld", &size, &resident) == 2, "reading statm");
    fclose(file);
    return (double)(resident * sysconf(_SC_PAGESIZE)) / MIB;
}

static void parse(const char *word) {
    for (int at = 0; options[at].name; at++) {
        size_t length = strlen(options[at].name);
        if (strncmp(word, options[at].name, length) || word[length] != '=') continue;
        *options[at].value = atol(word + length + 1);
        return;
    }
    require(false, word);
}

static void load(void) {
    int ready[2];
    require(!pipe(ready), "pipe");
    if (brief_us) {
        int ticks = add_worker();
        if (!fork()) {
            close_ticks();
            work_in_brief_children(ticks);
            _exit(0);
        }
    }
    munmap(allocate(spike * MIB, MAP_PRIVATE), (size_t)spike * MIB + 1);
    char *own = allocate(heap * MIB, MAP_PRIVATE), *common = allocate(shared * MIB, MAP_SHARED), byte = 0;
    for (long child = 0; child < children; child++) {
        int ticks = add_worker();
        if (!fork()) {
            close_ticks();
            touch(common, shared * MIB);
            touch(own, copied * MIB);
            require(write(ready[1], &byte, 1) == 1, "write");
            work(ticks, child_us);
            _exit(0);
        }
        require(read(ready[0], &byte, 1) == 1, "read");
    }
    static int thread_ticks;
    pthread_t thread;
    thread_ticks = add_worker();
    require(!pthread_create(&thread, NULL, load_and_work, &thread_ticks), "pthread_create");
    spin_until(CLOCK_MONOTONIC, loaded_at);
}

int main(int count, char *words[]) {
    started = seconds_on(CLOCK_MONOTONIC);
    const char *capture = getenv("PACEGATE_CAPTURE");
    require(count > 1 && capture, "finding where to write");
    for (int word = 2; word < count; word++) parse(words[word]);
    require(children <= MOST_CHILDREN && copied <= heap, "making so many children or copies");
    double program_mib = resident_mib();
    loaded_at = started + (double)load_ms / 1e3;
    load();

    FILE *trace = fopen(capture, "w"), *truth = fopen(words[1], "w");
    require(trace && truth, "fopen");
    double first = seconds_on(CLOCK_MONOTONIC), last = first, due = seconds_on(CLOCK_THREAD_CPUTIME_ID);
    fputs("{\"format\":\"pacegate-trace/1\"", trace);
    if (states_clock) fprintf(trace, ",\"clock_origin_ns\":%.0f", first * 1e9);
    fputs("}\n", trace);
    for (long frame = 1; frame <= frames; frame++) {
        for (int worker = 0; worker < workers; worker++) require(write(tick_pipes[worker], "", 1) == 1, "write");
        if (leak) allocate(leak * 1024, MAP_PRIVATE);
        spin_until(CLOCK_THREAD_CPUTIME_ID, due += (double)main_us / 1e6);
        sleep_until(first + (double)(frame * FRAME_MS) / 1e3);
        double now = seconds_on(CLOCK_MONOTONIC);
        fprintf(trace, "{\"interval_ms\":%.4f}\n", (now - last) * 1e3);
        last = now;
    }
    fclose(trace);

    double leaked = (double)(leak * frames) / 1024, held = (double)(heap + shared + children * copied) + leaked;
    fprintf(truth,
            "{\"load_seconds\":%f,\"process_cpu_ms\":%f,\"memory_peak_mib\":%f,\"memory_growth_mib_per_minute\":%f}\n",
            first - started, (double)(main_us + thread_us + children * child_us + brief_us) / 1e3,
            program_mib + (held > (double)spike ? held : (double)spike), leaked / (last - first) * 60);
    fclose(truth);
    close_ticks();
    while (wait(NULL) > 0) {}
    return 0;
}
