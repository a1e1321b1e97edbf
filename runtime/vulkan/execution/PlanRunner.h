#ifndef PUMICE_VULKAN_EXECUTION_PLANRUNNER_H
#define PUMICE_VULKAN_EXECUTION_PLANRUNNER_H

#include "vulkan/execution/Executor.h"

#include <thread>

namespace pumice::vulkan {

/// All that one model has on the device. It decides when the arena and the executors exist, and
/// which thread submits a run. It takes one call at a time.
class PlanRunner final : private SharedArena::Member {
public:
  /// Works on the same queue as `stream`.
  PlanRunner(const Context &stream, const schema::PlanT &plan, LoadedPlan::Shared shared,
             std::shared_ptr<SharedArena> sharedArena);
  PlanRunner(const PlanRunner &) = delete;
  PlanRunner &operator=(const PlanRunner &) = delete;
  /// Waits for the last run, unless nothing could show its results.
  ~PlanRunner();

  /// These three never change.
  const Footprint &getFootprint() const { return footprint; }
  const LoadedPlan::Shared &getShared() const { return loaded.shared; }
  const std::shared_ptr<SharedArena> &getSharedArena() const { return sharedArena; }

  /// Returns once all of the run is in the queue.
  void start(Run run, Model::Inputs inputs);
  /// Leaves a long run to a thread, and so any run that has to follow another's.
  std::shared_ptr<Job> launch(Run run, Model::Inputs inputs);
  Model::Types finish(Model::Outputs outputs);
  /// Prepares for measurements of the run.
  void upload(const Run &run, Model::Inputs inputs);
  void releaseArena();

  /// Calls `body` with the plan, once it is this model's turn.
  template <typename Body>
  auto withPlan(Body body) {
    auto turn = takeTurn();
    return body(loaded);
  }

  /// Likewise with the executor of the last upload.
  template <typename Body>
  auto withExecutor(Body body) {
    auto turn = takeTurn();
    return body(*current);
  }

private:
  void evict() override;

  std::unique_lock<InterruptibleMutex> takeTurn();
  void build();
  void tearDown();
  void stage(const Run &run, Model::Inputs inputs);
  void submitPaced(Run &run, const Jobs &earlier, Job &paced) noexcept;

  std::shared_ptr<SharedArena> sharedArena;
  LoadedPlan loaded;
  /// One for each entry point, or none while there is no arena.
  std::vector<std::unique_ptr<Executor>> executors;
  Footprint footprint{};
  /// The executor whose ports are in use: from the start of a run until it has been read, or since
  /// an upload.
  Executor *current = nullptr;
  /// Whether the shared arena has moved to other memory than the arena lies in.
  bool isEvicted = false;

  /// The last run if it was paced, its thread, and whether it writes any tensor.
  std::shared_ptr<Job> job;
  std::thread thread;
  bool writesTensors = false;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_EXECUTION_PLANRUNNER_H
