#ifndef PUMICE_VULKAN_EXECUTOR_H
#define PUMICE_VULKAN_EXECUTOR_H

#include "vulkan/PortStaging.h"
#include "vulkan/Program.h"
#include "vulkan/SectionTimer.h"

namespace pumice::vulkan {

/// All that a loaded plan holds on the device, and the recordings that run it.
class Executor {
public:
  /// What clones have in common.
  struct Shared {
    std::shared_ptr<const Weights> weights;
    Pipelines pipelines;
  };

  /// Works on the same queue as `stream`.
  Executor(const Context &stream, const schema::PlanT &plan, Shared shared);
  ~Executor() { context.drain(); }

  Shared share() const { return {weights, program.getPipelines()}; }
  Footprint getFootprint() const { return {arena.getBytes(), arena.countLiveBytes()}; }

  /// Submits a run, after waiting for the last one. It records nothing if the routes lead to the
  /// host, or to the same tensors as before.
  void start(Model::Inputs inputs, const Route &from, const Route &to);
  bool isIdle() { return context.collect(); }
  void finish(Model::Outputs outputs);

  void upload(Model::Inputs inputs, const Route &from);
  /// These record on their first call.
  Timing timePlan();
  std::vector<Duration> timeSteps();

  Clock getClock() const { return getTimestampFormat().getClock(); }

private:
  /// The copies of all inputs, or of all outputs, for the route that was taken last.
  struct PortCopies {
    std::vector<std::weak_ptr<const Storage>> route;
    Commands commands = nullptr;

    bool leadsTo(const Route &other) const;
  };

  void recordUploads(const Commands &commands, const Route &from) const;
  void recordReadBacks(const Commands &commands, const Route &to) const;
  void stageInputs(Model::Inputs inputs, const Route &from);
  void recordForTensors(const Route &from, const Route &to);
  void submitWithTensors(const Route &from, const Route &to);
  TimestampFormat getTimestampFormat() const { return context.getAdapter().getSetup().timestamps; }

  Context context;
  std::shared_ptr<const Weights> weights;
  Arena arena;
  PortStaging staging;
  Program program;
  std::vector<Range> segments;
  /// One for each segment. The first also copies from the host, and the last to it.
  std::vector<Commands> hostRun;
  /// One for each segment, without copies. Recorded when a run first has tensors.
  std::vector<Commands> bareRun;
  PortCopies uploads;
  PortCopies readBacks;
  std::optional<SectionTimer> planTimer;
  std::optional<SectionTimer> stepTimer;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_EXECUTOR_H
