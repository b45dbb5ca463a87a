/* What the Vulkan game draws: its buffers, textures and pipelines, and the commands that use them. */
#pragma once
#include "vulkan_device.h"

#include "scene_frag.h" /* glslangValidator -V --vn scene_frag -o scene_frag.h scene.frag */
#include "scene_vert.h" /* Likewise. */

#define PICTURE_FORMAT VK_FORMAT_B8G8R8A8_UNORM

/* A vertex is two normalised shorts, so any bytes make a valid one. */
enum { VERTEX_BYTES = 4, TEXTURES = 3, TEXTURE_SIZE = 32, STAGING_BYTES = 1 << 14 };
/* Offsets in the geometry buffer, which starts with the vertices. */
enum { INDICES = 1024, INDIRECT = 1088, INDEXED_INDIRECT = 1152, GEOMETRY_BYTES = 1216 };

static const VkFormat TEXTURE_FORMATS[TEXTURES] = {VK_FORMAT_R8G8B8A8_UNORM, VK_FORMAT_R5G6B5_UNORM_PACK16,
                                                   VK_FORMAT_BC1_RGB_UNORM_BLOCK};
static const unsigned TEXEL_BITS[TEXTURES] = {32, 16, 4};

static struct {
    struct buffer staging, geometry, unmapped;
    unsigned staged; /* Bytes of the staging buffer in use. */
    bool filled;
    struct image textures[TEXTURES];
    VkSampler sampler;
    VkDescriptorSetLayout set_layout;
    VkDescriptorPool set_pool;
    VkDescriptorSet set;
    VkPipelineLayout layout;
    VkRenderPass pass;
    VkPipeline pipeline;
} scene;

static VkPipelineShaderStageCreateInfo make_stage(VkShaderStageFlagBits stage, const uint32_t *code,
                                                  size_t size) {
    VkShaderModuleCreateInfo source = {TYPE(SHADER_MODULE_CREATE_INFO), .codeSize = size, .pCode = code};
    VkPipelineShaderStageCreateInfo info = {TYPE(PIPELINE_SHADER_STAGE_CREATE_INFO), .stage = stage,
        .pName = "main"};
    CHECK(vkCreateShaderModule(device, &source, NULL, &info.module));
    counts.shader_compiles++;
    return info;
}

