#ifndef PUMICE_VULKAN_DEVICE_ADAPTER_H
#define PUMICE_VULKAN_DEVICE_ADAPTER_H

#include "vulkan/device/Boundary.h"
#include "vulkan/device/Instance.h"
#include "vulkan/device/Pool.h"
#include "vulkan/device/Queue.h"
#include "vulkan/memory/Memory.h"
#include "vulkan/pipeline/PipelineCache.h"

#include <atomic>

namespace pumice::vulkan {

class Buffer;

/// Enables what the setup says, and the features in `chain`.
vk::raii::Device createDevice(const vk::raii::PhysicalDevice &gpu, const DeviceSetup &setup,
                              void *chain = nullptr);

/// An open GPU, with all that its models share. Any thread may use it. It must outlive everything
/// that is created on it.
class Adapter {
public:
  /// Filling this much takes about a millisecond, which dwarfs the cost of a submission. It holds a
  /// row of any image.
  static constexpr uint64_t kStagingBytes = 8 << 20;
  /// For each direction. Further threads wait for one.
  static constexpr size_t kStagingBuffers = 2;

  Adapter(const Instance &instance, const Gpu &gpu);

  /// The one adapter of a GPU, for as long as someone holds it and it is not lost.
  static std::shared_ptr<Adapter> share(const Instance &instance, const Gpu &gpu);

  /// Waits for the work of all that `share` has given. No other thread may be in the driver.
  static void drainAll() noexcept;

  /// Calls `body` as `vulkan::guard` does. Once the device is lost, every call fails.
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

  /// The queue that the fewest hold.
  std::shared_ptr<Queue> acquireQueue();

  /// Lends a buffer of kStagingBytes, for Memory::Use::Upload or ReadBack.
  std::shared_ptr<const Buffer> borrowStaging(Memory::Use use);

  /// For buffers that the host fills or reads.
  Memory::Use getBufferUse() const {
    return setup.hasUnifiedMemory ? Memory::Use::Unified : Memory::Use::Device;
  }

  const vk::raii::PhysicalDevice &getGpu() const { return gpu; }
  const DeviceSetup &getSetup() const { return setup; }
  bool isValidating() const { return instance.isValidating(); }
  const vk::raii::Device &getDevice() const { return device; }
  const Allocator &getAllocator() const { return allocator; }
  PipelineCache &getPipelineCache() { return pipelineCache; }

private:
  const Instance &instance;
  const vk::raii::PhysicalDevice &gpu;
  const DeviceSetup &setup;
  vk::raii::Device device;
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
