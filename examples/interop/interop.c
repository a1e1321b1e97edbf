// A renderer that owns its VkDevice. It draws into an image, has a network look at that image, and
// then uses the network's result. Only semaphores order the three, and the host waits once.
//
// usage: interop MODULE
//
// The module's first input must take frames of RGBA, and its one output must be floats.

#include <pumice.h>
#include <stdio.h>
#include <stdlib.h>
#include <vulkan/vulkan.h>

static VkInstance instance;
static VkPhysicalDevice gpu;
static VkDevice device;
static VkQueue queue;
static uint32_t family;

static void check(PumiceStatus status) {
  if (status != PumiceOk) {
    fprintf(stderr, "error: %s\n", pumiceGetErrorMessage());
    exit(EXIT_FAILURE);
  }
}

static void checkVulkan(VkResult result) {
  if (result < 0) {
    fprintf(stderr, "error: a Vulkan call gave %d\n", (int)result);
    exit(EXIT_FAILURE);
  }
}

/// Creates the renderer's instance and device, and opens Pumice on them.
static PumiceDevice *createDevices(void) {
  VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                   .apiVersion = VK_API_VERSION_1_1};
  VkInstanceCreateInfo instanceInfo = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                       .pApplicationInfo = &application};
  checkVulkan(vkCreateInstance(&instanceInfo, NULL, &instance));
  uint32_t count = 1;
  checkVulkan(vkEnumeratePhysicalDevices(instance, &count, &gpu));
  checkVulkan(count == 0 ? VK_ERROR_INCOMPATIBLE_DRIVER : VK_SUCCESS);

  VkQueueFamilyProperties families[16];
  const VkQueueFlags wanted = VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT;
  count = 16;
  vkGetPhysicalDeviceQueueFamilyProperties(gpu, &count, families);
  while (family < count && (families[family].queueFlags & wanted) != wanted)
    ++family;
  checkVulkan(family == count ? VK_ERROR_FEATURE_NOT_PRESENT : VK_SUCCESS);

  float priority = 1;
  VkDeviceQueueCreateInfo queueInfo = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                       .queueFamilyIndex = family,
                                       .queueCount = 1,
                                       .pQueuePriorities = &priority};
  VkDeviceCreateInfo deviceInfo = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                   .queueCreateInfoCount = 1,
                                   .pQueueCreateInfos = &queueInfo};
  checkVulkan(vkCreateDevice(gpu, &deviceInfo, NULL, &device));
  vkGetDeviceQueue(device, family, 0, &queue);

  // This program submits only while Pumice does not, so it needs no lock for the queue.
  PumiceVulkanDevice own = {.size = sizeof(own),
                            .getInstanceProcAddr = (PFN_vkVoidFunction)vkGetInstanceProcAddr,
                            .instance = instance,
                            .physicalDevice = gpu,
                            .device = device,
                            .createInfo = &deviceInfo,
                            .apiVersion = application.apiVersion,
                            .queueFamily = family};
  PumiceDevice *pumice;
  check(pumiceDeviceAdopt(&own, NULL, &pumice));
  return pumice;
}

static VkDeviceMemory allocate(VkMemoryRequirements needs, VkMemoryPropertyFlags flags) {
  VkPhysicalDeviceMemoryProperties properties;
  vkGetPhysicalDeviceMemoryProperties(gpu, &properties);
  VkMemoryAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                               .allocationSize = needs.size};
  // Vulkan promises a type for both kinds of flags that this program asks for.
  while (!(needs.memoryTypeBits >> info.memoryTypeIndex & 1) ||
         (properties.memoryTypes[info.memoryTypeIndex].propertyFlags & flags) != flags)
    ++info.memoryTypeIndex;
  VkDeviceMemory memory;
  checkVulkan(vkAllocateMemory(device, &info, NULL, &memory));
  return memory;
}

typedef struct {
  VkBuffer handle;
  VkDeviceMemory memory;
} Buffer;

static Buffer createBuffer(VkDeviceSize bytes, VkMemoryPropertyFlags flags) {
  VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                             .size = bytes,
                             .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                      VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                      VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  Buffer buffer;
  VkMemoryRequirements needs;
  checkVulkan(vkCreateBuffer(device, &info, NULL, &buffer.handle));
  vkGetBufferMemoryRequirements(device, buffer.handle, &needs);
  buffer.memory = allocate(needs, flags);
  checkVulkan(vkBindBufferMemory(device, buffer.handle, buffer.memory, 0));
  return buffer;
}

static void destroyBuffer(Buffer buffer) {
  vkDestroyBuffer(device, buffer.handle, NULL);
  vkFreeMemory(device, buffer.memory, NULL);
}

typedef struct {
  VkExtent2D extent;
  VkImage image;
  VkDeviceMemory memory;
  VkImageView view;
  VkRenderPass pass;
  VkFramebuffer framebuffer;
} Canvas;

