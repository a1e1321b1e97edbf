#include "vulkan/execution/Executor.h"

#include "core/plan/Plan.h"
#include "vulkan/memory/Barriers.h"
#include "vulkan/planning/Segments.h"

#include <numeric>

namespace pumice::vulkan {
namespace {

/// How many bindings of one entry point keep their recordings. A camera has far fewer buffers.
constexpr size_t kMaxBindings = 64;

Model::Types getBounds(const Ports &ports) {
  Model::Types types(ports.size());
  std::ranges::transform(ports, types.begin(),
                         [](const auto &port) { return HostType::of(*port); });
  return types;
}

PortBytes countTypeBytes(const Model::Types &types) {
  PortBytes bytes(types.size());
  std::ranges::transform(types, bytes.begin(), &HostType::getBytes);
  return bytes;
}

/// Returns the outputs' actual types, and throws if one's tensor has another.
Model::Types settleOutputs(const Run &run, const PlanValues &values) {
  Model::Types types;
  for (const auto &port : values.getEntry().outputs) {
    size_t index = types.size();
    const HostType &type = types.emplace_back(values.getType(*port));
    if (run.to[index] && run.tensorTypes[index] != type)
      fail(Error::Kind::BadInput, "output '", port->name, "' is ", type.str(),
           ", but was given a tensor of ", run.tensorTypes[index].str());
  }
  return types;
}

bool isSameTensor(const std::weak_ptr<const Storage> &was, const SharedStorage &is) {
  return !was.owner_before(is) && !is.owner_before(was);
}

bool isGone(const std::weak_ptr<const Storage> &tensor) {
  return tensor.expired() && !isSameTensor(tensor, nullptr);
}

bool areStepsLong(const schema::PlanT &plan, Range steps, uint64_t submissionBytes) {
  for (size_t step = steps.begin; step < steps.end; ++step)
    if (plan.steps[step]->action.AsReadSize() || plan.steps[step]->action.AsLoop())
      return true;
  return countTouchedBytes(plan, steps) > submissionBytes;
}

} // namespace

PortBytes countBytes(Model::Inputs inputs) {
  PortBytes bytes(inputs.size());
  std::ranges::transform(inputs, bytes.begin(),
                         [](const Feed *feed) { return getFeedType(*feed).getBytes(); });
  return bytes;
}

Executor::Executor(LoadedPlan &loaded, const schema::EntryT &entry)
    : plan(loaded.plan), entry(entry), isStatic(pumice::isStatic(plan, entry)),
      context(loaded.context), shared(loaded.shared), state(loaded.state), arena(*loaded.arena),
      staging(context.getAdapter(), entry, arena), sizes(context, plan, entry),
      flags(context.getAdapter(), plan, entry),
      segments(findSegments(plan, {getFirstStep(entry), getEndStep(entry)},
                            context.getAdapter().getSetup().submissionBytes)),
      outputTypes(getBounds(entry.outputs)) {
  for (const auto &each : entry.specializations)
    if (areStepsLong(plan, {each->firstStep, getEndStep(*each)},
                     context.getAdapter().getSetup().submissionBytes))
      longOnes.insert(each.get());
  size_t outputs = entry.outputs.size();
  ordinary = record(Route(entry.inputs.size()), Route(outputs), std::vector<bool>(outputs));
  if (!flags.empty() && !entry.carries.empty())
    carry = context.record([&](const Commands &commands) {
      recordBarrier(commands, kKernels | kCopies, kCopies);
      state.recordCarry(commands, entry, arena);
    });
  if (isStatic && sizes.update(PlanValues(plan)))
    context.submit(std::array{sizes.send(0)});
}

// A port is still copied if its tensor is an image, is smaller than the port's largest shape, is
// also the next value of a state, or shares memory with another port of which one is an output.
std::map<uint32_t, vk::Buffer> Executor::findBuffersInPlace(const Route &from,
                                                            const Route &to) const {
  std::map<uint32_t, vk::Buffer> buffers;
  auto consider = [&](const schema::PortT &port, const SharedStorage &tensor) {
    uint64_t bytes = plan.tensors[port.tensor]->bytes;
    auto isNext = [&](const auto &each) { return each->next == port.tensor; };
    if (bytes != 0 && tensor->getBindableBytes() >= bytes &&
        std::ranges::none_of(entry.carries, isNext))
      buffers[port.tensor] = tensor->getBuffer()->getHandle();
  };
  auto countSharers = [](const Route &route, const Storage &tensor) {
    return std::ranges::count_if(route, [&](const SharedStorage &other) {
      return other && other->sharesMemoryWith(tensor);
    });
  };
  // An output that is copied is written after the last step, so an input on its memory can stay.
  for (size_t port = 0; port < from.size(); ++port)
    if (from[port])
      consider(*entry.inputs[port], from[port]);
  for (size_t port = 0; port < to.size(); ++port)
    if (to[port] && countSharers(from, *to[port]) + countSharers(to, *to[port]) == 1)
      consider(*entry.outputs[port], to[port]);
  return buffers;
}

std::unique_ptr<Executor::Recordings> Executor::record(const Route &from, const Route &to,
                                                       std::vector<bool> leftOut) {
  auto made = std::make_unique<Recordings>();
  made->from.assign(from.begin(), from.end());
  made->to.assign(to.begin(), to.end());
  made->leftOut = std::move(leftOut);
  Program::Resources resources{*shared.weights, state, arena,
                               sizes,           flags, findBuffersInPlace(from, to)};
  for (const auto &[tensor, buffer] : resources.bound)
    made->inPlace.insert(tensor);
  made->program.emplace(context.getAdapter(), plan, entry, shared.pipelines, std::move(resources));
  if (!isStatic) {
    getReplay(*made);
    return made;
  }

  PortBytes in = countCopiedBytes(countTypeBytes(getBounds(entry.inputs)), entry.inputs, *made);
  PortBytes out =
      countCopiedBytes(countTypeBytes(outputTypes), entry.outputs, *made, made->leftOut);
  for (Range segment : segments)
    made->staticRun.push_back(context.record([&](const Commands &commands) {
      if (segment == segments.front())
        recordUploads(commands, from, in);
      made->program->record(commands, segment);
      if (segment == segments.back())
        recordReadBacks(commands, to, out);
    }));
  return made;
}

bool Executor::Recordings::suits(const Run &run) const {
  return std::ranges::equal(from, run.from, isSameTensor) &&
         std::ranges::equal(to, run.to, isSameTensor) && leftOut == run.leftOut;
}

Executor::Recordings &Executor::findBound(const Run &run) {
  auto found = std::ranges::find_if(bound, [&](const auto &each) { return each->suits(run); });
  if (found != bound.end()) {
    bound.splice(bound.begin(), bound, found);
    return *bound.front();
  }
  bound.remove_if([](const auto &each) {
    return std::ranges::any_of(each->from, isGone) || std::ranges::any_of(each->to, isGone);
  });
  if (bound.size() == kMaxBindings)
    bound.pop_back();
  return *bound.emplace_front(record(run.from, run.to, run.leftOut));
}

Replay &Executor::getReplay(Recordings &recordings) {
  if (!recordings.replay)
    recordings.replay.emplace(context, plan, *recordings.program, sizes, loopBuffers, segments);
  return *recordings.replay;
}

PortBytes Executor::countCopiedBytes(PortBytes bytes, const Ports &ports,
                                     const Recordings &recordings,
                                     const std::vector<bool> &leftOut) const {
  // A mask over the caches grows with each token, and a copy of a new size must be recorded again.
  // So sizes are rounded up. This many bytes take about as long to copy as a command buffer does to
  // record.
  constexpr uint64_t kGrain = 64 << 10;
  for (size_t port = 0; port < ports.size(); ++port) {
    if (recordings.inPlace.contains(ports[port]->tensor) || (!leftOut.empty() && leftOut[port]))
      bytes[port] = 0;
    else if (!entry.lengths.empty())
      bytes[port] =
          std::min<uint64_t>(alignUp(bytes[port], kGrain), HostType::of(*ports[port]).getBytes());
  }
  return bytes;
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
  recordBarrier(commands, kKernels | kCopies, kHost);
}

vk::CommandBuffer Executor::getCopies(PortCopies &copies, const Route &route,
                                      const PortBytes &bytes,
                                      decltype(&Executor::recordUploads) recordCopies) {
  auto body = [&](const Commands &commands) { (this->*recordCopies)(commands, route, bytes); };
  if (!*copies.commands || copies.bytes != bytes ||
      !std::ranges::equal(copies.route, route, isSameTensor))
    copies = {{route.begin(), route.end()}, bytes, context.record(body)};
  return copies.commands;
}

void Executor::stage(Model::Inputs inputs) {
  context.finish();
  flags.prepare();
  staging.write(inputs);
}

bool Executor::isLong(const PlanValues &values) const {
  return longOnes.contains(&values.chooseSpecialization());
}

void Executor::prepareInputs(const Route &from) {
  for (const SharedStorage &tensor : from)
    if (tensor)
      prepareToRead(context, tensor);
}

void Executor::submit(Run &run, const Job *job) {
  bool isBound = run.access == Model::Access::InPlace && !ordinary->suits(run);
  Recordings &recordings = isBound ? findBound(run) : *ordinary;
  prepareInputs(run.from);
  whileAcquired(context, run.tensors, [&] {
    try {
      Batch batch(context, run.tensors, job);
      submitSteps(run, recordings, batch);
    } catch (const Error &) {
      // Later uses of the tensors count on the barriers that end a whole run.
      if (!recordings.inPlace.empty())
        context.submitOnce([](const Commands &commands) {
          recordBarrier(commands, kKernels | kCopies, kCopies | kHost);
        });
      throw;
    }
  });
  for (const SharedStorage &tensor : run.to)
    if (tensor)
      tensor->noteWrite();
}

void Executor::submitSteps(Run &run, Recordings &recordings, Batch &batch) {
  if (isStatic && recordings.suits(run)) {
    for (const Commands &commands : recordings.staticRun) {
      batch.add(*commands);
      batch.submit();
    }
    return;
  }
  PlanWalk walk(std::move(run.values));
  batch.add(getCopies(recordings.uploads, run.from,
                      countCopiedBytes(run.inputBytes, entry.inputs, recordings),
                      &Executor::recordUploads));
  getReplay(recordings).run(walk, batch, [&] {
    outputTypes = settleOutputs(run, walk.getValues());
    PortBytes bytes =
        countCopiedBytes(countTypeBytes(outputTypes), entry.outputs, recordings, run.leftOut);
    batch.add(getCopies(recordings.readBacks, run.to, bytes, &Executor::recordReadBacks));
  });
}

Model::Types Executor::finish(Model::Outputs outputs) {
  context.finish();
  flags.report();
  if (*carry)
    context.submit({&*carry, 1});
  staging.read(outputs, outputTypes);
  return outputTypes;
}

void Executor::upload(const Run &run) {
  prepareInputs(run.from);
  whileAcquired(context, run.tensors, [&] {
    context.submitOnce(
        [&](const Commands &commands) { recordUploads(commands, run.from, run.inputBytes); });
  });
  context.finish();
}

Timing Executor::timePlan(PlanWalk &walk) {
  if (!isStatic)
    return getReplay(*ordinary).timePlan(walk);
  if (!staticTimer) {
    // Each segment is a submission of its own.
    staticTimer.emplace(context, getTimestampFormat(), std::vector<size_t>(segments.size(), 1),
                        [&](const Commands &commands, size_t segment) {
                          ordinary->program->record(commands, segments[segment]);
                        });
  }
  SectionTimer::Reading reading = staticTimer->replay();
  return {reading.host, std::reduce(reading.sections.begin(), reading.sections.end(), Duration())};
}

} // namespace pumice::vulkan
