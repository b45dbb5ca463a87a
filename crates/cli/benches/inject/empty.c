/* A game with nearly empty frames and draws, so that what a measuring tool adds stands out.
 * Usage: empty FRAMES RUNNER-PID. It prints its own figures as JSON. */
#ifdef VULKAN
#include "vulkan_scene.h"
#include "vulkan_window.h"
#else
#include "window_glx.h"
#endif
#include <math.h>

enum { SIDE = 16, WARM_FRAMES = 500, BLOCK = 500, DRAWS = 5000, DRAW_BLOCKS = 1000 };

static struct window window;

static double seconds_on(clockid_t clock) {
    struct timespec now;
    require(!clock_gettime(clock, &now), "reading a clock");
    return now.tv_sec + now.tv_nsec / 1e9;
}

#ifdef VULKAN
static struct image picture;

static void set_up(void) {
    open_device();
    make_scene();
    window_open(&window, (VkExtent2D){SIDE, SIDE}, PICTURE_FORMAT);
    picture = make_image(window.size, PICTURE_FORMAT,
                         VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT | VK_IMAGE_USAGE_TRANSFER_SRC_BIT);
}

static void show_frame(int frame) {
    window_fill(&window, picture.handle, frame);
    window_present(&window);
}

static double time_draws(void) {
    static struct commands commands;
    VkCommandBuffer handle = begin(&commands, scene.pass);
    bind_scene(handle, scene.pipeline, window.size);
    const double began = seconds_on(CLOCK_MONOTONIC);
    for (int i = 0; i < DRAWS; i++) vkCmdDraw(handle, 0, 1, 0, 0);
    const double took = seconds_on(CLOCK_MONOTONIC) - began;
    CHECK(vkEndCommandBuffer(handle));
    return took;
}
#else
static void set_up(void) {
    window = window_open(SIDE, SIDE);
    window_use(&window);
}

static void show_frame(int frame) {
    API(glClearColor)(frame % 2, 0, 0, 1);
    API(glClear)(GL_COLOR_BUFFER_BIT);
    window_present(&window);
}

static double time_draws(void) {
    const double began = seconds_on(CLOCK_MONOTONIC);
    for (int i = 0; i < DRAWS; i++) API(glDrawArrays)(GL_TRIANGLES, 0, 0);
    return seconds_on(CLOCK_MONOTONIC) - began;
}
#endif

static double resident_mib(int pid) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/statm", pid);
    FILE *file = fopen(path, "r");
    long pages = 0;
    require(file && fscanf(file, "%*d %ld", &pages) == 1, path);
    fclose(file);
    return pages * sysconf(_SC_PAGESIZE) / 1048576.0;
}

int main(int argc, char **argv) {
    require(argc == 3, "reading two arguments");
    const int blocks = atoi(argv[1]) / BLOCK, runner = atoi(argv[2]);
    clockid_t runner_clock;
    require(!clock_getcpuclockid(runner, &runner_clock), "finding the runner");
    set_up();
    int frame = 0;
    /* MangoHud needs a moment to start its log. */
    for (; frame < WARM_FRAMES; frame++) show_frame(frame), sleep_us(3000);

    const double runner_began = seconds_on(runner_clock);
    /* The machine has slow spells, so each time is that of the quickest block. */
    double frame_time = INFINITY, cpu_time = INFINITY, draw_time = INFINITY, warm_mib = 0, runner_warm_mib = 0;
    for (int block = 0; block < blocks; block++) {
        if (block == blocks / 10) warm_mib = resident_mib(getpid()), runner_warm_mib = resident_mib(runner);
        const double began = seconds_on(CLOCK_THREAD_CPUTIME_ID), all_began = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
        for (int i = 0; i < BLOCK; i++) show_frame(frame++);
        frame_time = fmin(frame_time, seconds_on(CLOCK_THREAD_CPUTIME_ID) - began);
        cpu_time = fmin(cpu_time, seconds_on(CLOCK_PROCESS_CPUTIME_ID) - all_began);
    }
    const double runner_time = seconds_on(runner_clock) - runner_began;
    const double mib = resident_mib(getpid()), runner_mib = resident_mib(runner);
    for (int block = 0; block < DRAW_BLOCKS; block++) draw_time = fmin(draw_time, time_draws()), show_frame(frame++);

    printf("{\"frame_us\":%f,\"draw_ns\":%f,\"cpu_us\":%f,\"mib\":%f,\"growth_mib\":%f,\"runner_growth_mib\":%f}\n",
           frame_time * 1e6 / BLOCK, draw_time * 1e9 / DRAWS, (cpu_time + runner_time / blocks) * 1e6 / BLOCK, mib,
           mib - warm_mib, runner_mib - runner_warm_mib);
    return 0;
}
