// The host's part of a run: it follows the branches and loops, and keeps the variables.

#ifndef PUMICE_CORE_PLAN_PLANWALK_H
#define PUMICE_CORE_PLAN_PLANWALK_H

#include "core/plan/PlanValues.h"

#include <functional>

namespace pumice {

/// Does the steps that touch a device's memory, in the order of the calls.
class StepRunner {
public:
  virtual ~StepRunner() = default;

  /// Runs the dispatches of a whole basic block. Its other steps are checks that passed.
  virtual void dispatch(size_t begin, size_t end, const PlanValues &values) = 0;
  /// The bytes are not 0, and lie within both buffers.
  virtual void copy(size_t step, uint64_t bytes, uint64_t offset) = 0;
  /// Waits for the steps so far, and gives the first element of a ReadSize's tensor.
  virtual void read(size_t step, std::span<std::byte> element) = 0;
  /// Is called after each iteration of a loop. A runner that queues its work must not get far ahead
  /// of the device here, because only the walk can be interrupted.
  virtual void endIteration() {}
  /// These enclose a loop's iterations. Inside a counted loop, a runner may put its work off until
  /// the loop ends.
  virtual void beginLoop(size_t /*step*/) {}
  virtual void endLoop() {}
};

/// One run through the steps of an entry point.
class PlanWalk {
public:
  /// Is called for each dispatch that runs.
  using Observer = std::function<void(size_t step, const PlanValues &)>;

  explicit PlanWalk(PlanValues values, Observer observer = {})
      : values(std::move(values)), observer(std::move(observer)) {}

  /// Throws if a step fails, or a loop is interrupted. The runner has then seen only some of the
  /// steps.
  void run(StepRunner &runner);

  const PlanValues &getValues() const { return values; }

private:
  void runSteps(size_t begin, size_t end, StepRunner &runner);
  void runStep(size_t step, StepRunner &runner);
  void runBlock(size_t begin, size_t end, StepRunner &runner) const;
  void copy(size_t step, const schema::CopyT &action, StepRunner &runner) const;
  void read(size_t step, const schema::ReadSizeT &action, StepRunner &runner);
  void assign(const schema::AssignT &action);

  PlanValues values;
  Observer observer;
};

} // namespace pumice

#endif // PUMICE_CORE_PLAN_PLANWALK_H
