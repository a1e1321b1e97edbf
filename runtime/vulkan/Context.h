#ifndef PUMICE_VULKAN_CONTEXT_H
#define PUMICE_VULKAN_CONTEXT_H

#include "vulkan/Adapter.h"

namespace pumice::vulkan {

/// One stream of work on an adapter, for one thread at a time. No work outlasts `execute`, so
/// nothing can be freed while the GPU uses it.
class Context {
public:
  explicit Context(Adapter &adapter);

  Adapter &getAdapter() const { return adapter; }

  /// Records what `body` adds to a command buffer. It can be executed any number of times, and must
  /// not outlive the context.
  Commands record(const std::function<void(const Commands &)> &body);

  /// Submits the commands and waits for them.
  void execute(const Commands &commands);

private:
  void wait() const;

  Adapter &adapter;
  vk::raii::CommandPool commandPool;
  vk::raii::Fence fence;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_CONTEXT_H