/* Makes one or two pipelines in one call, from new shader modules. */
static void make_pipelines(int32_t variant, uint32_t count, VkPipeline *pipelines) {
    VkPipelineShaderStageCreateInfo stages[] = {
        make_stage(VK_SHADER_STAGE_VERTEX_BIT, scene_vert, sizeof scene_vert),
        make_stage(VK_SHADER_STAGE_FRAGMENT_BIT, scene_frag, sizeof scene_frag)};
    VkSpecializationMapEntry entry = {.size = sizeof variant};
    VkSpecializationInfo constants = {1, &entry, sizeof variant, &variant};
    stages[1].pSpecializationInfo = &constants;
    VkVertexInputBindingDescription binding = {.stride = VERTEX_BYTES};
    VkVertexInputAttributeDescription position = {.format = VK_FORMAT_R16G16_SNORM};
    VkPipelineVertexInputStateCreateInfo input = {TYPE(PIPELINE_VERTEX_INPUT_STATE_CREATE_INFO),
        .vertexBindingDescriptionCount = 1, .pVertexBindingDescriptions = &binding,
        .vertexAttributeDescriptionCount = 1, .pVertexAttributeDescriptions = &position};
    VkPipelineInputAssemblyStateCreateInfo assembly = {TYPE(PIPELINE_INPUT_ASSEMBLY_STATE_CREATE_INFO),
        .topology = VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST};
    VkPipelineViewportStateCreateInfo viewport = {TYPE(PIPELINE_VIEWPORT_STATE_CREATE_INFO),
        .viewportCount = 1, .scissorCount = 1};
    VkPipelineRasterizationStateCreateInfo raster = {TYPE(PIPELINE_RASTERIZATION_STATE_CREATE_INFO),
        .lineWidth = 1};
    VkPipelineMultisampleStateCreateInfo samples = {TYPE(PIPELINE_MULTISAMPLE_STATE_CREATE_INFO),
        .rasterizationSamples = VK_SAMPLE_COUNT_1_BIT};
    /* Blending lets every draw show in the picture, even one that later draws cover. */
    VkPipelineColorBlendAttachmentState over = {.blendEnable = VK_TRUE, .colorWriteMask = 0xf,
        .srcColorBlendFactor = VK_BLEND_FACTOR_SRC_ALPHA,
        .dstColorBlendFactor = VK_BLEND_FACTOR_ONE_MINUS_SRC_ALPHA};
    VkPipelineColorBlendStateCreateInfo blend = {TYPE(PIPELINE_COLOR_BLEND_STATE_CREATE_INFO),
        .attachmentCount = 1, .pAttachments = &over};
    const VkDynamicState states[] = {VK_DYNAMIC_STATE_VIEWPORT, VK_DYNAMIC_STATE_SCISSOR};
    VkPipelineDynamicStateCreateInfo dynamic = {TYPE(PIPELINE_DYNAMIC_STATE_CREATE_INFO),
        .dynamicStateCount = 2, .pDynamicStates = states};
    VkGraphicsPipelineCreateInfo info = {TYPE(GRAPHICS_PIPELINE_CREATE_INFO), .stageCount = 2,
        .pStages = stages, .pVertexInputState = &input, .pInputAssemblyState = &assembly,
        .pViewportState = &viewport, .pRasterizationState = &raster, .pMultisampleState = &samples,
        .pColorBlendState = &blend, .pDynamicState = &dynamic, .layout = scene.layout,
        .renderPass = scene.pass};
    const VkGraphicsPipelineCreateInfo infos[] = {info, info};
    CHECK(vkCreateGraphicsPipelines(device, VK_NULL_HANDLE, count, infos, NULL, pipelines));
    counts.pipeline_compiles += count;
    for (int i = 0; i < 2; i++) vkDestroyShaderModule(device, stages[i].module, NULL);
}

static void make_textures(void) {
    VkSamplerCreateInfo sampler_info = {TYPE(SAMPLER_CREATE_INFO)};
    CHECK(vkCreateSampler(device, &sampler_info, NULL, &scene.sampler));
    VkDescriptorImageInfo images[TEXTURES];
    for (int i = 0; i < TEXTURES; i++) {
        scene.textures[i] = make_image((VkExtent2D){TEXTURE_SIZE, TEXTURE_SIZE}, TEXTURE_FORMATS[i],
                                       VK_IMAGE_USAGE_SAMPLED_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT);
        images[i] = (VkDescriptorImageInfo){scene.sampler, scene.textures[i].view, VK_IMAGE_LAYOUT_GENERAL};
    }
    const VkDescriptorType type = VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER;
    VkDescriptorSetLayoutBinding binding = {0, type, TEXTURES, VK_SHADER_STAGE_FRAGMENT_BIT, NULL};
    VkDescriptorSetLayoutCreateInfo layout_info = {TYPE(DESCRIPTOR_SET_LAYOUT_CREATE_INFO), .bindingCount = 1,
        .pBindings = &binding};
    CHECK(vkCreateDescriptorSetLayout(device, &layout_info, NULL, &scene.set_layout));
    VkDescriptorPoolSize size = {type, TEXTURES};
    VkDescriptorPoolCreateInfo pool_info = {TYPE(DESCRIPTOR_POOL_CREATE_INFO), .maxSets = 1,
        .poolSizeCount = 1, .pPoolSizes = &size};
    CHECK(vkCreateDescriptorPool(device, &pool_info, NULL, &scene.set_pool));
    VkDescriptorSetAllocateInfo set_info = {TYPE(DESCRIPTOR_SET_ALLOCATE_INFO),
        .descriptorPool = scene.set_pool, .descriptorSetCount = 1, .pSetLayouts = &scene.set_layout};
    CHECK(vkAllocateDescriptorSets(device, &set_info, &scene.set));
    VkWriteDescriptorSet update = {TYPE(WRITE_DESCRIPTOR_SET), .dstSet = scene.set,
        .descriptorCount = TEXTURES, .descriptorType = type, .pImageInfo = images};
    vkUpdateDescriptorSets(device, 1, &update, 0, NULL);
}

