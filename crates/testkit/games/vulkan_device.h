/* The Vulkan device, and short ways to make its objects and submit to its queue. */
#pragma once
#define VK_USE_PLATFORM_XLIB_KHR
#include "x11.h"
#include <vulkan/vulkan.h>

#define CHECK(call) require((call) >= VK_SUCCESS, #call)
#define TYPE(name) .sType = VK_STRUCTURE_TYPE_##name

static VkInstance instance;
static VkPhysicalDevice gpu;
static VkDevice device;
static VkQueue queue;
static VkCommandPool command_pool;
static PFN_vkQueueSubmit2 queue_submit2; /* NULL before Vulkan 1.3. */
static double nanoseconds_per_tick;

struct buffer {
    VkBuffer handle;
    VkDeviceMemory memory;
    uint8_t *bytes;
};

struct image {
    VkImage handle;
    VkDeviceMemory memory;
    VkImageView view;
};

/* A command buffer with the work recorded in it, which counts each time it is submitted. */
struct commands {
    VkCommandBuffer handle;
    unsigned draws, upload_bytes;
};

static const VkImageSubresourceRange WHOLE_IMAGE = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1};
static const VkImageSubresourceLayers FIRST_LAYER = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1};

/* Takes the first device and its first queue family. */
static void open_device(void) {
    const char *extensions[] = {VK_KHR_SURFACE_EXTENSION_NAME, VK_KHR_XLIB_SURFACE_EXTENSION_NAME};
    VkApplicationInfo application = {TYPE(APPLICATION_INFO), .apiVersion = VK_API_VERSION_1_3};
    VkInstanceCreateInfo instance_info = {TYPE(INSTANCE_CREATE_INFO), .pApplicationInfo = &application,
        .enabledExtensionCount = 2, .ppEnabledExtensionNames = extensions};
    CHECK(vkCreateInstance(&instance_info, NULL, &instance));
    uint32_t count = 1;
    CHECK(vkEnumeratePhysicalDevices(instance, &count, &gpu));
    require(count, "finding a Vulkan device");
    VkPhysicalDeviceProperties properties;
    vkGetPhysicalDeviceProperties(gpu, &properties);
    nanoseconds_per_tick = properties.limits.timestampPeriod;
    bool has_submit2 = properties.apiVersion >= VK_API_VERSION_1_3;

    const float priority = 1;
    const char *swapchain = VK_KHR_SWAPCHAIN_EXTENSION_NAME;
    VkDeviceQueueCreateInfo queue_info = {TYPE(DEVICE_QUEUE_CREATE_INFO), .queueCount = 1,
        .pQueuePriorities = &priority};
    VkPhysicalDeviceFeatures features = {.multiDrawIndirect = VK_TRUE, .textureCompressionBC = VK_TRUE};
    VkPhysicalDeviceVulkan13Features features13 = {TYPE(PHYSICAL_DEVICE_VULKAN_1_3_FEATURES),
        .synchronization2 = VK_TRUE};
    VkDeviceCreateInfo device_info = {TYPE(DEVICE_CREATE_INFO), .pNext = has_submit2 ? &features13 : NULL,
        .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue_info, .enabledExtensionCount = 1,
        .ppEnabledExtensionNames = &swapchain, .pEnabledFeatures = &features};
    CHECK(vkCreateDevice(gpu, &device_info, NULL, &device));
    vkGetDeviceQueue(device, 0, 0, &queue);
    if (has_submit2) queue_submit2 = (PFN_vkQueueSubmit2)vkGetDeviceProcAddr(device, "vkQueueSubmit2");
    VkCommandPoolCreateInfo pool_info = {TYPE(COMMAND_POOL_CREATE_INFO),
        .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT};
    CHECK(vkCreateCommandPool(device, &pool_info, NULL, &command_pool));
}

static void close_device(void) {
    vkDestroyCommandPool(device, command_pool, NULL);
    vkDestroyDevice(device, NULL);
    vkDestroyInstance(instance, NULL);
}

