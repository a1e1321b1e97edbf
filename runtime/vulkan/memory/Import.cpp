#include "vulkan/memory/Import.h"

#include "vulkan/memory/Barriers.h"
#include "vulkan/memory/HardwareBuffer.h"
#include "vulkan/memory/SyncFiles.h"

namespace pumice::vulkan {
namespace {

using enum Error::Kind;
using HandleType = vk::ExternalMemoryHandleTypeFlagBits;

constexpr AccessScope kOurUses = kKernels | kCopies;

std::unique_ptr<Import> importHostPointer(const Adapter &adapter, const ForeignMemory &foreign) {
  requireExtension(adapter, vk::EXTExternalMemoryHostExtensionName, "importing a host pointer");
  uint64_t alignment = adapter.getSetup().hostPointerAlignment;
  if (!foreign.pointer || reinterpret_cast<uintptr_t>(foreign.pointer) % alignment != 0 ||
      foreign.bytes % alignment != 0)
    fail(BadInput, "the address and the size of imported memory must be multiples of ", alignment,
         "\n  allocate whole pages, as mmap does");

  // The application reads and writes the memory without a flush.
  uint32_t types =
      adapter.getDevice()
          .getMemoryHostPointerPropertiesEXT(HandleType::eHostAllocationEXT, foreign.pointer)
          .memoryTypeBits;
  vk::PhysicalDeviceMemoryProperties memory = adapter.getGpu().getMemoryProperties();
  for (uint32_t type = 0; type < memory.memoryTypeCount; ++type)
    if (!(memory.memoryTypes[type].propertyFlags & vk::MemoryPropertyFlagBits::eHostCoherent))
      types &= ~(1U << type);
  vk::ImportMemoryHostPointerInfoEXT info{.handleType = HandleType::eHostAllocationEXT,
                                          .pHostPointer = foreign.pointer};
  return importBuffer(adapter, foreign.bytes, {info.handleType, foreign.bytes, types, &info});
}

std::unique_ptr<Import> importFile(const Adapter &adapter, const ForeignMemory &foreign) {
  bool isOpaque = foreign.kind == ForeignMemory::Kind::OpaqueFile;
  requireExtension(adapter, vk::KHRExternalMemoryFdExtensionName, "importing a file descriptor");
  if (!isOpaque)
    for (const char *extension :
         {vk::EXTExternalMemoryDmaBufExtensionName, vk::EXTQueueFamilyForeignExtensionName})
      requireExtension(adapter, extension, "importing a dma-buf");

  FileDescriptor file = duplicateForDriver(foreign.file);
  vk::ImportMemoryFdInfoKHR info{
      .handleType = isOpaque ? HandleType::eOpaqueFd : HandleType::eDmaBufEXT, .fd = file};
  uint32_t types = 0;
  if (!isOpaque)
    types = adapter.getDevice().getMemoryFdPropertiesKHR(info.handleType, info.fd).memoryTypeBits;
  else if (foreign.memoryType < VK_MAX_MEMORY_TYPES)
    types = 1U << foreign.memoryType;
  auto import = importBuffer(adapter, foreign.bytes, {info.handleType, foreign.bytes, types, &info},
                             [&] { file.release(); });
  import->owner = isOpaque ? vk::QueueFamilyExternal : vk::QueueFamilyForeignEXT;
  return import;
}

} // namespace

void Import::recordAcquire(const Commands &commands) const {
  vk::BufferMemoryBarrier barrier{.dstAccessMask = kOurUses.reads | kOurUses.writes,
                                  .srcQueueFamilyIndex = owner,
                                  .dstQueueFamilyIndex = family,
                                  .buffer = buffer,
                                  .size = vk::WholeSize};
  commands.pipelineBarrier(vk::PipelineStageFlagBits::eAllCommands, kOurUses.stages, {}, {},
                           barrier, {});
}

void Import::recordRelease(const Commands &commands) const {
  vk::BufferMemoryBarrier barrier{.srcAccessMask = kOurUses.writes,
                                  .srcQueueFamilyIndex = family,
                                  .dstQueueFamilyIndex = owner,
                                  .buffer = buffer,
                                  .size = vk::WholeSize};
  commands.pipelineBarrier(kOurUses.stages, vk::PipelineStageFlagBits::eAllCommands, {}, {},
                           barrier, {});
}

void requireExtension(const Adapter &adapter, const char *extension, std::string_view subject) {
  if (!adapter.getSetup().has(extension))
    fail(Unsupported, subject, " needs ", extension, ", which the device lacks\n  ",
         adapter.isBorrowed() ? "enable it on your VkDevice" : "update the driver, or do without");
}

void requireBorrowed(const Adapter &adapter, uint64_t handle, std::string_view subject) {
  if (!adapter.isBorrowed())
    fail(BadInput, "the ", subject,
         " is of another VkDevice\n  open the device on your own VkDevice");
  if (handle == 0)
    fail(BadInput, "the ", subject, " is VK_NULL_HANDLE");
}

void checkRoom(const HostType &type, uint64_t bytes) {
  if (type.getBytes() > bytes)
    fail(BadInput, "a tensor of ", type.str(), " needs ", type.getBytes(),
         " bytes, and the imported memory has ", bytes);
}

std::unique_ptr<Import> importBuffer(const Adapter &adapter, uint64_t bytes,
                                     const ExternalAllocation &allocation,
                                     const std::function<void()> &onAllocated) {
  using enum vk::BufferUsageFlagBits;
  constexpr vk::BufferUsageFlags kUsage = eStorageBuffer | eTransferSrc | eTransferDst;
  vk::ExternalMemoryFeatureFlags features =
      adapter.getGpu()
          .getExternalBufferProperties({.usage = kUsage, .handleType = allocation.handleType})
          .externalMemoryProperties.externalMemoryFeatures;
  if (!(features & vk::ExternalMemoryFeatureFlagBits::eImportable) ||
      (features & vk::ExternalMemoryFeatureFlagBits::eDedicatedOnly))
    fail(Unsupported, "the driver cannot bind a buffer to memory of this kind"
                      "\n  copy the data to an ordinary tensor");

  const vk::raii::Device &device = adapter.getDevice();
  auto import = std::make_unique<Import>();
  vk::ExternalMemoryBufferCreateInfo external{.handleTypes = allocation.handleType};
  import->ownBuffer = device.createBuffer({.pNext = &external, .size = bytes, .usage = kUsage});
  vk::MemoryRequirements needs = import->ownBuffer.getMemoryRequirements();
  uint32_t types = needs.memoryTypeBits & allocation.memoryTypes;
  if (types == 0 || needs.size > allocation.bytes)
    fail(Unsupported, "a buffer needs ", needs.size, " bytes of the memory types ",
         needs.memoryTypeBits, ", and the imported memory has ", allocation.bytes, " of ",
         allocation.memoryTypes,
         "\n  allocate whole pages, or copy the data to an ordinary tensor");
  import->memory =
      device.allocateMemory({.pNext = allocation.chain,
                             .allocationSize = allocation.bytes,
                             .memoryTypeIndex = static_cast<uint32_t>(std::countr_zero(types))});
  onAllocated();
  import->ownBuffer.bindMemory(import->memory, 0);
  import->buffer = import->ownBuffer;
  import->bytes = bytes;
  import->family = adapter.getSetup().queueFamily;
  return import;
}

std::unique_ptr<Import> importMemory(const Adapter &adapter, const HostType &type,
                                     const ForeignMemory &foreign) {
  using enum ForeignMemory::Kind;
  if (foreign.kind == HardwareBuffer)
    return importHardwareBuffer(adapter, type, static_cast<AHardwareBuffer *>(foreign.pointer));
  if (foreign.kind != VulkanImage)
    checkRoom(type, foreign.bytes);
  if (foreign.kind == HostPointer)
    return importHostPointer(adapter, foreign);
  if (foreign.kind == DmaBuf || foreign.kind == OpaqueFile)
    return importFile(adapter, foreign);

  requireBorrowed(adapter, foreign.handle, foreign.kind == VulkanImage ? "VkImage" : "VkBuffer");
  auto import = std::make_unique<Import>();
  if (foreign.kind == VulkanImage)
    import->image = toHandle<vk::Image>(foreign.handle);
  else
    import->buffer = toHandle<vk::Buffer>(foreign.handle);
  import->bytes = foreign.bytes;
  return import;
}

} // namespace pumice::vulkan
