#include "vulkan/execution/Replay.h"

#include "core/module/FormatErrors.h"
#include "core/plan/Plan.h"
#include "vulkan/memory/Barriers.h"
#include "vulkan/planning/Segments.h"
#include "vulkan/timing/Timestamps.h"

namespace pumice::vulkan {

/// Adds each step's recording to a batch.
class Replay::Runner : public StepRunner {
public:
  Runner(Replay &replay, Batch &batch) : replay(replay), batch(batch) {}

  void dispatch(size_t begin, size_t end, const PlanValues &values) override {
    if (counted) {
      checkGrids({begin, end}, values);
      return counted->noteDispatches({begin, end}, values);
    }
    sendSizes({begin, end}, values);
    addRecordings({begin, end});
  }

  void copy(size_t step, uint64_t bytes, uint64_t offset) override {
    if (counted)
      return counted->noteCopy(step, bytes, offset);
    batch.add(replay.getCopy(step, {offset, offset + bytes}), 2 * bytes);
  }

  void read(size_t step, std::span<std::byte> element) override {
    addRecordings({step, step + 1});
    finish();
    replay.readElement->getMemory().read(0, element);
  }

  void beginLoop(size_t step) override {
    auto loop = replay.countedLoops.find(step);
    if (loop == replay.countedLoops.end() || !loop->second.isRecorded())
      return;
    counted = &loop->second;
    counted->begin();
  }

  void endIteration() override {
    if (counted)
      return counted->endIteration(batch);
    batch.endIterations(1);
  }

  void endLoop() override {
    if (counted)
      std::exchange(counted, nullptr)->end(batch);
  }

protected:
  void sendSizes(Range block, const PlanValues &values) {
    checkGrids(block, values);
    if (!replay.sizes.update(values))
      return;
    if (slotsInFlight == Sizes::kSlots)
      finish();
    batch.add(replay.sizes.send(slotsInFlight++));
  }

  void finish() {
    batch.finish();
    slotsInFlight = 0;
  }

  Replay &replay;

private:
  void checkGrids(Range block, const PlanValues &values) const {
    for (size_t step = block.begin; step < block.end; ++step) {
      const schema::DispatchT *dispatch = findDispatch(replay.plan, step);
      if (dispatch && dispatch->groups &&
          std::cmp_greater(values.evaluate(*dispatch->groups),
                           uint64_t{dispatch->groupsX} * dispatch->groupsY))
        failDamaged(concat("step ", step, " needs more workgroups than its grid holds"));
    }
  }

  void addRecordings(Range steps) {
    for (const Recording &recording : replay.getRecordings(steps))
      batch.add(*recording.commands, recording.touchedBytes);
  }

  Batch &batch;
  size_t slotsInFlight = 0;
  /// The loop that the walk is in, if that runs in windows. No other loop can be inside it.
  CountedLoop *counted = nullptr;
};

/// Runs each dispatch alone, and adds up its times.
class Replay::TimingRunner final : public Runner {
public:
  TimingRunner(Replay &replay, Batch &batch)
      : Runner(replay, batch), times(replay.plan.steps.size()) {}

  void dispatch(size_t begin, size_t end, const PlanValues &values) override {
    sendSizes({begin, end}, values);
    finish();
    std::vector<Duration> sections = replay.getStepTimer({begin, end}).replay().sections;
    for (size_t step = begin; step < end; ++step)
      times[step] += sections[step - begin];
  }

  void beginLoop(size_t /*step*/) override {}