static VkDeviceMemory allocate(const VkMemoryRequirements *needs, VkMemoryPropertyFlags flags) {
    VkPhysicalDeviceMemoryProperties offer;
    vkGetPhysicalDeviceMemoryProperties(gpu, &offer);
    uint32_t type = 0;
    for (; type < offer.memoryTypeCount; type++)
        if ((needs->memoryTypeBits >> type & 1) && (offer.memoryTypes[type].propertyFlags & flags) == flags)
            break;
    require(type < offer.memoryTypeCount, "finding a memory type");
    VkMemoryAllocateInfo info = {TYPE(MEMORY_ALLOCATE_INFO), .allocationSize = needs->size,
        .memoryTypeIndex = type};
    VkDeviceMemory memory;
    CHECK(vkAllocateMemory(device, &info, NULL, &memory));
    counts.allocations++;
    return memory;
}

static struct buffer make_unmapped_buffer(VkDeviceSize size, VkBufferUsageFlags usage) {
    struct buffer buffer = {0};
    VkBufferCreateInfo info = {TYPE(BUFFER_CREATE_INFO), .size = size, .usage = usage};
    CHECK(vkCreateBuffer(device, &info, NULL, &buffer.handle));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(device, buffer.handle, &needs);
    buffer.memory =
        allocate(&needs, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT);
    CHECK(vkBindBufferMemory(device, buffer.handle, buffer.memory, 0));
    return buffer;
}

static struct buffer make_buffer(VkDeviceSize size, VkBufferUsageFlags usage) {
    struct buffer buffer = make_unmapped_buffer(size, usage);
    CHECK(vkMapMemory(device, buffer.memory, 0, VK_WHOLE_SIZE, 0, (void **)&buffer.bytes));
    return buffer;
}

static void free_buffer(const struct buffer *buffer) {
    vkDestroyBuffer(device, buffer->handle, NULL);
    vkFreeMemory(device, buffer->memory, NULL);
}

static struct image make_image(VkExtent2D size, VkFormat format, VkImageUsageFlags usage) {
    struct image image;
    VkImageCreateInfo info = {TYPE(IMAGE_CREATE_INFO), .imageType = VK_IMAGE_TYPE_2D, .format = format,
        .extent = {size.width, size.height, 1}, .mipLevels = 1, .arrayLayers = 1,
        .samples = VK_SAMPLE_COUNT_1_BIT, .usage = usage};
    CHECK(vkCreateImage(device, &info, NULL, &image.handle));
    VkMemoryRequirements needs;
    vkGetImageMemoryRequirements(device, image.handle, &needs);
    image.memory = allocate(&needs, 0);
    CHECK(vkBindImageMemory(device, image.handle, image.memory, 0));
    VkImageViewCreateInfo view_info = {TYPE(IMAGE_VIEW_CREATE_INFO), .image = image.handle,
        .viewType = VK_IMAGE_VIEW_TYPE_2D, .format = format, .subresourceRange = WHOLE_IMAGE};
    CHECK(vkCreateImageView(device, &view_info, NULL, &image.view));
    return image;
}

static void free_image(const struct image *image) {
    vkDestroyImageView(device, image->view, NULL);
    vkDestroyImage(device, image->handle, NULL);
    vkFreeMemory(device, image->memory, NULL);
}

static VkSemaphore make_semaphore(void) {
    VkSemaphoreCreateInfo info = {TYPE(SEMAPHORE_CREATE_INFO)};
    VkSemaphore semaphore;
    CHECK(vkCreateSemaphore(device, &info, NULL, &semaphore));
    return semaphore;
}

static VkFence make_signalled_fence(void) {
    VkFenceCreateInfo info = {TYPE(FENCE_CREATE_INFO), .flags = VK_FENCE_CREATE_SIGNALED_BIT};
    VkFence fence;
    CHECK(vkCreateFence(device, &info, NULL, &fence));
    return fence;
}

static void wait_for(VkFence fence) { CHECK(vkWaitForFences(device, 1, &fence, VK_TRUE, UINT64_MAX)); }

