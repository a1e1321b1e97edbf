#include "core/api/Interop.h"

#include "core/Support.h"
#include "core/api/Registry.h"

namespace pumice {

Interop &getInterop(Device &device) {
  auto *interop = dynamic_cast<Interop *>(&device);
  if (!interop)
    fail(Error::Kind::Unsupported, "the device '", device.getSpec(),
         "' shares neither memory nor semaphores\n  use a Vulkan device of this process");
  return *interop;
}

std::shared_ptr<Tensor> importTensor(Device &device, HostType type, const ForeignMemory &memory) {
  bool isImage = memory.kind == ForeignMemory::Kind::VulkanImage;
  Tensor::Description description{device.shared_from_this(), std::move(type),
                                  isImage ? schema::Scope::Texture : schema::Scope::Buffer};
  description.check();
  if (description.type.getBytes() == 0)
    fail(Error::Kind::BadInput, "an imported tensor cannot be empty, as ", description.type.str(),
         " is\n  create an ordinary tensor");
  return getInterop(device).importTensor(std::move(description), memory);
}

std::shared_ptr<Device> adoptDevice(const ForeignDevice &foreign, const DeviceOptions &options) {
  const BackendEntry *backend = findBackend("vulkan");
  if (!backend)
    fail(Error::Kind::Unsupported, "this build has no Vulkan back end\n  link Pumice::vulkan");
  return backend->adopt(foreign, options);
}

} // namespace pumice
