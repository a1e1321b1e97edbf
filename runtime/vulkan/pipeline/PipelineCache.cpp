#include "vulkan/pipeline/PipelineCache.h"

#include "core/Process.h"

#include <atomic>
#include <future>
#include <thread>

namespace pumice::vulkan {
namespace {

constexpr vk::SamplerCreateInfo kZeroBorderSampler{
    .magFilter = vk::Filter::eNearest,
    .minFilter = vk::Filter::eNearest,
    .addressModeU = vk::SamplerAddressMode::eClampToBorder,
    .addressModeV = vk::SamplerAddressMode::eClampToBorder,
    .addressModeW = vk::SamplerAddressMode::eClampToBorder,
    .borderColor = vk::BorderColor::eFloatTransparentBlack};

/// Calls `body` for each index below `count`, on all cores. If a call throws, no further one
/// starts, and the exception is rethrown once the running ones have ended.
template <typename Body>
void forEachInParallel(size_t count, Body body) {
  std::atomic<size_t> next = 0;
  auto work = [&] {
    try {
      for (size_t index = next++; index < count; index = next++) {
        checkInterrupt();
        body(index);
      }
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> workers;
  while (workers.size() + 1 < std::min<size_t>(count, std::thread::hardware_concurrency()))
    workers.push_back(std::async(std::launch::async, work));
  work();
  for (std::future<void> &worker : workers)
    worker.get();
}

} // namespace

vk::DescriptorType getDescriptorType(schema::BindingKind kind) {
  if (kind == schema::BindingKind::SampledImage)
    return vk::DescriptorType::eCombinedImageSampler;
  if (kind == schema::BindingKind::StorageImage)
    return vk::DescriptorType::eStorageImage;
  if (kind == schema::BindingKind::Sizes)
    return vk::DescriptorType::eUniformBuffer;
  if (kind == schema::BindingKind::Flags)
    return vk::DescriptorType::eStorageTexelBuffer;
  return vk::DescriptorType::eStorageBuffer;
}

PipelineCache::PipelineCache(const vk::raii::Device &device, vk::PipelineCreateFlags flags)
    : device(device), flags(flags), sampler(device, kZeroBorderSampler) {}

Pipelines PipelineCache::getPipelines(Kernels kernels, const vk::raii::PipelineCache &compiled,
                                      const std::function<void(double)> &progress) {
  forgetUnusedPipelines();
  Pipelines results(kernels.size());
  std::atomic<size_t> done = 0;
  forEachInParallel(kernels.size(), [&, caller = std::this_thread::get_id()](size_t index) {
    results[index] = getPipeline(*kernels[index], compiled);
    size_t count = ++done;
    if (progress && std::this_thread::get_id() == caller)
      progress(static_cast<double>(count) / static_cast<double>(kernels.size()));
  });
  return results;
}

std::shared_ptr<const Pipeline>
PipelineCache::getPipeline(const schema::KernelT &kernel, const vk::raii::PipelineCache &compiled) {
  Key key(kernel.spirv, kernel.bindings, kernel.subgroupSize);
  std::unique_lock lock(mutex);
  if (auto cached = pipelines[key].lock())
    return cached;
  lock.unlock();
  auto pipeline = std::make_shared<const Pipeline>(createPipeline(kernel, compiled));
  lock.lock();
  pipelines[key] = pipeline;
  return pipeline;
}

Pipeline PipelineCache::createPipeline(const schema::KernelT &kernel,
                                       const vk::raii::PipelineCache &compiled) {
  const Layout &layout = getLayout(kernel.bindings);
  try {
    vk::raii::ShaderModule shader(device, vk::ShaderModuleCreateInfo().setCode(kernel.spirv));
    vk::PipelineShaderStageCreateInfo stage{
        .stage = vk::ShaderStageFlagBits::eCompute, .module = shader, .pName = "main"};
    vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo subgroups{.requiredSubgroupSize =
                                                                        kernel.subgroupSize};
    if (kernel.subgroupSize != 0) {
      stage.pNext = &subgroups;
      stage.flags = vk::PipelineShaderStageCreateFlagBits::eRequireFullSubgroups;
    }
    return {layout, device.createComputePipeline(
                        compiled, {.flags = flags, .stage = stage, .layout = layout.pipeline})};
  } catch (const vk::SystemError &error) {
    throw vk::SystemError(error.code(), concat("compiling kernel '", kernel.name, "'"));
  }
}

const Layout &PipelineCache::getLayout(const Bindings &bindings) {
  std::scoped_lock lock(mutex);
  if (auto cached = layouts.find(bindings); cached != layouts.end())
    return cached->second;

  std::vector<vk::DescriptorSetLayoutBinding> slots;
  for (schema::BindingKind kind : bindings)
    slots.push_back(
        {.binding = static_cast<uint32_t>(slots.size()),
         .descriptorType = getDescriptorType(kind),
         .descriptorCount = 1,
         .stageFlags = vk::ShaderStageFlagBits::eCompute,
         .pImmutableSamplers = kind == schema::BindingKind::SampledImage ? &*sampler : nullptr});
  vk::raii::DescriptorSetLayout set(device, vk::DescriptorSetLayoutCreateInfo().setBindings(slots));
  vk::raii::PipelineLayout pipeline(device, vk::PipelineLayoutCreateInfo().setSetLayouts(*set));
  return layouts.emplace(bindings, Layout{std::move(set), std::move(pipeline)}).first->second;
}

void PipelineCache::forgetUnusedPipelines() {
  std::scoped_lock lock(mutex);
  std::erase_if(pipelines, [](const auto &entry) { return entry.second.expired(); });
}

} // namespace pumice::vulkan
