#include "core/plan/PlanWalk.h"

#include "core/Process.h"
#include "core/Support.h"
#include "core/module/FormatErrors.h"
#include "core/plan/Plan.h"

namespace pumice {

using namespace schema;

void PlanWalk::run(StepRunner &runner) {
  const SpecializationT &chosen = values.chooseSpecialization();
  runSteps(chosen.firstStep, getEndStep(chosen), runner);
}

void PlanWalk::runSteps(size_t begin, size_t end, StepRunner &runner) {
  const PlanT &plan = values.getPlan();
  for (size_t step = begin; step < end;) {
    size_t next = step;
    while (next < end && isStraightLine(plan, next))
      ++next;
    if (next != step) {
      runBlock(step, next, runner);
    } else {
      runStep(step, runner);
      next = skipStep(plan, step);
    }
    step = next;
  }
}

void PlanWalk::runStep(size_t step, StepRunner &runner) {
  const PlanT &plan = values.getPlan();
  const ActionUnion &action = plan.steps[step]->action;
  if (const BranchT *branch = action.AsBranch()) {
    if (values.evaluate(branch->condition) != 0)
      runSteps(step + 1, skipStep(plan, step), runner);
  } else if (const LoopT *loop = action.AsLoop()) {
    runner.beginLoop(step);
    while (values.evaluate(loop->condition) != 0) {
      runSteps(step + 1, skipStep(plan, step), runner);
      runner.endIteration();
      checkInterrupt();
    }
    runner.endLoop();
  } else if (action.AsCopy()) {
    copy(step, *action.AsCopy(), runner);
  } else if (action.AsReadSize()) {
    read(step, *action.AsReadSize(), runner);
  } else {
    assign(*action.AsAssign());
  }
}

void PlanWalk::runBlock(size_t begin, size_t end, StepRunner &runner) const {
  const PlanT &plan = values.getPlan();
  bool hasDispatches = false;
  for (size_t step = begin; step < end; ++step) {
    if (const CheckT *check = plan.steps[step]->action.AsCheck()) {
      if (values.evaluate(check->condition) == 0)
        fail(Error::Kind::BadInput, values.explain(*check));
      continue;
    }
    hasDispatches = true;
    if (observer)
      observer(step, values);
  }
  if (hasDispatches)
    runner.dispatch(begin, end, values);
}

void PlanWalk::copy(size_t step, const CopyT &action, StepRunner &runner) const {
  const PlanT &plan = values.getPlan();
  // A negative number becomes one that no tensor holds.
  uint64_t bytes = values.evaluate(action.bytes), offset = values.evaluate(action.offset);
  if (bytes == 0)
    return;
  uint64_t room = plan.tensors[action.target]->bytes;
  if (bytes > plan.tensors[action.source]->bytes || offset > room || bytes > room - offset)
    failDamaged(concat("step ", step, " copies ", values.evaluate(action.bytes),
                       " bytes to the offset ", values.evaluate(action.offset),
                       ", which its tensors do not hold"));
  runner.copy(step, bytes, offset);
}

void PlanWalk::read(size_t step, const ReadSizeT &action, StepRunner &runner) {
  const PlanT &plan = values.getPlan();
  DataType type = plan.tensors[action.tensor]->type;
  int64_t value = 0;
  runner.read(step, std::as_writable_bytes(std::span(&value, 1)).first(getElementBytes(type)));
  if (type == DataType::I32)
    value = static_cast<int32_t>(value);
  const VariableT &variable = *plan.variables[action.variable];
  values.setVariable(action.variable, std::clamp<int64_t>(value, variable.min, variable.max));
}

void PlanWalk::assign(const AssignT &action) {
  const VariableT &variable = *values.getPlan().variables[action.variable];
  int64_t value = values.evaluate(action.value);
  if (value < variable.min || value > variable.max)
    fail(Error::Kind::BadInput, "a size or a count that the model computes would be ", value,
         ", outside ", variable.min, "..", variable.max,
         "\n  give other inputs, or compile the model with wider bounds");
  values.setVariable(action.variable, value);
}

} // namespace pumice
