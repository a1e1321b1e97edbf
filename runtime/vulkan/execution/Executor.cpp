#include "vulkan/execution/Executor.h"

#include "core/plan/Plan.h"
#include "vulkan/memory/Barriers.h"
#include "vulkan/planning/Segments.h"

#include <numeric>

namespace pumice::vulkan {
namespace {

bool hasTensors(const Route &route) {
  return std::ranges::any_of(route, [](const SharedStorage &tensor) { return tensor != nullptr; });
}

Model::Types getBounds(const Ports &ports) {
  Model::Types types(ports.size());
  std::ranges::transform(ports, types.begin(),
                         [](const auto &port) { return HostType::of(*port); });
  return types;
}

PortBytes countBytes(const Model::Types &types) {
  PortBytes bytes(types.size());
  std::ranges::transform(types, bytes.begin(), &HostType::getBytes);
  return bytes;
}

PortBytes countBytes(Model::Inputs inputs) {
  PortBytes bytes(inputs.size());
  std::ranges::transform(inputs, bytes.begin(),
                         [](const Feed *feed) { return getFeedType(*feed).getBytes(); });
  return bytes;
}

/// An entry point without steps has one empty segment.
std::vector<Range> findOwnSegments(const LoadedPlan &loaded, const schema::EntryT &entry) {
  Range steps{getFirstStep(entry), getEndStep(entry)};
  if (steps.begin == steps.end)
    return {steps};
  std::vector<Range> segments =
      findSegments(loaded.plan, loaded.context.getAdapter().getSetup().submissionBytes);
  std::erase_if(segments, [&](Range segment) { return !steps.contains(segment); });
  return segments;
}

} // namespace

Executor::Executor(LoadedPlan &loaded, const schema::EntryT &entry)
    : plan(loaded.plan), entry(entry), isStatic(pumice::isStatic(plan, entry)),
      context(loaded.context), state(loaded.state), arena(loaded.arena),
      staging(context.getAdapter(), entry, arena), sizes(context, plan, entry),
      flags(context.getAdapter(), plan, entry),
      program(context.getAdapter(), plan, entry, loaded.shared.pipelines,
              {*loaded.shared.weights, state, arena, sizes, flags}),
      segments(findOwnSegments(loaded, entry)), outputTypes(getBounds(entry.outputs)) {
  if (isStatic)
    recordStaticRun();
  else
    getReplay();
  if (!flags.empty() && !entry.carries.empty())
    carry = context.record([&](const Commands &commands) {
      recordBarrier(commands, kKernels | kCopies, kCopies);
      state.recordCarry(commands, entry, arena);
    });
}

void Executor::recordStaticRun() {
  for (Range segment : segments)
    staticRun.push_back(context.record([&](const Commands &commands) {
      if (segment == segments.front())
        recordUploads(commands, Route(entry.inputs.size()), countBytes(getBounds(entry.inputs)));
      program.record(commands, segment);
      if (segment == segments.back())
        recordReadBacks(commands, Route(entry.outputs.size()), countBytes(outputTypes));
    }));
  if (sizes.update(PlanValues(plan)))
    context.submit(std::array{sizes.send(0)});
}

Replay &Executor::getReplay() {
  return replay ? *replay : replay.emplace(context, plan, program, sizes, segments);
}

void Executor::recordUploads(const Commands &commands, const Route &from,
                             const PortBytes &bytes) const {
  recordBarrier(commands, kKernels | kCopies, kCopies);
  if (context.getAdapter().isValidating()) {
    arena.recordPoison(commands);
    recordBarrier(commands, kCopies, kCopies);
  }
  staging.recordUploads(commands, from, bytes);
}

void Executor::recordReadBacks(const Commands &commands, const Route &to,
                               const PortBytes &bytes) const {
  // Only an entry point that is not static has steps that copy.
  recordBarrier(commands, isStatic ? kKernels : kKernels | kCopies, kCopies);
  staging.recordReadBacks(commands, to, bytes);
  if (flags.empty())
    state.recordCarry(commands, entry, arena);
  recordBarrier(commands, flags.empty() ? kCopies : kKernels | kCopies, kHost);
}

bool Executor::PortCopies::serves(const Route &other, const PortBytes &otherBytes) const {
  return *commands && bytes == otherBytes &&
         std::ranges::equal(route, other, [](const auto &was, const auto &is) {
           return !was.owner_before(is) && !is.owner_before(was);
         });
}

PortBytes Executor::roundUp(PortBytes bytes, const Ports &ports) const {
  // A mask over the caches grows with each token, and a copy of a new size must be recorded again.
  // So sizes are rounded up. This many bytes take about as long to copy as a command buffer does to
  // record.
  constexpr uint64_t kGrain = 64 << 10;
  if (findLength(entry))
    for (size_t port = 0; port < ports.size(); ++port)
      bytes[port] = std::min(alignUp(bytes[port], kGrain), HostType::of(*ports[port]).getBytes());
  return bytes;
}

vk::CommandBuffer Executor::getUploads(const Route &from, const PortBytes &bytes) {
  auto body = [&](const Commands &commands) { recordUploads(commands, from, bytes); };
  if (!uploads.serves(from, bytes))
    uploads = {{from.begin(), from.end()}, bytes, context.record(body)};
  return uploads.commands;
}

vk::CommandBuffer Executor::getReadBacks(const Route &to, const PortBytes &bytes) {
  auto body = [&](const Commands &commands) { recordReadBacks(commands, to, bytes); };
  if (!readBacks.serves(to, bytes))
    readBacks = {{to.begin(), to.end()}, bytes, context.record(body)};
  return readBacks.commands;
}

void Executor::stageInputs(Model::Inputs inputs, const Route &from) {
  context.finish();
  flags.prepare();
  staging.write(inputs);
  for (const SharedStorage &tensor : from)
    if (tensor)
      prepareToRead(context, tensor);
}

void Executor::start(PlanValues values, Model::Inputs inputs, const Route &from,
                     Model::Outputs outputs, const Route &to) {
  stageInputs(inputs, from);
  PlanWalk walk(std::move(values));
  if (!isStatic || hasTensors(from) || hasTensors(to))
    return startWalk(walk, inputs, from, outputs, to);
  for (const Commands &commands : staticRun)
    context.submit({&*commands, 1});
}

void Executor::startWalk(PlanWalk &walk, Model::Inputs inputs, const Route &from,
                         Model::Outputs outputs, const Route &to) {
  Route tensors = from;
  tensors.insert(tensors.end(), to.begin(), to.end());
  std::erase(tensors, nullptr);

  Batch batch(context, std::move(tensors));
  batch.add(getUploads(from, roundUp(countBytes(inputs), entry.inputs)));
  getReplay().run(walk, batch, [&] {
    outputTypes = settleOutputs(outputs, walk.getValues());
    batch.add(getReadBacks(to, roundUp(countBytes(outputTypes), entry.outputs)));
  });
  for (const SharedStorage &tensor : to)
    if (tensor)
      tensor->noteWrite();
}

Model::Types Executor::finish(Model::Outputs outputs) {
  context.finish();
  flags.report();
  if (*carry)
    context.submit({&*carry, 1});
  staging.read(outputs, outputTypes);
  return outputTypes;
}

void Executor::upload(Model::Inputs inputs, const Route &from) {
  stageInputs(inputs, from);
  context.submitOnce(
      [&](const Commands &commands) { recordUploads(commands, from, countBytes(inputs)); });
  context.finish();
}

Timing Executor::timePlan(PlanWalk &walk) {
  if (!isStatic)
    return getReplay().timePlan(walk);
  if (!staticTimer) {
    std::vector<Range> apart(segments.size());
    for (size_t segment = 0; segment < segments.size(); ++segment)
      apart[segment] = {segment, segment + 1};
    staticTimer.emplace(context, getTimestampFormat(), apart,
                        [&](const Commands &commands, size_t segment) {
                          program.record(commands, segments[segment]);
                        });
  }
  SectionTimer::Reading reading = staticTimer->replay();
  return {reading.host, std::reduce(reading.sections.begin(), reading.sections.end(), Duration())};
}

} // namespace pumice::vulkan
