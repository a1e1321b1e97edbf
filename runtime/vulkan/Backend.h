// Offers Vulkan through the core's interfaces, as the devices "vulkan:0", "vulkan:1" and so on.

#ifndef PUMICE_VULKAN_BACKEND_H
#define PUMICE_VULKAN_BACKEND_H

#include "core/api/Device.h"
#include "vulkan/device/Instance.h"

namespace pumice::vulkan {

/// Opens a GPU of any instance. Both must outlive the device.
std::shared_ptr<Device> openGpu(const Instance &instance, const Gpu &gpu, DeviceInfo info,
                                const DeviceOptions &options);

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_BACKEND_H
