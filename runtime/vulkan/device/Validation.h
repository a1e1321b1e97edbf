// Runs the back end under the Khronos validation layer, and collects what the layer reports.

#ifndef PUMICE_VULKAN_DEVICE_VALIDATION_H
#define PUMICE_VULKAN_DEVICE_VALIDATION_H

#include "vulkan/Api.h"

namespace pumice::vulkan {

enum class Validation { Off, Synchronization, GpuAssisted };

constexpr const char *kValidationLayer = "VK_LAYER_KHRONOS_validation";

/// Reads the value of PUMICE_VALIDATE, which is null if that is not set.
Validation parseValidation(const char *value);

std::vector<vk::LayerSettingEXT> getLayerSettings(Validation validation);

/// Describes a debug messenger that stores errors and warnings for takeValidationMessages().
vk::DebugUtilsMessengerCreateInfoEXT getMessengerInfo();

/// Returns and clears the stored messages of all threads. It is empty if there were none.
std::string takeValidationMessages();

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_DEVICE_VALIDATION_H
