#ifndef PUMICE_VULKAN_DEVICE_ADAPTER_H
#define PUMICE_VULKAN_DEVICE_ADAPTER_H

#include "vulkan/device/CallGuard.h"
#include "vulkan/device/Instance.h"
#include "vulkan/device/Pool.h"
#include "vulkan/device/Queue.h"
#include "vulkan/memory/Memory.h"
#include "vulkan/pipeline/PipelineCache.h"

#include <atomic>

namespace pumice::vulkan {

class Buffer;

/// Creates a VkDevice with the setup's queues, extensions and features. `chain` is a pNext chain of
/// further features to enable.
vk::raii::Device createDevice(const vk::raii::PhysicalDevice &gpu, const DeviceSetup &setup,
                              void *chain = nullptr, bool isLowPriority = false);

/// Owns a GPU's VkDevice and what all models on it share: the queues, the allocator, the pipeline
/// cache and the staging buffers. It is thread-safe, and must outlive every object created on it.
class Adapter {
public:
  /// The size of a staging buffer. Filling it takes about a millisecond, which dwarfs the cost of a
  /// submission, and it holds at least one row of any image.
  static constexpr uint64_t kStagingBytes = 8 << 20;
  /// The number of staging buffers for uploads, and likewise for read-backs. When all are in use, a
  /// thread waits for one.
  static constexpr size_t kStagingBuffers = 2;

  Adapter(const Instance &instance, const Gpu &gpu, bool isLowPriority = false);
  /// Borrows an application's VkDevice, and one of its queues.
  Adapter(const Instance &instance, const ForeignDevice &foreign);

  /// Returns the GPU's adapter. A new one is created if none is alive, or if its device was lost.
  /// A priority applies to a VkDevice's whole queue family, so each has an adapter of its own.
  static std::shared_ptr<Adapter> share(const Instance &instance, const Gpu &gpu,
                                        bool isLowPriority = false);

  /// Calls vkDeviceWaitIdle on every shared adapter. No other thread may be in the driver.
  static void drainAll() noexcept;

  /// Calls `body` through vulkan::guard(). After VK_ERROR_DEVICE_LOST, every later call fails too.
  template <typename Body>
  auto guard(Body body) try {
    return vulkan::guard([&] {
      if (isLost)
        check(VK_ERROR_DEVICE_LOST, "an earlier call");
      return body();
    });
  } catch (const Error &error) {
    if (error.getKind() == Error::Kind::DeviceLost)
      isLost = true;
    throw;
  }

  /// Returns the queue with the fewest users.
  std::shared_ptr<Queue> acquireQueue();

  /// Lends a staging buffer of kStagingBytes until the pointer is released. `use` is Upload or
  /// ReadBack.
  std::shared_ptr<const Buffer> borrowStaging(Memory::Use use);

  /// Returns the kind of memory for a device buffer that the host also writes or reads.
  Memory::Use getBufferUse() const {
    return setup.hasUnifiedMemory ? Memory::Use::Unified : Memory::Use::Device;
  }

  const vk::raii::PhysicalDevice &getGpu() const { return gpu; }
  const DeviceSetup &getSetup() const { return setup; }
  bool isBorrowed() const { return static_cast<bool>(loan); }
  bool isValidating() const { return instance.isValidating(); }
  const vk::raii::Device &getDevice() const { return device; }
  const Allocator &getAllocator() const { return allocator; }
  PipelineCache &getPipelineCache() { return pipelineCache; }

private:
  const Instance &instance;
  const vk::raii::PhysicalDevice &gpu;
  const DeviceSetup &setup;
  vk::raii::Device device;
  Loan<vk::raii::Device> loan;
  std::mutex queueMutex;
  std::vector<std::shared_ptr<Queue>> queues;
  Allocator allocator;
  PipelineCache pipelineCache;
  Pool<Buffer> uploadStaging;
  Pool<Buffer> readBackStaging;
  std::atomic<bool> isLost = false;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_DEVICE_ADAPTER_H