/// Its render pass leaves the image in the general layout, as Pumice needs it.
static Canvas createCanvas(uint32_t width, uint32_t height) {
  const VkFormat format = VK_FORMAT_R8G8B8A8_UNORM;
  Canvas canvas = {.extent = {width, height}};
  VkImageCreateInfo imageInfo = {.sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
                                 .imageType = VK_IMAGE_TYPE_2D,
                                 .format = format,
                                 .extent = {width, height, 1},
                                 .mipLevels = 1,
                                 .arrayLayers = 1,
                                 .samples = VK_SAMPLE_COUNT_1_BIT,
                                 .usage = VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT |
                                          VK_IMAGE_USAGE_TRANSFER_SRC_BIT};
  VkMemoryRequirements needs;
  checkVulkan(vkCreateImage(device, &imageInfo, NULL, &canvas.image));
  vkGetImageMemoryRequirements(device, canvas.image, &needs);
  canvas.memory = allocate(needs, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
  checkVulkan(vkBindImageMemory(device, canvas.image, canvas.memory, 0));
  VkImageViewCreateInfo viewInfo = {.sType = VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
                                    .image = canvas.image,
                                    .viewType = VK_IMAGE_VIEW_TYPE_2D,
                                    .format = format,
                                    .subresourceRange = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1}};
  checkVulkan(vkCreateImageView(device, &viewInfo, NULL, &canvas.view));

  VkAttachmentDescription attachment = {.format = format,
                                        .samples = VK_SAMPLE_COUNT_1_BIT,
                                        .loadOp = VK_ATTACHMENT_LOAD_OP_CLEAR,
                                        .finalLayout = VK_IMAGE_LAYOUT_GENERAL};
  VkAttachmentReference color = {0, VK_IMAGE_LAYOUT_COLOR_ATTACHMENT_OPTIMAL};
  VkSubpassDescription subpass = {.colorAttachmentCount = 1, .pColorAttachments = &color};
  VkRenderPassCreateInfo passInfo = {.sType = VK_STRUCTURE_TYPE_RENDER_PASS_CREATE_INFO,
                                     .attachmentCount = 1,
                                     .pAttachments = &attachment,
                                     .subpassCount = 1,
                                     .pSubpasses = &subpass};
  checkVulkan(vkCreateRenderPass(device, &passInfo, NULL, &canvas.pass));
  VkFramebufferCreateInfo framebufferInfo = {.sType = VK_STRUCTURE_TYPE_FRAMEBUFFER_CREATE_INFO,
                                             .renderPass = canvas.pass,
                                             .attachmentCount = 1,
                                             .pAttachments = &canvas.view,
                                             .width = width,
                                             .height = height,
                                             .layers = 1};
  checkVulkan(vkCreateFramebuffer(device, &framebufferInfo, NULL, &canvas.framebuffer));
  return canvas;
}

static void destroyCanvas(Canvas canvas) {
  vkDestroyFramebuffer(device, canvas.framebuffer, NULL);
  vkDestroyRenderPass(device, canvas.pass, NULL);
  vkDestroyImageView(device, canvas.view, NULL);
  vkDestroyImage(device, canvas.image, NULL);
  vkFreeMemory(device, canvas.memory, NULL);
}

static VkCommandBuffer begin(VkCommandPool pool) {
  VkCommandBufferAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                      .commandPool = pool,
                                      .commandBufferCount = 1};
  VkCommandBufferBeginInfo beginning = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  VkCommandBuffer commands;
  checkVulkan(vkAllocateCommandBuffers(device, &info, &commands));
  checkVulkan(vkBeginCommandBuffer(commands, &beginning));
  return commands;
}

/// Either semaphore may be null.
static void submit(VkCommandBuffer commands, const VkSemaphore *wait, const VkSemaphore *signal) {
  const VkPipelineStageFlags stages = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
  VkSubmitInfo info = {VK_STRUCTURE_TYPE_SUBMIT_INFO,
                       NULL,
                       wait != NULL,
                       wait,
                       &stages,
                       1,
                       &commands,
                       signal != NULL,
                       signal};
  checkVulkan(vkEndCommandBuffer(commands));
  checkVulkan(vkQueueSubmit(queue, 1, &info, VK_NULL_HANDLE));
}

/// Draws a blue picture whose top left quarter is orange.
static VkCommandBuffer draw(VkCommandPool pool, const Canvas *canvas) {
  VkCommandBuffer commands = begin(pool);
  VkClearValue blue = {.color = {.float32 = {0, 0, 1, 1}}};
  VkRenderPassBeginInfo info = {.sType = VK_STRUCTURE_TYPE_RENDER_PASS_BEGIN_INFO,
                                .renderPass = canvas->pass,
                                .framebuffer = canvas->framebuffer,
                                .renderArea = {{0, 0}, canvas->extent},
                                .clearValueCount = 1,
                                .pClearValues = &blue};
  VkClearAttachment orange = {
      VK_IMAGE_ASPECT_COLOR_BIT, 0, {.color = {.float32 = {1, 0.4F, 0, 1}}}};
  VkClearRect quarter = {{{0, 0}, {canvas->extent.width / 2, canvas->extent.height / 2}}, 0, 1};
  vkCmdBeginRenderPass(commands, &info, VK_SUBPASS_CONTENTS_INLINE);
  vkCmdClearAttachments(commands, 1, &orange, 1, &quarter);
  vkCmdEndRenderPass(commands);
  return commands;
}

