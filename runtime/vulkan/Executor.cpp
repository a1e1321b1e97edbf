#include "vulkan/Executor.h"

#include "vulkan/Barriers.h"

namespace pumice::vulkan {

Executor::Executor(std::shared_ptr<Adapter> adapter, const Module &module,
                   const schema::PlanT &plan)
    : adapter(std::move(adapter)), stepCount(plan.steps.size()), context(*this->adapter),
      weights(context, module, plan), arena(*this->adapter, plan),
      staging(*this->adapter, plan, arena), program(*this->adapter, plan, weights, arena),
      runCommands(context.record([&](const Commands &commands) { recordRun(commands); })) {}

void Executor::recordUploads(const Commands &commands) const {
  recordBarrier(commands, kKernels | kCopies, kCopies);
  if (adapter->isValidating()) {
    arena.recordPoison(commands);
    recordBarrier(commands, kCopies, kCopies);
  }
  staging.recordUploads(commands);
}

void Executor::recordRun(const Commands &commands) const {
  recordUploads(commands);
  program.record(commands);
  recordBarrier(commands, kKernels, kCopies);
  staging.recordReadBacks(commands);
  recordBarrier(commands, kCopies, kHost);
}

void Executor::run(Model::Inputs inputs, Model::Outputs outputs) {
  staging.write(inputs);
  context.execute(runCommands);
  staging.read(outputs);
}

void Executor::upload(Model::Inputs inputs) {
  staging.write(inputs);
  context.execute(context.record([&](const Commands &commands) { recordUploads(commands); }));
}

Timing Executor::timePlan() {
  if (!planTimer)
    planTimer.emplace(context, getTimestampFormat(), 1,
                      [&](const Commands &commands, size_t) { program.record(commands); });
  Timer::Reading reading = planTimer->replay();
  return {reading.host, reading.sections.front()};
}

std::vector<Duration> Executor::timeSteps() {
  if (!stepTimer)
    stepTimer.emplace(context, getTimestampFormat(), stepCount,
                      [&](const Commands &commands, size_t step) {
                        program.recordWave(commands, {step, step + 1});
                      });
  return stepTimer->replay().sections;
}

} // namespace pumice::vulkan
