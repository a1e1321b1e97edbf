// Implements the part of pumice.h that shares memory, semaphores and a VkDevice with the caller.

#include "c/Attempt.h"
#include "c/Conversions.h"

using namespace pumice;
using namespace pumice::c;

namespace {

using enum ForeignMemory::Kind;

PumiceStatus importAs(PumiceDevice *device, PumiceType type, const ForeignMemory &memory,
                      PumiceTensor **tensor) {
  return create(tensor, [&] {
    if (memory.kind == HostPointer || memory.kind == HardwareBuffer)
      notNull(memory.pointer, "the memory");
    return importTensor(unwrap(device), toType(type), memory);
  });
}

} // namespace

PumiceStatus pumiceTensorImportHostMemory(PumiceDevice *device, PumiceType type, void *data,
                                          size_t bytes, PumiceTensor **tensor) {
  return importAs(device, type, {.kind = HostPointer, .pointer = data, .bytes = bytes}, tensor);
}

PumiceStatus pumiceTensorImportDmaBuf(PumiceDevice *device, PumiceType type, int file,
                                      uint64_t bytes, PumiceTensor **tensor) {
  return importAs(device, type, {.kind = DmaBuf, .file = file, .bytes = bytes}, tensor);
}

PumiceStatus pumiceTensorImportOpaqueFile(PumiceDevice *device, PumiceType type, int file,
                                          uint64_t bytes, uint32_t memoryType,
                                          PumiceTensor **tensor) {
  return importAs(device, type,
                  {.kind = OpaqueFile, .file = file, .bytes = bytes, .memoryType = memoryType},
                  tensor);
}

PumiceStatus pumiceTensorImportHardwareBuffer(PumiceDevice *device, PumiceType type,
                                              AHardwareBuffer *buffer, PumiceTensor **tensor) {
  return importAs(device, type, {.kind = HardwareBuffer, .pointer = buffer}, tensor);
}

PumiceStatus pumiceTensorImportVulkanBuffer(PumiceDevice *device, PumiceType type, uint64_t buffer,
                                            uint64_t bytes, PumiceTensor **tensor) {
  return importAs(device, type, {.kind = VulkanBuffer, .handle = buffer, .bytes = bytes}, tensor);
}

PumiceStatus pumiceTensorImportVulkanImage(PumiceDevice *device, PumiceType type, uint64_t image,
                                           PumiceTensor **tensor) {
  return importAs(device, type, {.kind = VulkanImage, .handle = image}, tensor);
}

PumiceStatus pumiceDeviceWaitSyncFile(PumiceDevice *device, int file) {
  return attempt([&] { getInterop(unwrap(device)).waitSyncFile(file); });
}

PumiceStatus pumiceDeviceExportSyncFile(PumiceDevice *device, int *file) {
  return attempt([&] {
    *notNull(file, "the result's address") = -1;
    *file = getInterop(unwrap(device)).exportSyncFile();
  });
}

PumiceStatus pumiceDeviceAdopt(const PumiceVulkanDevice *vulkan, const PumiceDeviceOptions *options,
                               PumiceDevice **device) {
  return create(device, [&] { return adoptDevice(toForeignDevice(vulkan), toOptions(options)); });
}

PumiceStatus pumiceDeviceWaitSemaphore(PumiceDevice *device, uint64_t semaphore, uint64_t value) {
  return attempt([&] { getInterop(unwrap(device)).waitSemaphore(semaphore, value); });
}

PumiceStatus pumiceDeviceSignalSemaphore(PumiceDevice *device, uint64_t semaphore, uint64_t value) {
  return attempt([&] { getInterop(unwrap(device)).signalSemaphore(semaphore, value); });
}
