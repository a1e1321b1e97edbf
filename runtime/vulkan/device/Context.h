#ifndef PUMICE_VULKAN_DEVICE_CONTEXT_H
#define PUMICE_VULKAN_DEVICE_CONTEXT_H

#include "vulkan/device/Adapter.h"
#include "vulkan/device/Fence.h"

#include <deque>

namespace pumice::vulkan {

/// One stream of work on a queue, with its own pools. Any thread may use it.
class Context {
public:
  using Recorder = std::function<void(const Commands &)>;
  /// What must stay alive until the GPU is done with a submission.
  using Resources = std::vector<std::shared_ptr<const void>>;

  Context(Adapter &adapter, std::shared_ptr<Queue> queue);
  ~Context() { drain(); }

  Adapter &getAdapter() const { return adapter; }
  const std::shared_ptr<Queue> &getQueue() const { return queue; }

  /// Records what `body` adds to a command buffer, which can be submitted again whenever it is not
  /// in flight. Drop it before the context, while no other thread uses that.
  Commands record(const Recorder &body, vk::CommandBufferUsageFlags usage = {});

  /// These do not wait for the GPU.
  std::shared_ptr<const Fence> submit(std::span<const vk::CommandBuffer> commands,
                                      Resources resources = {});
  std::shared_ptr<const Fence> submitOnce(const Recorder &body, Resources resources = {});

  /// How long an iteration of a loop last took, which `Batch` keeps here from run to run. The first
  /// guess has it measure after a few.
  Duration iterationTime = std::chrono::milliseconds(60);

  /// Frees what finished submissions held.
  void collect();
  /// Waits for all that has been submitted.
  void finish();
  /// The same for destructors, where a lost device is no error.
  void drain() noexcept;

private:
  struct InFlight {
    std::shared_ptr<Fence> fence;
    Resources resources;
    Commands commands = nullptr;
  };

  std::shared_ptr<const Fence> enqueue(std::span<const vk::CommandBuffer> commands, InFlight work);

  Adapter &adapter;
  std::shared_ptr<Queue> queue;
  Pool<Fence> fences;
  /// Guards the members below.
  std::recursive_mutex mutex;
  vk::raii::CommandPool commandPool;
  std::deque<InFlight> inFlight;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_DEVICE_CONTEXT_H
