// Memory, semaphores and a VkDevice that belong to the application.

#include "vulkan/memory/Import.h"

#include "core/api/Binding.h"
#include "support/Driver.h"
#include "vulkan/memory/Buffer.h"

#include <unistd.h>

namespace pumice::vulkan {
namespace {

using enum ForeignMemory::Kind;

HostType fourFloats() { return {DataType::F32, {4}}; }

struct alignas(4096) Page {
  float values[1024];
};

class Imports : public testing::Test {
protected:
  Driver driver;
  std::shared_ptr<Device> device = driver.open();
  std::unique_ptr<Model> model = device->load(makeChain(2).build());
};

TEST_F(Imports, KernelsUseAHostPointerInPlace) {
  auto pages = std::make_unique<Page[]>(2);
  auto x = importTensor(*device, fourFloats(),
                        {.kind = HostPointer, .pointer = &pages[0], .bytes = 4096});
  auto y = importTensor(*device, fourFloats(),
                        {.kind = HostPointer, .pointer = &pages[1], .bytes = 4096});
  Binding binding(*model, {{"x", x}}, {y});
  driver.reset();
  for (float first : {0.F, 10.F}) {
    std::iota(pages[0].values, pages[0].values + 4, first);
    binding.run();
    EXPECT_EQ(Floats(pages[1].values, pages[1].values + 4), countFrom(first + 2, 4));
  }
  EXPECT_EQ(driver.count("vkCmdCopyBuffer"), 0U);

  y->write(viewOf(countFrom(7, 4)));
  EXPECT_EQ(pages[1].values[0], 7);
  EXPECT_EQ(valuesOf(*x), countFrom(10, 4));
  EXPECT_THAT([&] { x->alias(fourFloats(), Scope::Buffer); }, fails(Unsupported, "no aliases"));

  auto importing = [&](size_t skipped, uint64_t bytes) {
    return [=, this, &pages] {
      importTensor(*device, fourFloats(),
                   {.kind = HostPointer, .pointer = pages[0].values + skipped, .bytes = bytes});
    };
  };
  EXPECT_THAT(importing(4, 4096), fails(BadInput, "multiples of 4096"));
  EXPECT_THAT(importing(0, 16), fails(BadInput, "multiples of 4096"));
  EXPECT_THAT(importing(0, 0), fails(BadInput, "needs 16 bytes"));
}

TEST_F(Imports, AreDoneWithOnceReleasedEvenIfTheirLongRunWasDropped) {
  driver.getSetup().submissionBytes = 1;
  auto chain = device->load(makeChain(20).build());
  auto page = std::make_unique<Page>();
  auto y =
      importTensor(*device, fourFloats(), {.kind = HostPointer, .pointer = &*page, .bytes = 4096});
  chain->submit({{"x", viewOf(countFrom(0, 4))}}, std::vector<Output>{y});
  EXPECT_EQ(y.use_count(), 1);
  y.reset();
  EXPECT_EQ(Floats(page->values, page->values + 4), countFrom(20, 4));
}

TEST_F(Imports, TwoTensorsShareAnExportedAllocation) {
  std::shared_ptr<Adapter> adapter = driver.shareAdapter();
  constexpr auto kOpaque = vk::ExternalMemoryHandleTypeFlagBits::eOpaqueFd;
  vk::ExportMemoryAllocateInfo exporting{.handleTypes = kOpaque};
  vk::raii::DeviceMemory memory(adapter->getDevice(),
                                {.pNext = &exporting, .allocationSize = 4096});
  FileDescriptor file(
      adapter->getDevice().getMemoryFdKHR({.memory = memory, .handleType = kOpaque}));
  ForeignMemory foreign{.kind = OpaqueFile, .file = file, .bytes = 4096};
  auto written = importTensor(*device, fourFloats(), foreign),
       read = importTensor(*device, fourFloats(), foreign);

  std::vector<std::pair<uint32_t, uint32_t>> transfers;
  driver.wrap<PFN_vkCmdPipelineBarrier>(
      "vkCmdPipelineBarrier",
      [&](auto real, auto commands, auto from, auto to, auto flags, auto count, auto barriers,
          uint32_t buffers, const VkBufferMemoryBarrier *buffer, auto... rest) {
        if (buffers != 0)
          transfers.emplace_back(buffer->srcQueueFamilyIndex, buffer->dstQueueFamilyIndex);
        real(commands, from, to, flags, count, barriers, buffers, buffer, rest...);
      });
  Floats x = countFrom(0, 4);
  Binding(*model, {{"x", viewOf(x)}}, {written}).run();
  EXPECT_THAT(transfers, ElementsAre(std::pair(VK_QUEUE_FAMILY_EXTERNAL, 0U),
                                     std::pair(0U, VK_QUEUE_FAMILY_EXTERNAL)));
  EXPECT_EQ(valuesOf(*read), countFrom(2, 4));

  foreign.file = -1;
  EXPECT_THAT([&] { importTensor(*device, fourFloats(), foreign); },
              fails(BadInput, "descriptor -1"));
}

TEST_F(Imports, NeedTheirExtensionsAndVulkanObjectsTheirOwnDevice) {
  std::erase_if(driver.getSetup().extensions,
                [](std::string_view name) { return name.ends_with("_dma_buf"); });
  EXPECT_THAT(
      ([&] { importTensor(*device, fourFloats(), {.kind = DmaBuf, .file = 0, .bytes = 16}); }),
      fails(Unsupported, "VK_EXT_external_memory_dma_buf"));
  EXPECT_THAT(([&] {
                importTensor(*device, fourFloats(),
                             {.kind = VulkanBuffer, .handle = 1, .bytes = 16});
              }),
              fails(BadInput, "your own VkDevice"));
  EXPECT_THAT([&] { getInterop(*device).signalSemaphore(1, 0); },
              fails(BadInput, "your own VkDevice"));
}

TEST_F(Imports, ASyncFileOrdersTwoDevices) {
  Floats x = countFrom(0, 4);
  auto y = device->createTensor(fourFloats());
  auto submission = model->submit({{"x", viewOf(x)}}, std::vector<Output>{y});
  int file = getInterop(*device).exportSyncFile();
  auto other = driver.open();
  getInterop(*other).waitSyncFile(file);
  if (file != -1)
    EXPECT_EQ(close(file), 0);
  runOn(*other->load(makeChain(1).build()), x);
  EXPECT_TRUE(submission->waitFor({}));
  EXPECT_THAT([&] { getInterop(*other).waitSyncFile(-2); }, fails(BadInput, "descriptor -2"));
}

/// An application whose VkDevice has timeline semaphores, and no other optional feature.
class Applications : public testing::Test {
protected:
  ForeignDevice describe() {
    return {.getInstanceProcAddr = reinterpret_cast<void (*)()>(openLoader()),
            .instance = static_cast<VkInstance>(*Instance::get().getHandle()),
            .apiVersion = vk::ApiVersion13,
            .physicalDevice = static_cast<VkPhysicalDevice>(*gpu),
            .device = static_cast<VkDevice>(*own),
            .createInfo = &info,
            .lockQueue = [this] { ++locks; },
            .unlockQueue = [this] { ++unlocks; }};
  }

