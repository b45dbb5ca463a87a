/* A deterministic Vulkan game that counts its own work. Options are in game.h.
 *
 * A frame is two submissions. The first draws the picture and reads it back, and the game waits for it so
 * that a frame's line holds its own hash. The second copies the picture to the window, and stays in flight
 * while the next frame starts. */
#include "vulkan_scene.h"
#include "vulkan_window.h"

struct view {
    struct window window;
    struct image picture;
    VkFramebuffer framebuffer;
    struct buffer readback;
    struct commands opening, secondary, reused, closing;
    VkFence drawn;
    VkQueryPool timers; /* Only in the first view, and only with --gpu-times. */
};

static void begin_pass(const struct view *view, VkCommandBuffer handle, VkSubpassContents contents) {
    VkRenderPassBeginInfo info = {TYPE(RENDER_PASS_BEGIN_INFO), .renderPass = scene.pass,
        .framebuffer = view->framebuffer, .renderArea.extent = view->window.size};
    barrier(handle);
    vkCmdBeginRenderPass(handle, &info, contents);
}

/* Recorded once for the life of the view, and submitted in two frames out of three. */
static void record_reused(struct view *view) {
    VkCommandBuffer handle = begin(&view->reused, VK_NULL_HANDLE);
    barrier(handle);
    update_geometry(&view->reused, 512, 24, noise(24));
    begin_pass(view, handle, VK_SUBPASS_CONTENTS_INLINE);
    bind_scene(handle, scene.pipeline, view->window.size);
    draw(&view->reused, 1, 3);
    vkCmdEndRenderPass(handle);
    CHECK(vkEndCommandBuffer(handle));
}

static void open_view(struct view *view, uint32_t width, uint32_t height, VkQueryPool timers) {
    const VkExtent2D size = {width, height};
    *view = (struct view){.drawn = make_signalled_fence(), .timers = timers};
    window_open(&view->window, size, PICTURE_FORMAT);
    view->picture = make_image(size, PICTURE_FORMAT,
                               VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT | VK_IMAGE_USAGE_TRANSFER_SRC_BIT |
                                   VK_IMAGE_USAGE_TRANSFER_DST_BIT);
    view->readback = make_buffer(width * height * 4, VK_BUFFER_USAGE_TRANSFER_DST_BIT);
    VkFramebufferCreateInfo info = {TYPE(FRAMEBUFFER_CREATE_INFO), .renderPass = scene.pass,
        .attachmentCount = 1, .pAttachments = &view->picture.view, .width = width, .height = height,
        .layers = 1};
    CHECK(vkCreateFramebuffer(device, &info, NULL, &view->framebuffer));
    record_reused(view);
}

static void close_view(const struct view *view) {
    CHECK(vkDeviceWaitIdle(device));
    free_commands(&view->opening);
    free_commands(&view->secondary);
    free_commands(&view->reused);
    free_commands(&view->closing);
    vkDestroyFence(device, view->drawn, NULL);
    vkDestroyFramebuffer(device, view->framebuffer, NULL);
    free_buffer(&view->readback);
    free_image(&view->picture);
    window_close(&view->window);
}

static void stamp(const struct view *view, VkCommandBuffer handle, int frame, int end) {
    if (!view->timers) return;
    const uint32_t query = frame % TIMER_LAG * 2 + end;
    vkCmdResetQueryPool(handle, view->timers, query, 1);
    vkCmdWriteTimestamp(handle, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, view->timers, query);
}

/* Writes the times of the frames before `until` that are not written yet. */
static void read_timers(VkQueryPool timers, int until) {
    static int frame;
    for (; timers && frame < until; frame++) {
        uint64_t stamps[2] = {0};
        CHECK(vkGetQueryPoolResults(device, timers, frame % TIMER_LAG * 2, 2, sizeof stamps, stamps,
                                    sizeof *stamps, VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT));
        write_gpu_time(frame, (stamps[1] - stamps[0]) * nanoseconds_per_tick);
    }
}

