#include "vulkan/Executor.h"

#include "vulkan/Barriers.h"
#include "vulkan/Segments.h"

#include <numeric>

namespace pumice::vulkan {
namespace {

bool hasTensors(const Route &route) {
  return std::ranges::any_of(route, [](const SharedStorage &tensor) { return tensor != nullptr; });
}

} // namespace

Executor::Executor(const Context &stream, const schema::PlanT &plan, Shared shared)
    : context(stream.getAdapter(), stream.getQueue()), weights(std::move(shared.weights)),
      arena(stream.getAdapter(), plan), staging(stream.getAdapter(), plan, arena),
      program(stream.getAdapter(), plan, std::move(shared.pipelines), *weights, arena),
      segments(findSegments(plan, stream.getAdapter().getSetup().submissionBytes)) {
  for (Range segment : segments)
    hostRun.push_back(context.record([&](const Commands &commands) {
      if (segment == segments.front())
        recordUploads(commands, Route(plan.inputs.size()));
      program.record(commands, segment);
      if (segment == segments.back())
        recordReadBacks(commands, Route(plan.outputs.size()));
    }));
}

void Executor::recordUploads(const Commands &commands, const Route &from) const {
  recordBarrier(commands, kKernels | kCopies, kCopies);
  if (context.getAdapter().isValidating()) {
    arena.recordPoison(commands);
    recordBarrier(commands, kCopies, kCopies);
  }
  staging.recordUploads(commands, from);
}

void Executor::recordReadBacks(const Commands &commands, const Route &to) const {
  recordBarrier(commands, kKernels, kCopies);
  staging.recordReadBacks(commands, to);
  recordBarrier(commands, kCopies, kHost);
}

void Executor::stageInputs(Model::Inputs inputs, const Route &from) {
  context.finish();
  staging.write(inputs);
  for (const SharedStorage &tensor : from)
    if (tensor)
      prepareToRead(context, tensor);
}

void Executor::start(Model::Inputs inputs, const Route &from, const Route &to) {
  stageInputs(inputs, from);
  if (hasTensors(from) || hasTensors(to)) {
    recordForTensors(from, to);
    return submitWithTensors(from, to);
  }
  for (const Commands &commands : hostRun)
    context.submit({&*commands, 1});
}

bool Executor::PortCopies::leadsTo(const Route &other) const {
  return *commands && std::ranges::equal(route, other, [](const auto &was, const auto &is) {
    return !was.owner_before(is) && !is.owner_before(was);
  });
}

void Executor::recordForTensors(const Route &from, const Route &to) {
  while (bareRun.size() < segments.size())
    bareRun.push_back(context.record(
        [&](const Commands &commands) { program.record(commands, segments[bareRun.size()]); }));
  if (!uploads.leadsTo(from))
    uploads = {{from.begin(), from.end()},
               context.record([&](const Commands &commands) { recordUploads(commands, from); })};
  if (!readBacks.leadsTo(to))
    readBacks = {{to.begin(), to.end()},
                 context.record([&](const Commands &commands) { recordReadBacks(commands, to); })};
}

void Executor::submitWithTensors(const Route &from, const Route &to) {
  Route tensors = from;
  tensors.insert(tensors.end(), to.begin(), to.end());
  std::erase(tensors, nullptr);

  for (const Commands &segment : bareRun) {
    std::vector<vk::CommandBuffer> batch = {*segment};
    if (&segment == &bareRun.front())
      batch.insert(batch.begin(), *uploads.commands);
    if (&segment == &bareRun.back())
      batch.push_back(*readBacks.commands);
    auto fence = context.submit(batch, {tensors.begin(), tensors.end()});
    for (const SharedStorage &tensor : tensors)
      tensor->noteUse(fence);
  }
  for (const SharedStorage &tensor : to)
    if (tensor)
      tensor->noteWrite();
}

void Executor::finish(Model::Outputs outputs) {
  context.finish();
  staging.read(outputs);
}

void Executor::upload(Model::Inputs inputs, const Route &from) {
  stageInputs(inputs, from);
  context.submitOnce([&](const Commands &commands) { recordUploads(commands, from); });
  context.finish();
}

Timing Executor::timePlan() {
  if (!planTimer) {
    std::vector<Range> apart(segments.size());
    for (size_t segment = 0; segment < segments.size(); ++segment)
      apart[segment] = {segment, segment + 1};
    planTimer.emplace(context, getTimestampFormat(), apart,
                      [&](const Commands &commands, size_t segment) {
                        program.record(commands, segments[segment]);
                      });
  }
  SectionTimer::Reading reading = planTimer->replay();
  return {reading.host, std::reduce(reading.sections.begin(), reading.sections.end(), Duration())};
}

std::vector<Duration> Executor::timeSteps() {
  if (!stepTimer)
    stepTimer.emplace(context, getTimestampFormat(), segments,
                      [&](const Commands &commands, size_t step) {
                        program.recordWave(commands, {step, step + 1});
                      });
  return stepTimer->replay().sections;
}

} // namespace pumice::vulkan
