#ifndef PUMICE_VULKAN_PIPELINE_FRAGMENTPROBE_H
#define PUMICE_VULKAN_PIPELINE_FRAGMENTPROBE_H

#include "vulkan/device/Context.h"

namespace pumice::vulkan {

/// Whether the device has the feature FragmentLayout. If it offers the matrix shapes, this runs a
/// kernel that shows which thread holds which element, and waits for it.
bool hasFragmentLayout(Context &context);

/// Returns that kernel's SPIR-V.
std::vector<uint32_t> assembleFragmentProbe();

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_PIPELINE_FRAGMENTPROBE_H