  const std::vector<Duration> &getTimes() const { return times; }

private:
  std::vector<Duration> times;
};

Replay::Replay(Context &context, const schema::PlanT &plan, const Program &program, Sizes &sizes,
               LoopBuffers &loopBuffers, std::span<const Range> segments)
    : context(context), plan(plan), program(program), sizes(sizes) {
  if (segments.front().begin == segments.front().end)
    return;
  for (Range body : findLoopBodies(plan))
    stepsInLoops.insert(body);
  for (Range steps : segments) {
    if (const schema::ReadSizeT *read = plan.steps[steps.begin]->action.AsReadSize()) {
      if (!readElement)
        readElement.emplace(context.getAdapter(), sizeof(int64_t), Memory::Use::ReadBack);
      auto body = [&](const Commands &commands) { recordRead(commands, *read); };
      recordings.push_back({steps, 0, context.record(body)});
    } else if (const schema::LoopT *loop = plan.steps[steps.begin]->action.AsLoop()) {
      if (loop->counted)
        countedLoops.try_emplace(steps.begin, context, plan, program,
                                 Range{steps.begin + 1, skipStep(plan, steps.begin)},
                                 loopBuffers[steps.begin]);
    } else if (isStraightLine(plan, steps.begin)) {
      auto body = [&](const Commands &commands) { program.record(commands, steps); };
      recordings.push_back({steps, countTouchedBytes(plan, steps), record(steps, body)});
    }
  }
}

Commands Replay::record(Range steps, const Context::Recorder &body) {
  // A loop submits its steps again without waiting for them.
  if (stepsInLoops.overlaps(steps))
    return context.record(body, vk::CommandBufferUsageFlagBits::eSimultaneousUse);
  return context.record(body);
}

void Replay::recordRead(const Commands &commands, const schema::ReadSizeT &read) const {
  vk::DescriptorBufferInfo source = program.getBuffer(read.tensor);
  recordBarrier(commands, kKernels | kCopies, kCopies);
  commands.copyBuffer(source.buffer, readElement->getHandle(),
                      vk::BufferCopy{.srcOffset = source.offset,
                                     .size = getElementBytes(plan.tensors[read.tensor]->type)});
  recordBarrier(commands, kCopies, kHost);
}

const std::shared_ptr<const Commands> &Replay::getCopy(size_t step, Range target) {
  auto body = [&](const Commands &commands) {
    const schema::CopyT &copy = *plan.steps[step]->action.AsCopy();
    vk::DescriptorBufferInfo from = program.getBuffer(copy.source);
    vk::DescriptorBufferInfo to = program.getBuffer(copy.target);
    recordBarrier(commands, kKernels | kCopies, kCopies);
    commands.copyBuffer(
        from.buffer, to.buffer,
        vk::BufferCopy{from.offset, to.offset + target.begin, target.end - target.begin});
  };
  RecordedCopy &recorded = copies[step];
  if (recorded.target != target)
    recorded = {target, std::make_shared<Commands>(record({step, step + 1}, body))};
  return recorded.commands;
}

std::span<const Replay::Recording> Replay::getRecordings(Range steps) const {
  auto from = [&](size_t step) {
    return std::ranges::lower_bound(recordings, step, {},
                                    [](const Recording &each) { return each.steps.begin; });
  };
  return {from(steps.begin), from(steps.end)};
}

SectionTimer &Replay::getStepTimer(Range block) {
  if (auto timer = stepTimers.find(block.begin); timer != stepTimers.end())
    return timer->second;
  std::vector<size_t> groupSizes;
  for (const Recording &recording : getRecordings(block))
    groupSizes.push_back(recording.steps.end - recording.steps.begin);
  auto body = [&](const Commands &commands, size_t section) {
    program.recordBarrierInterval(commands, {block.begin + section, block.begin + section + 1});
  };
  return stepTimers.try_emplace(block.begin, context, getTimestampFormat(), groupSizes, body)
      .first->second;
}

void Replay::submitWalk(PlanWalk &walk, StepRunner &runner, Batch &batch,
                        const std::function<void()> &conclude) try {
  walk.run(runner);
  conclude();
  batch.submit();
} catch (...) {
  sizes.forget();
  throw;
}

void Replay::run(PlanWalk &walk, Batch &batch, const std::function<void()> &conclude) {
  Runner runner(*this, batch);
  submitWalk(walk, runner, batch, conclude);
}

void Replay::recordTimestamps() {
  timestamps = context.getAdapter().getDevice().createQueryPool(
      {.queryType = vk::QueryType::eTimestamp, .queryCount = 2});
  std::vector<Commands> writes;
  for (uint32_t query : {0, 1})
    writes.push_back(context.record([&](const Commands &commands) {
      if (query == 0)
        commands.resetQueryPool(timestamps, 0, 2);
      commands.writeTimestamp(kAfterAllWork, timestamps, query);
    }));
  timestampWrites = std::move(writes);
}

Timing Replay::timePlan(PlanWalk &walk) {
  bool hasTimestamps = getTimestampFormat().getClock() == Clock::Device;
  if (hasTimestamps && timestampWrites.empty())
    recordTimestamps();
  Batch batch(context);
  auto stamp = [&](size_t query) {
    if (hasTimestamps)
      batch.add(*timestampWrites[query]);
  };

  Stopwatch stopwatch;
  stamp(0);
  run(walk, batch, [&] { stamp(1); });
  batch.finish();
  Duration host = stopwatch.getElapsed();
  if (!hasTimestamps)
    return {host, host};
  std::vector<uint64_t> ticks = readTicks(timestamps, 2);
  return {host, getTimestampFormat().getTimeBetween(ticks[0], ticks[1])};
}

std::vector<Duration> Replay::timeSteps(PlanWalk &walk) {
  Batch batch(context);
  TimingRunner runner(*this, batch);
  submitWalk(walk, runner, batch, [&] { batch.finish(); });
  return runner.getTimes();
}

} // namespace pumice::vulkan
