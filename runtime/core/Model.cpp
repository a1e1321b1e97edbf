#include "core/Model.h"

#include "core/Plan.h"
#include "core/Support.h"

namespace pumice {
namespace {

using enum Error::Kind;

std::string describeInputs(const Ports &ports) {
  if (ports.empty())
    return "the model takes no inputs";
  return "the model takes " + join(ports, ", ", [](const auto &port) {
           return concat("'", port->name, "' as ", HostType::of(*port).str());
         });
}

/// Puts the feeds in the order of the ports that they must match.
std::vector<std::span<const std::byte>> matchFeeds(const Feeds &feeds, const Ports &ports) {
  for (const auto &feed : feeds)
    if (std::ranges::none_of(ports, [&](const auto &port) { return port->name == feed.first; }))
      fail(BadInput, "there is no input '", feed.first, "'\n  ", describeInputs(ports));

  std::vector<std::span<const std::byte>> inputs;
  inputs.reserve(ports.size());
  for (const auto &port : ports) {
    auto feed = feeds.find(port->name);
    if (feed == feeds.end())
      fail(BadInput, "input '", port->name, "' is missing\n  ", describeInputs(ports));
    const HostType &given = feed->second.type;
    if (HostType expected = HostType::of(*port); given != expected)
      fail(BadInput, "input '", port->name, "' must be ", expected.str(), ", but is ", given.str(),
           given.element != expected.element
               ? "\n  convert its elements to the model's type"
               : "\n  reshape it, or compile the model for this shape");
    inputs.push_back(feed->second.getBytes());
  }
  return inputs;
}

void checkOutputs(Model::Outputs outputs, const Ports &ports) {
  if (outputs.size() != ports.size())
    fail(BadInput, "the model has ", ports.size(), " outputs, but was given memory for ",
         outputs.size());
  for (size_t index = 0; index < ports.size(); ++index)
    if (HostType type = HostType::of(*ports[index]); outputs[index].size() != type.getBytes())
      fail(BadInput, "output '", ports[index]->name, "' is ", type.str(), " and needs ",
           type.getBytes(), " bytes, but was given ", outputs[index].size());
}

/// Warms up, then collects at least one result of `measure`.
template <typename Measure>
auto takeSamples(const Sampling &sampling, Measure measure) {
  Stopwatch warming;
  do
    measure();
  while (warming.getElapsed() < sampling.warmUp);

  std::vector<decltype(measure())> samples;
  Stopwatch measuring;
  do
    samples.push_back(measure());
  while (samples.size() < sampling.maxSamples &&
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

} // namespace

void Model::run(const Feeds &feeds, Outputs outputs) {
  auto inputs = matchFeeds(feeds, plan.inputs);
  checkOutputs(outputs, plan.outputs);
  std::scoped_lock lock(turn);
  execute(inputs, outputs);
}

std::vector<HostTensor> Model::run(const Feeds &feeds) {
  std::vector<HostTensor> results;
  std::vector<std::span<std::byte>> outputs;
  outputs.reserve(plan.outputs.size());
  for (const auto &port : plan.outputs)
    outputs.push_back(results.emplace_back(HostType::of(*port)).getBytes());
  run(feeds, outputs);
  return results;
}

Benchmark Model::benchmark(const Feeds &feeds, const Sampling &sampling) {
  using namespace std::chrono_literals;
  std::scoped_lock lock(turn);
  uploadFeeds(feeds);
  auto samples = takeSamples(sampling, [&] {
    Timing timing = timePlan();
    return Benchmark::Sample{timing.host / 1ms, timing.device / 1ms};
  });
  return {.hostMs = getMedian(samples, &Benchmark::Sample::hostMs),
          .deviceMs = getMedian(samples, &Benchmark::Sample::deviceMs),
          .samples = samples,
          .clock = getClock()};
}

Profile Model::profile(const Feeds &feeds, const Sampling &sampling) {
  using namespace std::chrono_literals;
  std::scoped_lock lock(turn);
  uploadFeeds(feeds);
  auto samples = takeSamples(sampling, [&] { return timeSteps(); });
  Profile profile{.clock = getClock()};
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    const schema::DispatchT &dispatch = getDispatch(plan, step);
    double median = getMedian(samples, [&](const auto &times) { return times[step] / 1us; });
    profile.rows.push_back({plan.kernels[dispatch.kernel]->name, dispatch.nodes, median});
  }
  return profile;
}

void Model::uploadFeeds(const Feeds &feeds) {
  if (!feeds.empty())
    return upload(matchFeeds(feeds, plan.inputs));

  std::vector<HostTensor> tensors;
  std::vector<std::span<const std::byte>> inputs;
  for (const auto &port : plan.inputs) {
    tensors.push_back(HostTensor::random(HostType::of(*port), /*seed=*/tensors.size()));
    inputs.emplace_back(tensors.back().getBytes());
  }
  upload(inputs);
}

} // namespace pumice
