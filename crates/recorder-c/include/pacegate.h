/* pacegate's flight recorder, for C and C++.
 *
 * Any thread may call any function. All do nothing before pacegate_start and after pacegate_stop. Strings are UTF-8,
 * are copied, and may be NULL. After a thread's first call, recording neither allocates nor waits. */

#ifndef PACEGATE_H
#define PACEGATE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef uint16_t pacegate_name_id;

typedef enum pacegate_category {
    PACEGATE_OTHER,
    PACEGATE_SCRIPT,
    PACEGATE_PHYSICS,
    PACEGATE_RENDER,
    PACEGATE_GPU,
    PACEGATE_WAIT
} pacegate_category;

/* An open span. It owns nothing, so one that is never ended is simply not recorded. */
typedef struct pacegate_span {
    uint64_t opaque[3];
} pacegate_span;

/* Zero means the default for every field but `size`. */
typedef struct pacegate_config {
    size_t size;          /* sizeof(pacegate_config) */
    const char *folder;   /* for spikes and recordings; "pacegate-captures" */
    const char *preset;   /* the graphics preset that the game really runs */
    const char *renderer;
    uint32_t gpu_every;   /* time the GPU in one frame of this many */
    int chrome_traces;    /* also write each spike as a Chrome trace */
    uint16_t port;        /* serve the live endpoint on 127.0.0.1 */
} pacegate_config;

#define PACEGATE_NO_ENTITY UINT32_MAX
#define PACEGATE_OVERLAY_SIZE 260

/* `config` may be NULL. Call it while loading. What goes wrong is written to standard error, and stops nothing. */
void pacegate_start(const pacegate_config *config);
/* Call it before exiting, or the last frames are lost. Returns how many records found no room. */
uint64_t pacegate_stop(void);
/* `replay` says how to play the scene again. A frame longer than `budget_ms` is a spike, unless that is 0. */
void pacegate_set_scene(const char *name, uint64_t seed, const char *replay, double budget_ms);

/* Takes a lock: look a name up once, and keep it. */
pacegate_name_id pacegate_name(const char *text);

/* Once after each present. */
void pacegate_frame(void);
/* Whether the frames cover the PACEGATE_SECONDS that a job asked for. */
int pacegate_run_is_over(void);

/* End a span on the thread that began it. An argument that is NAN is left out. */
pacegate_span pacegate_span_begin(pacegate_name_id name, pacegate_category category);
void pacegate_span_end(pacegate_span span);
void pacegate_span_end_with(pacegate_span span, uint32_t entity, double first, double second);

void pacegate_event(pacegate_name_id name);
/* Adds to one of this frame's counts, such as draws or contacts. */
void pacegate_count(pacegate_name_id name, double amount);
void pacegate_count_for(uint32_t entity, pacegate_name_id name, double amount);
void pacegate_input(pacegate_name_id control, double value);
void pacegate_upload(pacegate_name_id kind, uint64_t bytes);
/* Loading is over: asset work counts from here on. */
void pacegate_playable(void);
void pacegate_asset_work(pacegate_name_id kind);
void pacegate_state_hash(uint64_t hash);

/* The current frame if its passes should be timed, else -1. Their times may come up to sixteen frames later. */
int64_t pacegate_gpu_frame(void);
void pacegate_gpu_pass(int64_t frame, pacegate_name_id pass, double ms);

/* Saves the last 180 frames. */
void pacegate_capture_now(void);
/* Waits 2 s, then records 30 s into one file. Bind it to a key. */
void pacegate_record_for_player(void);
void pacegate_show_overlay(int is_shown);
/* Writes two lines and a NUL, and returns 1, while the overlay is shown. */
int pacegate_overlay(char *buffer, size_t size);

#ifdef __cplusplus
}
#endif

#endif
