#ifndef PUMICE_VULKAN_EXECUTION_BATCH_H
#define PUMICE_VULKAN_EXECUTION_BATCH_H

#include "vulkan/memory/Copies.h"

namespace pumice::vulkan {

/// Gathers the command buffers of one run into as few submissions as the GPU's watchdog allows.
/// What has not been submitted when it is dropped never runs.
class Batch {
public:
  /// Every submission counts as a use of the tensors. With a job, the batch stays just ahead of the
  /// GPU, and throws before a submission if the job has been cancelled.
  explicit Batch(Context &context, std::vector<SharedStorage> tensors = {},
                 const Job *job = nullptr)
      : context(context), tensors(std::move(tensors)), job(job) {}

  /// `bytes` is how much the commands touch.
  void add(vk::CommandBuffer commands, uint64_t bytes = 0);
  /// Keeps the commands alive until the GPU is done with them.
  void add(const std::shared_ptr<const Commands> &commands, uint64_t bytes);

  /// Waits if the iterations since the last wait are likely to take the setup's `loopLeadTime`.
  void endIterations(size_t count);

  void submit();
  /// Submits, and waits for all of the context's work.
  void finish();

private:
  struct Segment {
    std::shared_ptr<const Fence> fence;
    uint64_t bytes = 0;
  };

  void pace();

  Context &context;
  std::vector<SharedStorage> tensors;
  const Job *job;
  /// For pacing: the last two submissions, and the time since the later one.
  Segment last, beforeLast;
  Stopwatch sinceSubmission;
  bool isLastShort = false;
  std::vector<vk::CommandBuffer> pending;
  Context::Resources resources;
  uint64_t pendingBytes = 0;
  /// Since the last wait: the number of command buffers, the number of loop iterations, and the
  /// time.
  size_t lead = 0;
  size_t iterations = 0;
  Stopwatch sinceWait;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_EXECUTION_BATCH_H