/// Stands for whatever a renderer would do with the result: it copies that for the host to print.
static VkCommandBuffer use(VkCommandPool pool, Buffer result, Buffer shown, VkDeviceSize bytes) {
  VkCommandBuffer commands = begin(pool);
  VkBufferCopy all = {0, 0, bytes};
  VkMemoryBarrier toHost = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_TRANSFER_WRITE_BIT,
                            VK_ACCESS_HOST_READ_BIT};
  vkCmdCopyBuffer(commands, result.handle, shown.handle, 1, &all);
  vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
                       &toHost, 0, NULL, 0, NULL);
  return commands;
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s MODULE\n", argv[0]);
    return EXIT_FAILURE;
  }
  PumiceDevice *pumice = createDevices();
  PumiceModule *module;
  PumiceModel *model;
  PumicePort framePort, resultPort;
  check(pumiceModuleOpen(argv[1], &module));
  check(pumiceModelLoad(pumice, module, &model));
  pumiceModuleRelease(module);
  check(pumiceModelGetInput(model, 0, &framePort));
  check(pumiceModelGetOutput(model, 0, &resultPort));
  if (framePort.type.rank != 3 || resultPort.type.element != PumiceFloat32) {
    fprintf(stderr, "error: the module must take frames of RGBA, and give floats\n");
    return EXIT_FAILURE;
  }

  // Kernels write whole vectors of four elements, so the buffer has room for the last one.
  VkDeviceSize resultBytes = (resultPort.bytes + 15) / 16 * 16;
  Canvas canvas = createCanvas(framePort.type.shape[1], framePort.type.shape[0]);
  Buffer result = createBuffer(resultBytes, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
  Buffer shown = createBuffer(resultBytes, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT |
                                               VK_MEMORY_PROPERTY_HOST_COHERENT_BIT);
  VkCommandPoolCreateInfo poolInfo = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                      .queueFamilyIndex = family};
  VkSemaphoreCreateInfo semaphoreInfo = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO};
  VkCommandPool pool;
  VkSemaphore drawn, computed;
  checkVulkan(vkCreateCommandPool(device, &poolInfo, NULL, &pool));
  checkVulkan(vkCreateSemaphore(device, &semaphoreInfo, NULL, &drawn));
  checkVulkan(vkCreateSemaphore(device, &semaphoreInfo, NULL, &computed));

  PumiceTensor *frame, *scores;
  check(pumiceTensorImportVulkanImage(pumice, framePort.type, (uint64_t)canvas.image, &frame));
  check(pumiceTensorImportVulkanBuffer(pumice, resultPort.type, (uint64_t)result.handle,
                                       resultBytes, &scores));
  PumiceFrameGeometry geometry = {0};
  PumiceInput inputs[] = {{.tensor = frame}, {.data = &geometry, .bytes = sizeof(geometry)}};
  PumiceOutput output = {.tensor = scores};
  PumiceBinding *binding;
  check(pumiceModelBind(model, inputs, 2, &output, 1, &binding));

  PumiceSubmission *submission;
  submit(draw(pool, &canvas), NULL, &drawn);
  check(pumiceDeviceWaitSemaphore(pumice, (uint64_t)drawn, 0));
  check(pumiceBindingSubmit(binding, &submission));
  check(pumiceDeviceSignalSemaphore(pumice, (uint64_t)computed, 0));
  submit(use(pool, result, shown, resultPort.bytes), &computed, NULL);

  checkVulkan(vkQueueWaitIdle(queue));
  check(pumiceSubmissionWait(submission));
  void *floats;
  checkVulkan(vkMapMemory(device, shown.memory, 0, VK_WHOLE_SIZE, 0, &floats));
  for (size_t index = 0; index < resultPort.bytes / sizeof(float); ++index)
    printf("%g\n", ((const float *)floats)[index]);

  pumiceSubmissionRelease(submission);
  pumiceBindingRelease(binding);
  pumiceTensorRelease(frame);
  pumiceTensorRelease(scores);
  pumiceModelRelease(model);
  pumiceDeviceRelease(pumice);
  vkDestroySemaphore(device, drawn, NULL);
  vkDestroySemaphore(device, computed, NULL);
  vkDestroyCommandPool(device, pool, NULL);
  destroyBuffer(result);
  destroyBuffer(shown);
  destroyCanvas(canvas);
  vkDestroyDevice(device, NULL);
  vkDestroyInstance(instance, NULL);
}
