// Sharing memory, work and a whole VkDevice with the application around the runtime.

#ifndef PUMICE_CORE_API_INTEROP_H
#define PUMICE_CORE_API_INTEROP_H

#include "core/api/Device.h"

namespace pumice {

/// Memory that someone else has allocated. pumice.h says what each kind requires.
struct ForeignMemory {
  enum class Kind { HostPointer, DmaBuf, OpaqueFile, HardwareBuffer, VulkanBuffer, VulkanImage };

  Kind kind;
  /// The address, or the AHardwareBuffer.
  void *pointer = nullptr;
  int file = -1;
  /// The VkBuffer or the VkImage.
  uint64_t handle = 0;
  uint64_t bytes = 0;
  /// The memory type from which an opaque file was exported.
  uint32_t memoryType = 0;
};

/// An application's VkDevice, and one of its queues. The pointers are Vulkan's.
struct ForeignDevice {
  void (*getInstanceProcAddr)() = nullptr;
  void *instance = nullptr;
  uint32_t apiVersion = 0;
  void *physicalDevice = nullptr;
  void *device = nullptr;
  const void *createInfo = nullptr;
  uint32_t queueFamily = 0;
  uint32_t queueIndex = 0;
  /// If not empty, these are called around each submission.
  std::function<void()> lockQueue, unlockQueue;
};

/// What a device is as well, if it can share with an application. Waits and signals take their
/// places among the device's work in the order of the calls.
class Interop {
public:
  virtual std::shared_ptr<Tensor> importTensor(Tensor::Description description,
                                               const ForeignMemory &memory) = 0;

  /// These take a VkSemaphore, and the value 0 if it is binary.
  virtual void waitSemaphore(uint64_t semaphore, uint64_t value) = 0;
  virtual void signalSemaphore(uint64_t semaphore, uint64_t value) = 0;

  /// The caller keeps the file. For both functions, -1 is a file that has been signaled.
  virtual void waitSyncFile(int file) = 0;
  /// The caller owns the new file.
  virtual int exportSyncFile() = 0;

protected:
  ~Interop() = default;
};

/// Throws if the device cannot share.
Interop &getInterop(Device &device);

std::shared_ptr<Tensor> importTensor(Device &device, HostType type, const ForeignMemory &memory);

std::shared_ptr<Device> adoptDevice(const ForeignDevice &foreign, const DeviceOptions &options);

} // namespace pumice

#endif // PUMICE_CORE_API_INTEROP_H
