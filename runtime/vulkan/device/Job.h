#ifndef PUMICE_VULKAN_DEVICE_JOB_H
#define PUMICE_VULKAN_DEVICE_JOB_H

#include "core/api/PendingRun.h"
#include "vulkan/device/Adapter.h"
#include "vulkan/device/Fence.h"

namespace pumice::vulkan {

/// The host's side of a submitted run. It *ends* when the last of the run is in the queue. A short
/// run ends within the call that submits it. Any other is *paced*: a thread of its own gives the
/// queue one segment after the other, so that the rest can still be cancelled.
///
/// The queue keeps work in order only from there on. So whatever could tell the order, such as a
/// copy from the run's output, first waits for the job's end. It is thread-safe.
class Job final : public PendingRun {
public:
  /// How often the job's thread looks for a cancellation while it waits.
  static constexpr std::chrono::milliseconds kPeriod{5};

  Job(Adapter &adapter, bool isPaced) : adapter(adapter), isPaced(isPaced) {}

  bool waitFor(Duration time) override;
  void cancel() override { isCancelled = true; }
  void join() override;
  bool mayStopEarly() const override { return isPaced; }

  /// Makes the job submit the rest without pacing, for a caller that should not wait for the GPU.
  void hurry() { isHurried = true; }
  bool shouldHurry() const { return isHurried; }

  /// Throws if the job was cancelled, or the process is exiting.
  void check() const;
  /// For the job's thread: waits for the end of an earlier job.
  void follow(Job &earlier) const;
  void end(const std::shared_ptr<const Fence> &last, std::exception_ptr error = nullptr);

  bool hasEndedWithin(Duration time) const;
  /// Throws what stopped the job, if anything did. It must have ended.
  void rethrow() const;

private:
  Adapter &adapter;
  bool isPaced;
  std::atomic<bool> isCancelled = false;
  std::atomic<bool> isHurried = false;
  mutable std::mutex mutex;
  mutable std::condition_variable ending;
  /// The members below it do not change once this is set.
  bool hasEnded = false;
  /// A Context owns each fence until it signals.
  std::weak_ptr<const Fence> fence;
  std::exception_ptr failure;
};

using Jobs = std::vector<std::shared_ptr<Job>>;

/// The paced jobs that use something, such as a tensor. It is thread-safe.
class JobList {
public:
  void add(const std::shared_ptr<Job> &job);
  /// Those that have not ended.
  Jobs get();

  /// These two wait until the jobs have ended, and can be interrupted.
  void join();
  void hurryAndJoin();

private:
  std::mutex mutex;
  std::vector<std::weak_ptr<Job>> jobs;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_DEVICE_JOB_H
