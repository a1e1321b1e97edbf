#ifndef PUMICE_VULKAN_EXECUTION_REPLAY_H
#define PUMICE_VULKAN_EXECUTION_REPLAY_H

#include "core/Timing.h"
#include "core/plan/PlanWalk.h"
#include "vulkan/execution/CountedLoop.h"
#include "vulkan/planning/RangeSet.h"
#include "vulkan/timing/SectionTimer.h"

namespace pumice::vulkan {

/// A recording of each of an entry point's segments, without the ports' copies. A PlanWalk decides
/// which of them are submitted, and in which order. The GPU must be done with one walk before the
/// next.
class Replay {
public:
  Replay(Context &context, const schema::PlanT &plan, const Program &program, Sizes &sizes,
         LoopBuffers &loopBuffers, std::span<const Range> segments);

  /// Adds the steps to the batch, calls `conclude`, and submits the batch.
  void run(PlanWalk &walk, Batch &batch, const std::function<void()> &conclude);

  /// These wait for the GPU, and record what more they need on their first call.
  Timing timePlan(PlanWalk &walk);
  std::vector<Duration> timeSteps(PlanWalk &walk);

private:
  class Runner;
  class TimingRunner;

  /// A segment of dispatches, or a ReadSize.
  struct Recording {
    Range steps;
    uint64_t touchedBytes;
    Commands commands;
  };

  /// The commands of a Copy step, for the range that it last wrote.
  struct RecordedCopy {
    Range target;
    std::shared_ptr<const Commands> commands;
  };

  Commands record(Range steps, const Context::Recorder &body);
  void recordRead(const Commands &commands, const schema::ReadSizeT &read) const;
  const std::shared_ptr<const Commands> &getCopy(size_t step, Range target);
  std::span<const Recording> getRecordings(Range steps) const;
  SectionTimer &getStepTimer(Range block);
  void recordTimestamps();
  void submitWalk(PlanWalk &walk, StepRunner &runner, Batch &batch,
                  const std::function<void()> &conclude);
  TimestampFormat getTimestampFormat() const { return context.getAdapter().getSetup().timestamps; }

  Context &context;
  const schema::PlanT &plan;
  const Program &program;
  Sizes &sizes;
  RangeSet stepsInLoops;
  /// Where a ReadSize puts its element. Only if there is one.
  std::optional<Buffer> readElement;
  /// In the order of their steps.
  std::vector<Recording> recordings;
  /// The key of each of these three maps is a step.
  std::map<size_t, CountedLoop> countedLoops;
  std::map<size_t, RecordedCopy> copies;
  std::map<size_t, SectionTimer> stepTimers;
  vk::raii::QueryPool timestamps = nullptr;
  /// The commands that write a timestamp at the start of a walk, and at its end.
  std::vector<Commands> timestampWrites;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_EXECUTION_REPLAY_H
