#ifndef PUMICE_VULKAN_DEVICE_CONTEXT_H
#define PUMICE_VULKAN_DEVICE_CONTEXT_H

#include "vulkan/device/Adapter.h"
#include "vulkan/device/Fence.h"

#include <deque>

namespace pumice::vulkan {

/// An ordered stream of submissions to one queue. It owns a command pool and fences, and keeps each
/// submission's resources alive until its fence signals. It is thread-safe.
class Context {
public:
  using Recorder = std::function<void(const Commands &)>;
  /// The objects that must stay alive until a submission completes.
  using Resources = std::vector<std::shared_ptr<const void>>;

  Context(Adapter &adapter, std::shared_ptr<Queue> queue);
  ~Context() { drain(); }

  Adapter &getAdapter() const { return adapter; }
  const std::shared_ptr<Queue> &getQueue() const { return queue; }

  /// Records a command buffer with `body`. The caller owns it, and may resubmit it whenever it is
  /// not pending. It belongs to this context's command pool, so it must be destroyed before the
  /// context, and while no other thread uses the context.
  Commands record(const Recorder &body, vk::CommandBufferUsageFlags usage = {});

  /// Submits recorded command buffers without waiting for them.
  std::shared_ptr<const Fence> submit(std::span<const vk::CommandBuffer> commands,
                                      Resources resources = {});
  /// Records and submits a one-time command buffer without waiting for it.
  std::shared_ptr<const Fence> submitOnce(const Recorder &body, Resources resources = {});
  /// Submits a wait for a semaphore, or a signal of it.
  void submitSemaphore(SemaphoreUse use, Resources resources = {});
  /// The fence of the last submission, or null if that is known to be complete.
  std::shared_ptr<const Fence> getLastFence();

  /// The last measured time of one loop iteration, which Batch keeps here between runs. With the
  /// initial guess, Batch takes its first measurement after five iterations.
  Duration iterationTime = std::chrono::milliseconds(60);

  /// Releases the resources of completed submissions.
  void collect();
  /// Waits for all submissions.
  void finish();
  /// Waits for all submissions and ignores a lost device, so that destructors can call it.
  void drain() noexcept;

private:
  struct InFlight {
    std::shared_ptr<Fence> fence;
    Resources resources;
    Commands commands = nullptr;
  };

  std::shared_ptr<const Fence> enqueue(std::span<const vk::CommandBuffer> commands, InFlight work,
                                       SemaphoreUse use = {});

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
