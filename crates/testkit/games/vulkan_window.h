/* An X11 window with a swap chain, which shows copies of a picture, two frames in flight. */
#pragma once
#include "vulkan_device.h"

enum { IN_FLIGHT = 2, MAX_IMAGES = 8 };

struct slot {
    struct commands copy;
    VkSemaphore acquired;
    VkFence done;
};

struct window {
    Window id;
    VkExtent2D size;
    VkSurfaceKHR surface;
    VkSwapchainKHR swapchain;
    uint32_t image_count, current;
    VkImage images[MAX_IMAGES];
    VkSemaphore copied[MAX_IMAGES]; /* One an image: only its next acquire shows that a present is over. */
    struct slot slots[IN_FLIGHT];
};

static void window_open(struct window *window, VkExtent2D size, VkFormat format) {
    *window = (struct window){.id = x11_window(size.width, size.height, NULL, 0), .size = size};
    VkXlibSurfaceCreateInfoKHR surface_info = {TYPE(XLIB_SURFACE_CREATE_INFO_KHR), .dpy = x11_display(),
        .window = window->id};
    CHECK(vkCreateXlibSurfaceKHR(instance, &surface_info, NULL, &window->surface));
    VkBool32 supported = VK_FALSE;
    CHECK(vkGetPhysicalDeviceSurfaceSupportKHR(gpu, 0, window->surface, &supported));
    require(supported, "presenting from the first queue family");
    VkSurfaceCapabilitiesKHR limits;
    CHECK(vkGetPhysicalDeviceSurfaceCapabilitiesKHR(gpu, window->surface, &limits));
    VkSwapchainCreateInfoKHR info = {TYPE(SWAPCHAIN_CREATE_INFO_KHR), .surface = window->surface,
        .minImageCount = limits.minImageCount, .imageFormat = format, .imageExtent = size,
        .imageArrayLayers = 1, .imageUsage = VK_IMAGE_USAGE_TRANSFER_DST_BIT,
        .preTransform = limits.currentTransform, .compositeAlpha = VK_COMPOSITE_ALPHA_OPAQUE_BIT_KHR,
        .presentMode = VK_PRESENT_MODE_FIFO_KHR};
    CHECK(vkCreateSwapchainKHR(device, &info, NULL, &window->swapchain));
    CHECK(vkGetSwapchainImagesKHR(device, window->swapchain, &window->image_count, NULL));
    require(window->image_count <= MAX_IMAGES, "holding that many swap chain images");
    CHECK(vkGetSwapchainImagesKHR(device, window->swapchain, &window->image_count, window->images));
    for (uint32_t i = 0; i < window->image_count; i++) window->copied[i] = make_semaphore();
    for (int i = 0; i < IN_FLIGHT; i++)
        window->slots[i] = (struct slot){.acquired = make_semaphore(), .done = make_signalled_fence()};
}

/* Submits a copy of `picture` to the next image, and does not wait for it. */
static void window_fill(struct window *window, VkImage picture, int frame) {
    struct slot *slot = &window->slots[frame % IN_FLIGHT];
    wait_for(slot->done);
    CHECK(vkAcquireNextImageKHR(device, window->swapchain, UINT64_MAX, slot->acquired, VK_NULL_HANDLE,
                                &window->current));
    VkImage image = window->images[window->current];
    VkCommandBuffer handle = begin(&slot->copy, VK_NULL_HANDLE);
    VkImageCopy region = {.srcSubresource = FIRST_LAYER, .dstSubresource = FIRST_LAYER,
        .extent = {window->size.width, window->size.height, 1}};
    change_layout(handle, image, VK_IMAGE_LAYOUT_UNDEFINED, VK_IMAGE_LAYOUT_GENERAL);
    vkCmdCopyImage(handle, picture, VK_IMAGE_LAYOUT_GENERAL, image, VK_IMAGE_LAYOUT_GENERAL, 1, &region);
    change_layout(handle, image, VK_IMAGE_LAYOUT_GENERAL, VK_IMAGE_LAYOUT_PRESENT_SRC_KHR);
    CHECK(vkEndCommandBuffer(handle));
    struct batch batch = {{&slot->copy}, slot->acquired, window->copied[window->current], slot->done};
    submit(&batch, frame);
}

static void window_present(const struct window *window) {
    VkPresentInfoKHR info = {TYPE(PRESENT_INFO_KHR), .waitSemaphoreCount = 1,
        .pWaitSemaphores = &window->copied[window->current], .swapchainCount = 1,
        .pSwapchains = &window->swapchain, .pImageIndices = &window->current};
    CHECK(vkQueuePresentKHR(queue, &info));
}

/* The device must be idle. */
static void window_close(const struct window *window) {
    for (int i = 0; i < IN_FLIGHT; i++) {
        free_commands(&window->slots[i].copy);
        vkDestroySemaphore(device, window->slots[i].acquired, NULL);
        vkDestroyFence(device, window->slots[i].done, NULL);
    }
    vkDestroySwapchainKHR(device, window->swapchain, NULL);
    for (uint32_t i = 0; i < window->image_count; i++) vkDestroySemaphore(device, window->copied[i], NULL);
    vkDestroySurfaceKHR(instance, window->surface, NULL);
    XDestroyWindow(x11_display(), window->id);
}
