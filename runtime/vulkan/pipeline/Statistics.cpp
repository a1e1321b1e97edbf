#include "vulkan/pipeline/Statistics.h"

#include "vulkan/device/Adapter.h"

namespace pumice::vulkan {
namespace {

using Feature = vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR;
using Listing = vk::PipelineExecutableInternalRepresentationKHR;

constexpr const char *kExtension = vk::KHRPipelineExecutablePropertiesExtensionName;

double getValue(const vk::PipelineExecutableStatisticKHR &statistic) {
  using enum vk::PipelineExecutableStatisticFormatKHR;
  switch (statistic.format) {
  case eBool32:
    return statistic.value.b32;
  case eInt64:
    return static_cast<double>(statistic.value.i64);
  case eUint64:
    return static_cast<double>(statistic.value.u64);
  default:
    return statistic.value.f64;
  }
}

void addListings(KernelStatistics &statistics, const vk::raii::Device &device,
                 const vk::PipelineExecutableInfoKHR &executable) {
  // Vulkan-Hpp returns only the listings' sizes, so a second call fetches their text.
  std::vector<Listing> listings =
      device.getPipelineExecutableInternalRepresentationsKHR(executable);
  std::vector<std::string> texts(listings.size());
  for (size_t index = 0; index < listings.size(); ++index) {
    texts[index].resize(listings[index].dataSize);
    listings[index].pData = texts[index].data();
  }
  auto count = static_cast<uint32_t>(listings.size());
  check(static_cast<VkResult>((*device).getPipelineExecutableInternalRepresentationsKHR(
            &executable, &count, listings.data(), *device.getDispatcher())),
        "vkGetPipelineExecutableInternalRepresentationsKHR");
  for (size_t index = 0; index < count; ++index)
    if (listings[index].isText)
      statistics.listings.emplace_back(listings[index].name.data(),
                                       texts[index].substr(0, texts[index].find('\0')));
}

} // namespace

Statistics takeStatistics(const Gpu &gpu, Kernels kernels, const StatisticsOptions &options) {
  if (!hasExtension(gpu.handle.enumerateDeviceExtensionProperties(), kExtension))
    fail(Error::Kind::Unsupported, "the driver of '", gpu.setup.target.name,
         "' has no statistics of kernels: it lacks ", kExtension,
         "\n  ask Mesa's compiler for a GPU instead: pumice inspect --stats --gpu adreno-750");

  Feature feature{.pipelineExecutableInfo = true};
  DeviceSetup setup = gpu.setup;
  setup.extensions.push_back(kExtension);
  vk::raii::Device device = createDevice(gpu.handle, setup, &feature);
  vk::PipelineCreateFlags capture = vk::PipelineCreateFlagBits::eCaptureStatisticsKHR;
  if (options.withListings)
    capture |= vk::PipelineCreateFlagBits::eCaptureInternalRepresentationsKHR;
  PipelineCache cache(device, capture);
  Pipelines pipelines = cache.getPipelines(kernels);

  Statistics statistics(kernels.size());
  for (size_t index = 0; index < kernels.size(); ++index) {
    statistics[index].kernel = kernels[index]->name;
    vk::Pipeline pipeline = pipelines[index]->handle;
    // A compute pipeline has one executable, but a driver may report none.
    if (device.getPipelineExecutablePropertiesKHR({.pipeline = pipeline}).empty())
      continue;
    vk::PipelineExecutableInfoKHR executable{.pipeline = pipeline};
    for (const auto &statistic : device.getPipelineExecutableStatisticsKHR(executable))
      statistics[index].figures.emplace_back(statistic.name.data(), getValue(statistic));
    if (options.withListings)
      addListings(statistics[index], device, executable);
  }
  return statistics;
}

} // namespace pumice::vulkan
