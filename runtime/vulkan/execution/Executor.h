#ifndef PUMICE_VULKAN_EXECUTION_EXECUTOR_H
#define PUMICE_VULKAN_EXECUTION_EXECUTOR_H

#include "vulkan/execution/LoadedPlan.h"
#include "vulkan/execution/PortStaging.h"
#include "vulkan/execution/Replay.h"

namespace pumice::vulkan {

/// The recordings that run one entry point, and the buffers that only it needs.
class Executor {
public:
  Executor(LoadedPlan &loaded, const schema::EntryT &entry);
  ~Executor() { context.drain(); }

  /// Submits a run, after waiting for the last one. It records only those copies whose sizes or
  /// tensors differ from the last run's.
  void start(PlanValues values, Model::Inputs inputs, const Route &from, Model::Outputs outputs,
             const Route &to);
  /// Waits for the run. If one of its checks failed, this throws and leaves the state as it was.
  Model::Types finish(Model::Outputs outputs);

  void upload(Model::Inputs inputs, const Route &from);
  /// These two time runs on the inputs of the last `upload`. Each records its commands on its first
  /// call.
  Timing timePlan(PlanWalk &walk);
  std::vector<Duration> timeSteps(PlanWalk &walk) { return getReplay().timeSteps(walk); }

  Clock getClock() const { return getTimestampFormat().getClock(); }

private:
  /// The copies of all inputs, or of all outputs, for the route and the sizes of the last run.
  struct PortCopies {
    std::vector<std::weak_ptr<const Storage>> route;
    PortBytes bytes;
    Commands commands = nullptr;

    bool serves(const Route &other, const PortBytes &otherBytes) const;
  };

  void recordStaticRun();
  void recordUploads(const Commands &commands, const Route &from, const PortBytes &bytes) const;
  void recordReadBacks(const Commands &commands, const Route &to, const PortBytes &bytes) const;
  PortBytes roundUp(PortBytes bytes, const Ports &ports) const;
  vk::CommandBuffer getUploads(const Route &from, const PortBytes &bytes);
  vk::CommandBuffer getReadBacks(const Route &to, const PortBytes &bytes);
  void stageInputs(Model::Inputs inputs, const Route &from);
  void startWalk(PlanWalk &walk, Model::Inputs inputs, const Route &from, Model::Outputs outputs,
                 const Route &to);
  Replay &getReplay();
  TimestampFormat getTimestampFormat() const { return context.getAdapter().getSetup().timestamps; }

  const schema::PlanT &plan;
  const schema::EntryT &entry;
  bool isStatic;
  Context &context;
  const State &state;
  const Arena &arena;
  PortStaging staging;
  Sizes sizes;
  Flags flags;
  Program program;
  std::vector<Range> segments;
  /// The types of the last run's outputs.
  Model::Types outputTypes;
  /// If the entry point is static, a command buffer for each segment. The first also uploads the
  /// inputs, and the last reads the outputs back.
  std::vector<Commands> staticRun;
  std::optional<SectionTimer> staticTimer;
  /// The recordings for dynamic runs, and for runs on device tensors. A static entry point makes
  /// them when they are first needed.
  std::optional<Replay> replay;
  PortCopies uploads;
  PortCopies readBacks;
  /// Copies the next values over the states of fixed size, once a run has passed its checks. An
  /// entry point without checks does that along with its read-backs instead.
  Commands carry = nullptr;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_EXECUTION_EXECUTOR_H
