#include "vulkan/device/Validation.h"

#include <mutex>
#include <utility>

namespace pumice::vulkan {
namespace {

/// Messages that are not about our use of Vulkan: the loader's search for drivers, and the layer's
/// notices about its own settings.
constexpr std::string_view kNotices[] = {"Loader Message", "VALIDATION-SETTINGS",
                                         "WARNING-Setting-Limit-Adjusted"};

/// Recognizes a false positive. The layer (as of 1.4.341) does not see that cooperative matrix
/// instructions access a buffer. It records them as VK_ACCESS_2_NONE, which no barrier can cover,
/// and so reports a hazard in correct code.
bool isHazardWithoutAccess(std::string_view name, std::string_view text) {
  return name.starts_with("SYNC-HAZARD-") &&
         text.find("access = VK_PIPELINE_STAGE_2_NONE(VK_ACCESS_2_NONE)") != std::string_view::npos;
}

/// The log is capped, because one mistake is often reported for each of thousands of dispatches.
constexpr size_t kMaxLogBytes = 8192;

std::mutex logMutex;
std::string logText;

VKAPI_ATTR vk::Bool32 VKAPI_CALL keepMessage(vk::DebugUtilsMessageSeverityFlagBitsEXT,
                                             vk::DebugUtilsMessageTypeFlagsEXT,
                                             const vk::DebugUtilsMessengerCallbackDataEXT *data,
                                             void *) {
  std::string_view name = data->pMessageIdName ? data->pMessageIdName : "";
  if (contains(kNotices, name) || isHazardWithoutAccess(name, data->pMessage))
    return vk::False;
  std::scoped_lock lock(logMutex);
  if (logText.size() < kMaxLogBytes)
    logText += concat("\n[", name, "] ", data->pMessage);
  return vk::False;
}

vk::LayerSettingEXT makeSwitch(const char *name, bool isOn) {
  static constexpr vk::Bool32 kValues[] = {vk::False, vk::True};
  return {.pLayerName = kValidationLayer,
          .pSettingName = name,
          .type = vk::LayerSettingTypeEXT::eBool32,
          .valueCount = 1,
          .pValues = &kValues[isOn]};
}

} // namespace

Validation parseValidation(const char *value) {
  std::string_view text = value ? value : "";
  if (text.empty() || text == "0")
    return Validation::Off;
  if (text == "1")
    return Validation::Synchronization;
  if (text == "gpu")
    return Validation::GpuAssisted;
  fail(Error::Kind::BadInput, "PUMICE_VALIDATE is '", text, "'\n  set it to 0, 1 or gpu");
}

std::vector<vk::LayerSettingEXT> getLayerSettings(Validation validation) {
  bool synchronization = validation == Validation::Synchronization;
  return {makeSwitch("validate_sync", synchronization),
          // Without this, the layer does not see what dispatches read and write.
          makeSwitch("syncval_shader_accesses_heuristic", synchronization),
          makeSwitch("syncval_message_extra_properties", synchronization),
          makeSwitch("gpuav_enable", validation == Validation::GpuAssisted),
          // A mistake must fail every call that makes it, not only the first ten.
          makeSwitch("enable_message_limit", false),
          // The layer's shader cache is a single file, on which concurrent processes would race.
          makeSwitch("check_shaders_caching", false)};
}

vk::DebugUtilsMessengerCreateInfoEXT getMessengerInfo() {
  using Severity = vk::DebugUtilsMessageSeverityFlagBitsEXT;
  using Type = vk::DebugUtilsMessageTypeFlagBitsEXT;
  return {.messageSeverity = Severity::eWarning | Severity::eError,
          .messageType = Type::eGeneral | Type::eValidation | Type::ePerformance,
          .pfnUserCallback = keepMessage};
}

std::string takeValidationMessages() {
  std::scoped_lock lock(logMutex);
  return std::exchange(logText, {});
}

} // namespace pumice::vulkan
