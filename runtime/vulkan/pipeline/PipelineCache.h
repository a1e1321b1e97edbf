#ifndef PUMICE_VULKAN_PIPELINE_PIPELINECACHE_H
#define PUMICE_VULKAN_PIPELINE_PIPELINECACHE_H

#include "vulkan/Api.h"

#include <map>
#include <mutex>

namespace pumice::vulkan {

vk::DescriptorType getDescriptorType(schema::BindingKind kind);

/// The layouts that all kernels with the same list of binding kinds share.
struct Layout {
  vk::raii::DescriptorSetLayout set;
  vk::raii::PipelineLayout pipeline;
};

struct Pipeline {
  const Layout &layout;
  vk::raii::Pipeline handle;
};

using Kernels = std::span<const std::unique_ptr<schema::KernelT>>;
using Pipelines = std::vector<std::shared_ptr<const Pipeline>>;

/// Creates compute pipelines, and shares them between models. The models own the pipelines, and the
/// cache keeps weak references. It owns the layouts and the sampler. It is thread-safe.
class PipelineCache {
public:
  explicit PipelineCache(const vk::raii::Device &device, vk::PipelineCreateFlags flags = {});

  /// Returns a pipeline for each kernel, and creates the missing ones on all cores. `compiled` is
  /// an optional VkPipelineCache, which the driver reads and extends. `progress` is told the share
  /// that is done, on the calling thread.
  Pipelines getPipelines(Kernels kernels, const vk::raii::PipelineCache &compiled = nullptr,
                         const std::function<void(double)> &progress = {});

private:
  using Bindings = std::vector<schema::BindingKind>;
  /// A kernel's SPIR-V, binding kinds and required subgroup size.
  using Key = std::tuple<std::vector<uint32_t>, Bindings, uint32_t>;

  std::shared_ptr<const Pipeline> getPipeline(const schema::KernelT &kernel,
                                              const vk::raii::PipelineCache &compiled);
  Pipeline createPipeline(const schema::KernelT &kernel, const vk::raii::PipelineCache &compiled);
  const Layout &getLayout(const Bindings &bindings);
  void forgetUnusedPipelines();

  const vk::raii::Device &device;
  vk::PipelineCreateFlags flags;
  vk::raii::Sampler sampler;
  std::mutex mutex;
  std::map<Bindings, Layout> layouts;
  std::map<Key, std::weak_ptr<const Pipeline>> pipelines;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_PIPELINE_PIPELINECACHE_H
