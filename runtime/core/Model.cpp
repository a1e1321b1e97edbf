#include "core/Model.h"

#include "core/Plan.h"
#include "core/Support.h"

#include <utility>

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

void checkDevice(const Tensor &tensor, const Model &model, std::string_view role,
                 const schema::PortT &port) {
  if (&tensor.getDevice() != &model.getDevice())
    fail(BadInput, role, " '", port.name,
         "' is a tensor of another device\n  use one that the model's own device made");
}

/// Puts the feeds in the order of the ports that they must match.
std::vector<const Feed *> matchFeeds(const Feeds &feeds, const Model &model) {
  const Ports &ports = model.getPlan().inputs;
  for (const auto &feed : feeds)
    if (std::ranges::none_of(ports, [&](const auto &port) { return port->name == feed.first; }))
      fail(BadInput, "there is no input '", feed.first, "'\n  ", describeInputs(ports));

  std::vector<const Feed *> inputs;
  inputs.reserve(ports.size());
  for (const auto &port : ports) {
    auto feed = feeds.find(port->name);
    if (feed == feeds.end())
      fail(BadInput, "input '", port->name, "' is missing\n  ", describeInputs(ports));
    const auto *tensor = std::get_if<std::shared_ptr<Tensor>>(&feed->second);
    if (tensor)
      checkDevice(**tensor, model, "input", *port);
    const HostType &given = tensor ? (*tensor)->getType() : std::get<HostView>(feed->second).type;
    if (HostType expected = HostType::of(*port); given != expected)
      fail(BadInput, "input '", port->name, "' must be ", expected.str(), ", but is ", given.str(),
           given.element != expected.element
               ? "\n  convert its elements to the model's type"
               : "\n  reshape it, or compile the model for this shape");
    inputs.push_back(&feed->second);
  }
  return inputs;
}

void checkOutput(const Output &output, const schema::PortT &port, const Model &model) {
  HostType type = HostType::of(port);
  if (const auto *bytes = std::get_if<std::span<std::byte>>(&output)) {
    if (bytes->size() != type.getBytes())
      fail(BadInput, "output '", port.name, "' is ", type.str(), " and needs ", type.getBytes(),
           " bytes, but was given ", bytes->size());
    return;
  }
  const Tensor &tensor = *std::get<std::shared_ptr<Tensor>>(output);
  checkDevice(tensor, model, "output", port);
  if (tensor.getType() != type)
    fail(BadInput, "output '", port.name, "' is ", type.str(), ", but was given a tensor of ",
         tensor.getType().str());
}

void checkOutputs(Model::Outputs outputs, const Model &model) {
  const Ports &ports = model.getPlan().outputs;
  if (outputs.size() != ports.size())
    fail(BadInput, "the model has ", ports.size(), " outputs, but was given memory for ",
         outputs.size());
  for (size_t index = 0; index < ports.size(); ++index)
    checkOutput(outputs[index], *ports[index], model);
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

std::unique_lock<std::mutex> Model::takeTurn() {
  std::unique_lock lock(turn);
  finishPending();
  return lock;
}

void Model::finishPending() {
  Submission *submission = std::exchange(pending, nullptr);
  if (!submission)
    return;
  try {
    finish(submission->outputs);
  } catch (...) {
    submission->failure = std::current_exception();
  }
}

void Model::run(const Feeds &feeds, Outputs outputs) {
  auto inputs = matchFeeds(feeds, *this);
  checkOutputs(outputs, *this);
  auto lock = takeTurn();
  start(inputs, outputs);
  finish(outputs);
}

std::vector<HostTensor> Model::run(const Feeds &feeds) {
  std::vector<HostTensor> results;
  std::vector<Output> outputs;
  outputs.reserve(getPlan().outputs.size());
  for (const auto &port : getPlan().outputs)
    outputs.emplace_back(results.emplace_back(HostType::of(*port)).getBytes());
  run(feeds, outputs);
  return results;
}

std::unique_ptr<Submission> Model::submit(const Feeds &feeds, Outputs outputs) {
  auto inputs = matchFeeds(feeds, *this);
  checkOutputs(outputs, *this);
  auto submission = std::make_unique<Submission>(*this, outputs);
  auto lock = takeTurn();
  start(inputs, outputs);
  pending = submission.get();
  return submission;
}

Benchmark Model::benchmark(const Feeds &feeds, const Sampling &sampling) {
  using namespace std::chrono_literals;
  auto lock = takeTurn();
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
  auto lock = takeTurn();
  uploadFeeds(feeds);
  auto samples = takeSamples(sampling, [&] { return timeSteps(); });
  const schema::PlanT &plan = getPlan();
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
    return upload(matchFeeds(feeds, *this));

  std::vector<HostTensor> tensors;
  Feeds random;
  for (const auto &port : getPlan().inputs) {
    tensors.push_back(HostTensor::random(HostType::of(*port), /*seed=*/tensors.size()));
    random[port->name] = tensors.back().getView();
  }
  upload(matchFeeds(random, *this));
}

Submission::~Submission() {
  std::scoped_lock lock(model.turn);
  if (model.pending == this)
    model.pending = nullptr;
}

bool Submission::isDone() {
  std::scoped_lock lock(model.turn);
  return model.pending != this || model.isIdle();
}

void Submission::wait() {
  std::scoped_lock lock(model.turn);
  if (model.pending == this)
    model.finishPending();
  if (failure)
    std::rethrow_exception(failure);
}

} // namespace pumice