static void record_opening(struct view *view, int frame, const VkPipeline *fresh, int fresh_count) {
    VkCommandBuffer secondary = begin(&view->secondary, scene.pass);
    bind_scene(secondary, scene.pipeline, view->window.size);
    draw(&view->secondary, frame % 5, 1 + frame % 4);
    CHECK(vkEndCommandBuffer(secondary));

    VkCommandBuffer handle = begin(&view->opening, VK_NULL_HANDLE);
    stamp(view, handle, frame, 0);
    upload(&view->opening, frame);
    const VkClearColorValue black = {0};
    change_layout(handle, view->picture.handle, VK_IMAGE_LAYOUT_UNDEFINED, VK_IMAGE_LAYOUT_GENERAL);
    vkCmdClearColorImage(handle, view->picture.handle, VK_IMAGE_LAYOUT_GENERAL, &black, 1, &WHOLE_IMAGE);

    begin_pass(view, handle, VK_SUBPASS_CONTENTS_INLINE);
    bind_scene(handle, scene.pipeline, view->window.size);
    draw(&view->opening, 0, 2 + frame % 7);
    for (int i = 0; i < fresh_count; i++) {
        bind_scene(handle, fresh[i], view->window.size);
        draw(&view->opening, i, 1);
    }
    vkCmdEndRenderPass(handle);

    begin_pass(view, handle, VK_SUBPASS_CONTENTS_SECONDARY_COMMAND_BUFFERS);
    vkCmdExecuteCommands(handle, 1, &secondary);
    view->opening.draws += view->secondary.draws;
    vkCmdEndRenderPass(handle);
    CHECK(vkEndCommandBuffer(handle));
}

static void record_closing(struct view *view, int frame) {
    VkCommandBuffer handle = begin(&view->closing, VK_NULL_HANDLE);
    VkBufferImageCopy region = {.imageSubresource = FIRST_LAYER,
        .imageExtent = {view->window.size.width, view->window.size.height, 1}};
    barrier(handle);
    vkCmdCopyImageToBuffer(handle, view->picture.handle, VK_IMAGE_LAYOUT_GENERAL, view->readback.handle, 1,
                           &region);
    barrier(handle);
    stamp(view, handle, frame, 1);
    CHECK(vkEndCommandBuffer(handle));
}

/* Draws and presents a frame, and gives its picture's hash. */
static uint64_t render(struct view *view, int frame) {
    if (frame % 7 == 3) {
        struct buffer scratch = make_buffer(4096, VK_BUFFER_USAGE_TRANSFER_SRC_BIT);
        free_buffer(&scratch);
    }
    /* One pipeline and two by turns, so that counting calls gives the wrong answer. */
    VkPipeline fresh[2] = {0};
    const int fresh_count = frame % 10 ? 0 : 1 + frame / 10 % 2;
    if (fresh_count) make_pipelines(1 + frame / 10, fresh_count, fresh);
    record_opening(view, frame, fresh, fresh_count);
    record_closing(view, frame);

    struct batch with = {.list = {&view->opening, &view->reused, &view->closing}, .fence = view->drawn};
    struct batch without = {.list = {&view->opening, &view->closing}, .fence = view->drawn};
    submit(frame % 3 == 2 ? &without : &with, frame);
    window_fill(&view->window, view->picture.handle, frame);
    wait_for(view->drawn);
    for (int i = 0; i < fresh_count; i++) vkDestroyPipeline(device, fresh[i], NULL);
    uint64_t picture = hash(view->readback.bytes, view->window.size.width * view->window.size.height * 4);
    window_present(&view->window);
    return picture;
}

int main(int argc, char **argv) {
    parse_options(argc, argv);
    open_device();
    make_scene();
    VkQueryPool timers = VK_NULL_HANDLE;
    VkQueryPoolCreateInfo timers_info = {TYPE(QUERY_POOL_CREATE_INFO), .queryType = VK_QUERY_TYPE_TIMESTAMP,
        .queryCount = TIMER_LAG * 2};
    if (options.gpu_times) CHECK(vkCreateQueryPool(device, &timers_info, NULL, &timers));
    static struct view first, second;
    open_view(&first, options.size, options.size, timers);
    if (options.windows == 2) open_view(&second, SECOND_SIZE, SECOND_SIZE, VK_NULL_HANDLE);

    for (int frame = 0; begin_frame(frame); frame++) {
        if (frame == options.remake_at) {
            close_view(&first);
            open_view(&first, REMADE_WIDTH, REMADE_HEIGHT, timers);
        }
        read_timers(timers, frame - TIMER_LAG + 1);
        end_frame(frame, render(&first, frame));
        /* Out of step, so the two windows' counts differ, by an even number to keep the kind of submit. */
        if (options.windows == 2) render(&second, frame + 4);
    }

    read_timers(timers, options.frames);
    close_view(&first);
    if (options.windows == 2) close_view(&second);
    if (timers) vkDestroyQueryPool(device, timers, NULL);
    free_scene();
    close_device();
    return 0;
}
