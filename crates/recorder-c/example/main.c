/* A loop in C that uses all of the recorder. Try: PACEGATE_CAPTURE=run.jsonl PACEGATE_SECONDS=3 ./recorded_game */

#include <math.h>
#include <stdio.h>
#include <time.h>

#include "pacegate.h"

enum { MOST_FRAMES = 600 };

uint64_t update_creatures(void);

static void present(pacegate_name_id name) {
    const struct timespec refresh = {.tv_nsec = 16000000};
    pacegate_span span = pacegate_span_begin(name, PACEGATE_WAIT);
    nanosleep(&refresh, NULL);
    pacegate_span_end_with(span, PACEGATE_NO_ENTITY, 60, NAN);
}

int main(void) {
    const pacegate_config config = {.size = sizeof config, .renderer = "none", .gpu_every = 4};
    pacegate_start(&config);
    pacegate_set_scene("meadow", 7, "recorded_game", 0);
    pacegate_show_overlay(1);
    const pacegate_name_id presenting = pacegate_name("present"), draws = pacegate_name("draws");
    const pacegate_name_id colour = pacegate_name("colour pass"), mesh = pacegate_name("mesh"), left = pacegate_name("left");

    pacegate_asset_work(mesh);
    pacegate_playable();
    pacegate_frame();
    for (int frame = 0; frame < MOST_FRAMES && !pacegate_run_is_over(); frame++) {
        pacegate_input(left, 1);
        pacegate_state_hash(update_creatures());
        pacegate_upload(mesh, 256);
        pacegate_count(draws, 12);
        /* A real game reads this time from a GPU query, some frames later. */
        pacegate_gpu_pass(pacegate_gpu_frame(), colour, 2.5);
        present(presenting);
        pacegate_frame();
    }

    char overlay[PACEGATE_OVERLAY_SIZE];
    if (pacegate_overlay(overlay, sizeof overlay)) puts(overlay);
    pacegate_capture_now();
    return pacegate_stop() != 0;
}
