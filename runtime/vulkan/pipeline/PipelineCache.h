#ifndef PUMICE_VULKAN_PIPELINE_PIPELINECACHE_H
#define PUMICE_VULKAN_PIPELINE_PIPELINECACHE_H

#include "vulkan/Api.h"

#include <map>
#include <mutex>

namespace pumice::vulkan {

vk::DescriptorType getDescriptorType(schema::BindingKind kind);

/// What all kernels with the same kinds of bindings share.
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

/// Turns kernels into pipelines. Models share a pipeline for as long as one of them holds it, and
/// layouts and the sampler for good. Any thread may use it.
class PipelineCache {
public:
  explicit PipelineCache(const vk::raii::Device &device, vk::PipelineCreateFlags flags = {});

  /// One for each kernel. The driver compiles the new ones on all cores, unless it finds them in
  /// `compiled`, to which it adds them.
  Pipelines getPipelines(Kernels kernels, const vk::raii::PipelineCache &compiled = nullptr);

private:
  using Bindings = std::vector<schema::BindingKind>;
  /// The code, the bindings and the subgroup size.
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
