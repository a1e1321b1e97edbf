#include "core/api/LocalModel.h"

#include "core/Process.h"
#include "core/plan/Plan.h"
#include "core/plan/States.h"

#include <algorithm>
#include <thread>
#include <utility>

namespace pumice {
namespace {

using namespace std::chrono_literals;

/// Can be interrupted, even if the time is 0.
void rest(Duration time) {
  Stopwatch resting;
  do {
    checkInterrupt();
    std::this_thread::sleep_for(std::min<Duration>(time - resting.getElapsed(), 100ms));
  } while (resting.getElapsed() < time);
}

/// Warms up, then collects at least one result of `measure`.
template <typename Measure>
auto takeSamples(const Sampling &sampling, Measure measure) {
  Stopwatch warming;
  do {
    checkInterrupt();
    measure();
  } while (warming.getElapsed() < sampling.warmUp);

  std::vector<decltype(measure())> samples;
  Stopwatch measuring;
  do {
    rest(sampling.coolDown);
    samples.push_back(measure());
  } while (samples.size() < sampling.maxSamples &&
           (samples.size() < sampling.minSamples || measuring.getElapsed() < sampling.duration));
  return samples;
}

template <typename Sample, typename Projection>
double getMedian(const std::vector<Sample> &samples, Projection project) {
  std::vector<double> values(samples.size());
  std::ranges::transform(samples, values.begin(), project);
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

std::vector<Profile::Operand> describeOperands(size_t step, const PlanValues &values) {
  std::vector<Profile::Operand> operands;
  for (auto [index, isWritten] : getOperands(values.getPlan(), step)) {
    const schema::TensorT &tensor = *values.getPlan().tensors[index];
    HostType type{tensor.type, {tensor.shape.begin(), tensor.shape.end()}};
    for (size_t axis = 0; axis < tensor.extents.size(); ++axis)
      type.shape[axis] = std::max<int64_t>(values.evaluate(tensor.extents[axis]), 0);
    operands.push_back({std::move(type), tensor.scope, isWritten});
  }
  return operands;
}

/// The rows of the dispatches, by step, as if none ran.
std::map<size_t, Profile::Row> describeDispatches(const PlanValues &values) {
  const schema::PlanT &plan = values.getPlan();
  std::map<size_t, Profile::Row> rows;
  for (size_t step : getSteps(values.getEntry())) {
    if (const schema::DispatchT *dispatch = findDispatch(plan, step)) {
      const schema::KernelT &kernel = *plan.kernels[dispatch->kernel];
      rows[step] = {kernel.name, dispatch->nodes, kernel.schedule, describeOperands(step, values)};
    }
  }
  return rows;
}

void countDispatch(Profile::Row &row, size_t step, const PlanValues &values) {
  auto amount = [&](const flatbuffers::Optional<uint32_t> &expression) -> uint64_t {
    return expression ? std::max<int64_t>(values.evaluate(*expression), 0) : 0;
  };
  const schema::DispatchT &dispatch = *findDispatch(values.getPlan(), step);
  ++row.count;
  row.operations += amount(dispatch.operations);
  row.bytes += amount(dispatch.traffic);
  row.operands = describeOperands(step, values);
}

} // namespace

void LocalModel::readState(size_t state, HostTensor &elements) {
  const schema::StateT &described = *getPlan().states[state];
  std::vector<std::byte> memory(getPlan().tensors[described.tensor]->bytes);
  readStateMemory(described.tensor, memory);
  unpackState(getPlan(), described, memory, elements);
}

void LocalModel::writeStates(std::span<const HostView> states) {
  for (size_t number = 0; number < states.size(); ++number) {
    const schema::StateT &described = *getPlan().states[number];
    writeStateMemory(described.tensor, packState(getPlan(), described, states[number]));
  }
}

PlanValues LocalModel::prepare(Inputs inputs, size_t entry) {
  Feeds feeds;
  for (size_t index = 0; index < inputs.size(); ++index)
    feeds[getEntry(entry).inputs[index]->name] = *inputs[index];
  std::vector<HostTensor> random;
  if (inputs.empty())
    random = addRandomFeeds(feeds, getPlan(), entry, getLength(), getOtherLengths());
  CheckedFeeds checked = check(feeds, entry);
  noteWrittenRows(checked.values);
  upload(checked);
  return std::move(checked.values);
}

Benchmark LocalModel::takeBenchmark(Inputs inputs, const Sampling &sampling, size_t entry) {
  PlanValues values = prepare(inputs, entry);
  auto samples = takeSamples(sampling, [&] {
    PlanWalk walk(values);
    Timing timing = timePlan(walk);
    return Benchmark::Sample{timing.host / 1ms, timing.device / 1ms};
  });
  return {.hostMs = getMedian(samples, &Benchmark::Sample::hostMs),
          .deviceMs = getMedian(samples, &Benchmark::Sample::deviceMs),
          .samples = samples,
          .clock = getClock()};
}

Profile LocalModel::takeProfile(Inputs inputs, const Sampling &sampling, size_t entry) {
  struct Sample {
    Duration whole;
    std::vector<Duration> steps;
  };

  PlanValues values = prepare(inputs, entry);
  std::map<size_t, Profile::Row> rows = describeDispatches(values);
  // Only the first run is observed, which belongs to the warm-up.
  PlanWalk::Observer observer = [&](size_t step, const PlanValues &now) {
    countDispatch(rows.at(step), step, now);
  };
  auto samples = takeSamples(sampling, [&] {
    PlanWalk whole(values), stepwise(values, std::exchange(observer, nullptr));
    return Sample{timePlan(whole).device, timeSteps(stepwise)};
  });

  Profile profile{.runUs =
                      getMedian(samples, [](const Sample &sample) { return sample.whole / 1us; }),
                  .clock = getClock()};
  for (auto &[step, row] : rows) {
    row.deviceUs =
        getMedian(samples, [&](const Sample &sample) { return sample.steps[step] / 1us; });
    profile.rows.push_back(std::move(row));
  }
  return profile;
}

} // namespace pumice
