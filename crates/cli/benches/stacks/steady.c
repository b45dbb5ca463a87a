/* `steady FRAMES MILLIONS JOBS` takes so many million steps in every frame, as fast as it can, and then writes the
   frames' times. With jobs, each of two workers takes that many, and the frame waits for each pair of jobs before
   it hands out the next. */
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { TABLE = 1 << 13, DEPTH = 16, WORKERS = 2, MOST_FRAMES = 10000 };

static uint32_t table[TABLE];
static sem_t waiting, done;
static int steps_per_frame, jobs;

/* Each step needs the one before, so its speed depends little on what shares the core. A sample must copy and
   unwind a stack like a game's, so the work lies below 16 calls and 32 KiB. */
__attribute__((noinline)) static uint32_t simulate(int depth, int steps) {
    volatile uint32_t locals[512];
    uint32_t state = locals[depth] = (uint32_t)steps;
    if (depth) return simulate(depth - 1, steps) + locals[depth];
    for (int step = 0; step < steps; step++) state = state * 2654435761U + table[state >> 19];
    return state;
}

static void *work(void *unused) {
    while (!sem_wait(&waiting)) {
        volatile uint32_t result = simulate(DEPTH, steps_per_frame * WORKERS / jobs);
        (void)result;
        sem_post(&done);
    }
    return unused;
}

static void play_frame(void) {
    if (!jobs) table[0] = simulate(DEPTH, steps_per_frame);
    for (int job = 0; job < jobs; job += WORKERS) {
        for (int worker = 0; worker < WORKERS; worker++) sem_post(&waiting);
        for (int worker = 0; worker < WORKERS; worker++) sem_wait(&done);
    }
}

static long long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

int main(int count, char **words) {
    static long long ends[MOST_FRAMES + 1];
    const char *path = getenv("PACEGATE_CAPTURE");
    int frames = count == 4 ? atoi(words[1]) : 0;
    if (!path || frames < 1 || frames > MOST_FRAMES) return 2;
    steps_per_frame = atoi(words[2]) * 1000000;
    jobs = atoi(words[3]);
    for (int at = 0; at < TABLE; at++) table[at] = (uint32_t)rand();
    if (sem_init(&waiting, 0, 0) || sem_init(&done, 0, 0)) return 1;
    for (int worker = 0; jobs && worker < WORKERS; worker++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, work, NULL)) return 1;
        /* Two workers that happen to share a core would change a frame's time by more than any sampler. */
        cpu_set_t core;
        CPU_ZERO(&core);
        CPU_SET(worker, &core);
        pthread_setaffinity_np(thread, sizeof core, &core);
    }

    ends[0] = now_ns();
    for (int frame = 1; frame <= frames; frame++) {
        play_frame();
        ends[frame] = now_ns();
    }

    FILE *capture = fopen(path, "w");
    if (!capture) return 1;
    fprintf(capture, "{\"format\":\"pacegate-trace/1\",\"clock_origin_ns\":%lld}\n", ends[0]);
    for (int frame = 1; frame <= frames; frame++)
        fprintf(capture, "{\"interval_ms\":%.6f}\n", (double)(ends[frame] - ends[frame - 1]) / 1e6);
    return fclose(capture) != 0;
}