static void make_scene(void) {
    scene.unmapped =
        make_unmapped_buffer(128, VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT);
    scene.staging = make_buffer(STAGING_BYTES, VK_BUFFER_USAGE_TRANSFER_SRC_BIT);
    scene.geometry = make_buffer(GEOMETRY_BYTES,
                                 VK_BUFFER_USAGE_TRANSFER_DST_BIT | VK_BUFFER_USAGE_VERTEX_BUFFER_BIT |
                                     VK_BUFFER_USAGE_INDEX_BUFFER_BIT | VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT);
    make_textures();
    VkPushConstantRange load = {VK_SHADER_STAGE_FRAGMENT_BIT, 0, sizeof options.gpu_load};
    VkPipelineLayoutCreateInfo layout_info = {TYPE(PIPELINE_LAYOUT_CREATE_INFO), .setLayoutCount = 1,
        .pSetLayouts = &scene.set_layout, .pushConstantRangeCount = 1, .pPushConstantRanges = &load};
    CHECK(vkCreatePipelineLayout(device, &layout_info, NULL, &scene.layout));
    /* The pass keeps what is already drawn, so several command buffers can add to one picture. */
    VkAttachmentDescription attachment = {.format = PICTURE_FORMAT, .samples = VK_SAMPLE_COUNT_1_BIT,
        .loadOp = VK_ATTACHMENT_LOAD_OP_LOAD, .initialLayout = VK_IMAGE_LAYOUT_GENERAL,
        .finalLayout = VK_IMAGE_LAYOUT_GENERAL};
    VkAttachmentReference colour = {0, VK_IMAGE_LAYOUT_GENERAL};
    VkSubpassDescription subpass = {.colorAttachmentCount = 1, .pColorAttachments = &colour};
    VkRenderPassCreateInfo pass_info = {TYPE(RENDER_PASS_CREATE_INFO), .attachmentCount = 1,
        .pAttachments = &attachment, .subpassCount = 1, .pSubpasses = &subpass};
    CHECK(vkCreateRenderPass(device, &pass_info, NULL, &scene.pass));
    make_pipelines(0, 1, &scene.pipeline);
}

static void free_scene(void) {
    vkDestroyPipeline(device, scene.pipeline, NULL);
    vkDestroyRenderPass(device, scene.pass, NULL);
    vkDestroyPipelineLayout(device, scene.layout, NULL);
    vkDestroyDescriptorPool(device, scene.set_pool, NULL);
    vkDestroyDescriptorSetLayout(device, scene.set_layout, NULL);
    vkDestroySampler(device, scene.sampler, NULL);
    for (int i = 0; i < TEXTURES; i++) free_image(&scene.textures[i]);
    free_buffer(&scene.unmapped);
    free_buffer(&scene.geometry);
    free_buffer(&scene.staging);
}

/* Puts `size` new bytes in the staging buffer for `commands` to copy, and gives their offset. */
static unsigned stage_noise(struct commands *commands, unsigned size) {
    unsigned offset = scene.staged;
    require(offset + size <= STAGING_BYTES, "finding room in the staging buffer");
    memcpy(scene.staging.bytes + offset, noise(size), size);
    scene.staged += (size + 15) & ~15u; /* Keeps every texel block aligned. */
    commands->upload_bytes += size;
    return offset;
}

static void update_geometry(struct commands *commands, unsigned offset, unsigned size, const void *data) {
    vkCmdUpdateBuffer(commands->handle, scene.geometry.handle, offset, size, data);
    commands->upload_bytes += size;
}

static void upload_texture(struct commands *commands, int which, unsigned width, unsigned height) {
    VkBufferImageCopy region = {.bufferOffset = stage_noise(commands, width * height * TEXEL_BITS[which] / 8),
        .imageSubresource = FIRST_LAYER, .imageExtent = {width, height, 1}};
    vkCmdCopyBufferToImage(commands->handle, scene.staging.handle, scene.textures[which].handle,
                           VK_IMAGE_LAYOUT_GENERAL, 1, &region);
}

