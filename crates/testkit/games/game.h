/* What the OpenGL and Vulkan test games share: options, scripted events and their own count of their work. */
#pragma once
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof(*(array)))

enum { SECOND_SIZE = 32, REMADE_WIDTH = 96, REMADE_HEIGHT = 48 };
enum { TIMER_LAG = 4 }; /* How many frames later a frame's timestamps are read. */

/* A line to print, or else a sleep, before a frame is drawn. */
struct event {
    int frame, stall_ms;
    const char *text;
};

static struct {
    int frames, windows, size, remake_at, freeze_at, crash_at, sleep_us, gpu_load, event_count;
    bool exits_quickly;
    FILE *counts, *gpu_times;
    struct event *events;
} options = {.frames = 60, .windows = 1, .size = 64, .remake_at = -1, .freeze_at = -1, .crash_at = -1};

/* Work done since the first window's last present: what a measuring tool should report. */
static struct {
    unsigned draws, upload_bytes, allocations, shader_compiles, pipeline_compiles;
} counts;

static void require(bool ok, const char *what) {
    if (ok) return;
    fprintf(stderr, "game: failed: %s\n", what);
    exit(2);
}

static const char *take_word(char ***rest) {
    require(**rest, "reading an option's value");
    return *(*rest)++;
}

static int take_number(char ***rest) {
    const char *word = take_word(rest);
    char *end;
    long number = strtol(word, &end, 10);
    require(*word && !*end && number >= 0 && number <= INT32_MAX, "reading a whole number");
    return (int)number;
}

static FILE *take_file(char ***rest) {
    const char *path = take_word(rest);
    FILE *file = fopen(path, "w");
    require(file, path);
    return file;
}

static void parse_options(int argc, char **argv) {
    options.events = calloc(argc, sizeof *options.events);
    require(options.events, "calloc");
    for (char **rest = argv + 1; *rest;) {
        const char *name = take_word(&rest);
        if (!strcmp(name, "--frames")) options.frames = take_number(&rest);
        else if (!strcmp(name, "--counts")) options.counts = take_file(&rest);
        else if (!strcmp(name, "--windows")) options.windows = take_number(&rest);
        else if (!strcmp(name, "--remake-at")) options.remake_at = take_number(&rest);
        else if (!strcmp(name, "--freeze-at")) options.freeze_at = take_number(&rest);
        else if (!strcmp(name, "--crash-at")) options.crash_at = take_number(&rest);
        else if (!strcmp(name, "--sleep-us")) options.sleep_us = take_number(&rest);
        else if (!strcmp(name, "--gpu-load")) options.gpu_load = take_number(&rest);
        else if (!strcmp(name, "--gpu-times")) options.gpu_times = take_file(&rest);
        else if (!strcmp(name, "--quick-exit")) options.exits_quickly = true;
        else if (!strcmp(name, "--full-buffering")) setvbuf(stdout, NULL, _IOFBF, 1 << 16);
        else {
            bool say = !strcmp(name, "--say");
            require(say || !strcmp(name, "--stall"), name);
            struct event *event = &options.events[options.event_count++];
            event->frame = take_number(&rest);
            if (say) event->text = take_word(&rest);
            else event->stall_ms = take_number(&rest);
        }
    }
    require(options.windows == 1 || options.windows == 2, "--windows takes 1 or 2");
    if (options.gpu_load || options.gpu_times) options.size = 512;
}

/* The next `size` bytes of one fixed pseudo-random stream, good until the next call. */
static const void *noise(size_t size) {
    static uint8_t bytes[1 << 14];
    static uint32_t state = 1;
    require(size <= sizeof bytes, "making that much noise");
    for (size_t i = 0; i < size; i++) bytes[i] = (state = state * 1664525 + 1013904223) >> 24;
    return bytes;
}

/* FNV-1a. */
static uint64_t hash(const uint8_t *bytes, size_t size) {
    uint64_t sum = 0xcbf29ce484222325;
    for (size_t i = 0; i < size; i++) sum = (sum ^ bytes[i]) * 0x100000001b3;
    return sum;
}

static void sleep_us(int64_t us) {
    struct timespec left = {us / 1000000, us % 1000000 * 1000};
    while (us && nanosleep(&left, &left) && errno == EINTR) {}
}

static void stop_if_asked(int presents) {
    if (presents == options.crash_at) raise(SIGKILL);
    if (presents == options.freeze_at)
        for (;;) pause();
}

/* Plays the events due before `frame`. False once every frame is drawn. */
static bool begin_frame(int frame) {
    if (frame == 0) stop_if_asked(0);
    if (options.frames && frame == options.frames) {
        if (options.exits_quickly) quick_exit(0);
        return false;
    }
    for (int i = 0; i < options.event_count; i++) {
        const struct event *event = &options.events[i];
        if (event->frame != frame) continue;
        /* No flush: lines must get out even from a game that leaves them in its buffer. */
        if (event->text) printf("%s\n", event->text);
        sleep_us(event->stall_ms * INT64_C(1000));
    }
    sleep_us(options.sleep_us);
    return true;
}

/* Call right after the first window's present. */
static void end_frame(int frame, uint64_t picture) {
    if (options.counts) {
        fprintf(options.counts,
                "{\"draws\":%u,\"upload_bytes\":%u,\"allocations\":%u,\"shader_compiles\":%u,"
                "\"pipeline_compiles\":%u,\"picture\":\"%016" PRIx64 "\"}\n",
                counts.draws, counts.upload_bytes, counts.allocations, counts.shader_compiles,
                counts.pipeline_compiles, picture);
        fflush(options.counts);
    }
    memset(&counts, 0, sizeof counts);
    stop_if_asked(frame + 1);
}

static void write_gpu_time(int frame, double nanoseconds) {
    fprintf(options.gpu_times, "%d %.6f\n", frame, nanoseconds / 1e6);
    fflush(options.gpu_times);
}