/* Starts recording, and allocates on first use. Given a render pass, the buffer is a secondary inside it. */
static VkCommandBuffer begin(struct commands *commands, VkRenderPass inside) {
    VkCommandBufferAllocateInfo allocation = {TYPE(COMMAND_BUFFER_ALLOCATE_INFO), .commandPool = command_pool,
        .level = inside ? VK_COMMAND_BUFFER_LEVEL_SECONDARY : VK_COMMAND_BUFFER_LEVEL_PRIMARY,
        .commandBufferCount = 1};
    if (!commands->handle) CHECK(vkAllocateCommandBuffers(device, &allocation, &commands->handle));
    VkCommandBufferInheritanceInfo inherited = {TYPE(COMMAND_BUFFER_INHERITANCE_INFO), .renderPass = inside};
    VkCommandBufferBeginInfo info = {TYPE(COMMAND_BUFFER_BEGIN_INFO), .pInheritanceInfo = &inherited,
        .flags = inside ? VK_COMMAND_BUFFER_USAGE_RENDER_PASS_CONTINUE_BIT : 0};
    CHECK(vkBeginCommandBuffer(commands->handle, &info));
    commands->draws = commands->upload_bytes = 0;
    return commands->handle;
}

static void free_commands(const struct commands *commands) {
    vkFreeCommandBuffers(device, command_pool, 1, &commands->handle);
}

/* Orders everything before it against everything after: these games need to be right, not fast. */
static void barrier(VkCommandBuffer handle) {
    VkMemoryBarrier memory = {TYPE(MEMORY_BARRIER), .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
        .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT | VK_ACCESS_HOST_READ_BIT};
    vkCmdPipelineBarrier(handle, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                         VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &memory, 0,
                         NULL, 0, NULL);
}

static void change_layout(VkCommandBuffer handle, VkImage image, VkImageLayout from, VkImageLayout to) {
    VkImageMemoryBarrier change = {TYPE(IMAGE_MEMORY_BARRIER), .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
        .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT, .oldLayout = from,
        .newLayout = to, .image = image, .subresourceRange = WHOLE_IMAGE};
    vkCmdPipelineBarrier(handle, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0,
                         NULL, 0, NULL, 1, &change);
}

/* One submission. The semaphores are optional, and the list ends at its first NULL. */
struct batch {
    const struct commands *list[3];
    VkSemaphore wait, signal;
    VkFence fence;
};

static void submit(const struct batch *batch, int frame) {
    VkCommandBuffer handles[LENGTH(batch->list)] = {0};
    VkCommandBufferSubmitInfo infos[LENGTH(batch->list)] = {0};
    uint32_t count = 0;
    for (; count < LENGTH(batch->list) && batch->list[count]; count++) {
        const struct commands *commands = batch->list[count];
        handles[count] = commands->handle;
        infos[count] =
            (VkCommandBufferSubmitInfo){TYPE(COMMAND_BUFFER_SUBMIT_INFO), .commandBuffer = commands->handle};
        counts.draws += commands->draws;
        counts.upload_bytes += commands->upload_bytes;
    }
    const VkPipelineStageFlags stage = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    CHECK(vkResetFences(device, 1, &batch->fence));
    if (queue_submit2 && frame % 2) {
        VkSemaphoreSubmitInfo ends[] = {
            {TYPE(SEMAPHORE_SUBMIT_INFO), .semaphore = batch->wait, .stageMask = stage},
            {TYPE(SEMAPHORE_SUBMIT_INFO), .semaphore = batch->signal, .stageMask = stage}};
        VkSubmitInfo2 info = {TYPE(SUBMIT_INFO_2), .commandBufferInfoCount = count,
            .pCommandBufferInfos = infos, .waitSemaphoreInfoCount = !!batch->wait,
            .pWaitSemaphoreInfos = &ends[0], .signalSemaphoreInfoCount = !!batch->signal,
            .pSignalSemaphoreInfos = &ends[1]};
        CHECK(queue_submit2(queue, 1, &info, batch->fence));
    } else {
        VkSubmitInfo info = {TYPE(SUBMIT_INFO), .commandBufferCount = count, .pCommandBuffers = handles,
            .waitSemaphoreCount = !!batch->wait, .pWaitSemaphores = &batch->wait, .pWaitDstStageMask = &stage,
            .signalSemaphoreCount = !!batch->signal, .pSignalSemaphores = &batch->signal};
        CHECK(vkQueueSubmit(queue, 1, &info, batch->fence));
    }
}