  const vk::raii::PhysicalDevice &gpu = Instance::get().getGpus().front().handle;
  float priority = 1;
  vk::DeviceQueueCreateInfo queue{.queueCount = 1, .pQueuePriorities = &priority};
  vk::PhysicalDeviceVulkan12Features features{.timelineSemaphore = true};
  vk::DeviceCreateInfo info{
      .pNext = &features, .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue};
  vk::raii::Device own{gpu, info};
  int locks = 0, unlocks = 0;
};

TEST_F(Applications, GetATargetWithOnlyWhatTheyEnabled) {
  using enum schema::Feature;
  EXPECT_THAT(adoptDevice(describe(), {})->getTarget().features,
              Each(testing::AnyOf(SubgroupArithmetic, SpecialFloats)));
  features.shaderFloat16 = true;
  own = vk::raii::Device(gpu, info);
  EXPECT_THAT(adoptDevice(describe(), {})->getTarget().features, testing::Contains(Float16));

  ForeignDevice foreign = describe();
  EXPECT_THAT([&] { adoptDevice(foreign, {.isLowPriority = true}); }, fails(BadInput, "priority"));
  foreign.apiVersion = vk::ApiVersion10;
  EXPECT_THAT([&] { adoptDevice(foreign, {}); }, fails(Unsupported, "Vulkan 1.1"));
  foreign.queueIndex = 1;
  EXPECT_THAT([&] { adoptDevice(foreign, {}); }, fails(BadInput, "no queue 1"));
}

TEST_F(Applications, OrderRunsOnTheirBuffersByATimeline) {
  using enum vk::BufferUsageFlagBits;
  vk::raii::DeviceMemory memory(own, {.allocationSize = 4096});
  vk::raii::Buffer buffer(own, {.size = 16, .usage = eStorageBuffer | eTransferSrc | eTransferDst});
  buffer.bindMemory(memory, 0);
  auto *mapped = static_cast<float *>(memory.mapMemory(0, 16));
  vk::SemaphoreTypeCreateInfo type{.semaphoreType = vk::SemaphoreType::eTimeline};
  vk::raii::Semaphore timeline(own, {.pNext = &type});
  auto number = std::bit_cast<uint64_t>(static_cast<VkSemaphore>(*timeline));

  auto device = adoptDevice(describe(), {});
  auto model = device->load(makeChain(2).build());
  auto x = importTensor(*device, fourFloats(),
                        {.kind = VulkanBuffer,
                         .handle = std::bit_cast<uint64_t>(static_cast<VkBuffer>(*buffer)),
                         .bytes = 16});
  getInterop(*device).waitSemaphore(number, 1);
  auto submission = Binding(*model, {{"x", x}}, {x}).submit();
  getInterop(*device).signalSemaphore(number, 2);
  EXPECT_FALSE(submission->waitFor(std::chrono::milliseconds(20)));

  std::iota(mapped, mapped + 4, 5.F);
  own.signalSemaphore({.semaphore = timeline, .value = 1});
  uint64_t last = 2;
  EXPECT_EQ(own.waitSemaphores({.semaphoreCount = 1, .pSemaphores = &*timeline, .pValues = &last},
                               UINT64_MAX),
            vk::Result::eSuccess);
  EXPECT_EQ(Floats(mapped, mapped + 4), countFrom(7, 4));
  EXPECT_EQ(locks, 3);
  EXPECT_EQ(unlocks, 3);
}

} // namespace
} // namespace pumice::vulkan