static void fill_scene(struct commands *commands) {
    const uint16_t indices[] = {0, 40, 80, 1, 41, 81};
    const VkDrawIndirectCommand indirect[] = {{3, 1, 30, 0}, {6, 1, 60, 0}};
    const VkDrawIndexedIndirectCommand indexed = {6, 1, 0, 100, 0};
    update_geometry(commands, 0, INDICES, noise(INDICES));
    update_geometry(commands, INDICES, sizeof indices, indices);
    update_geometry(commands, INDIRECT, sizeof indirect, indirect);
    update_geometry(commands, INDEXED_INDIRECT, sizeof indexed, &indexed);
    for (int i = 0; i < TEXTURES; i++) {
        change_layout(commands->handle, scene.textures[i].handle, VK_IMAGE_LAYOUT_UNDEFINED,
                      VK_IMAGE_LAYOUT_GENERAL);
        upload_texture(commands, i, TEXTURE_SIZE, TEXTURE_SIZE);
    }
    scene.filled = true;
}

/* The previous upload must have finished, because this one reuses the staging buffer. */
static void upload(struct commands *commands, int frame) {
    scene.staged = 0;
    if (!scene.filled) fill_scene(commands);
    barrier(commands->handle);
    const unsigned size = (3 + frame % 29) * VERTEX_BYTES;
    VkBufferCopy regions[2];
    for (int i = 0; i < 2; i++) regions[i] = (VkBufferCopy){stage_noise(commands, size), i * 128, size};
    vkCmdCopyBuffer(commands->handle, scene.staging.handle, scene.geometry.handle, 2, regions);
    if (frame % 4 == 0) update_geometry(commands, 256, size, noise(size));
    /* No upload: the GPU copies from memory that the game never mapped. */
    vkCmdCopyBuffer(commands->handle, scene.unmapped.handle, scene.unmapped.handle, 1, &(VkBufferCopy){0, 64, 64});
    /* Multiples of 4, the side of a compressed block. */
    upload_texture(commands, frame % TEXTURES, 4 + frame % 5 * 4, 4 + frame % 7 * 4);
}

static void bind_scene(VkCommandBuffer handle, VkPipeline pipeline, VkExtent2D size) {
    const VkViewport viewport = {0, 0, size.width, size.height, 0, 1};
    const VkRect2D scissor = {.extent = size};
    const VkDeviceSize start = 0;
    vkCmdBindPipeline(handle, VK_PIPELINE_BIND_POINT_GRAPHICS, pipeline);
    vkCmdSetViewport(handle, 0, 1, &viewport);
    vkCmdSetScissor(handle, 0, 1, &scissor);
    vkCmdBindDescriptorSets(handle, VK_PIPELINE_BIND_POINT_GRAPHICS, scene.layout, 0, 1, &scene.set, 0, NULL);
    vkCmdPushConstants(handle, scene.layout, VK_SHADER_STAGE_FRAGMENT_BIT, 0, sizeof options.gpu_load,
                       &options.gpu_load);
    vkCmdBindVertexBuffers(handle, 0, 1, &scene.geometry.handle, &start);
    vkCmdBindIndexBuffer(handle, scene.geometry.handle, INDICES, VK_INDEX_TYPE_UINT16);
}

/* Records `count` draw calls, going round the kinds from `first`. */
static void draw(struct commands *commands, int first, int count) {
    VkCommandBuffer handle = commands->handle;
    VkBuffer geometry = scene.geometry.handle;
    for (int turn = first; turn < first + count; turn++) {
        switch (turn % 5) {
        case 0: vkCmdDraw(handle, 6, 1, 0, 0); break;
        case 1: vkCmdDrawIndexed(handle, 6, 1, 0, turn, 0); break;
        case 2: vkCmdDraw(handle, 3, 2, turn * 3, 0); break;
        case 3: vkCmdDrawIndirect(handle, geometry, INDIRECT, 2, sizeof(VkDrawIndirectCommand)); break;
        default: vkCmdDrawIndexedIndirect(handle, geometry, INDEXED_INDIRECT, 1, 0);
        }
        commands->draws++;
    }
}
