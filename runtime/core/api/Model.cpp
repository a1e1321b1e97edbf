#include "core/api/Model.h"

#include "core/Support.h"
#include "core/api/Device.h"
#include "core/plan/Plan.h"

#include <cmath>
#include <utility>

namespace pumice {
namespace {

void checkTime(Duration time, std::string_view name) {
  constexpr Duration kDay = std::chrono::hours(24);
  if (std::isnan(time.count()) || time < Duration() || time > kDay)
    fail(Error::Kind::BadInput, "the ", name, " of a measurement cannot be ", time.count(),
         " s\n  give a time from 0 to ", kDay.count(), " s");
}

} // namespace

std::unique_lock<Turn> Model::takeTurn() {
  std::unique_lock lock(turn);
  finishPending();
  finishDropped();
  return lock;
}

Model::Types Model::finishSubmitted(Outputs outputs) try { return finish(outputs); } catch (...) {
  length = lengthBeforeSubmission;
  throw;
}

void Model::finishDropped() {
  std::optional<std::vector<Output>> outputs = std::exchange(dropped, std::nullopt);
  if (!outputs)
    return;
  // The caller's memory may be gone by now.
  std::vector<std::vector<std::byte>> scratch;
  for (Output &output : *outputs)
    if (auto *bytes = std::get_if<std::span<std::byte>>(&output))
      *bytes = scratch.emplace_back(bytes->size());
  try {
    finishSubmitted(*outputs);
  } catch (const Error &error) {
    fail(error.getKind(), "an earlier run, whose submission was dropped, failed: ", error.what());
  }
}

void Model::finishPending() {
  Submission *submission = std::exchange(pending, nullptr);
  if (!submission)
    return;
  try {
    submission->types = finishSubmitted(submission->outputs);
  } catch (...) {
    submission->failure = std::current_exception();
  }
}

Model::CheckedFeeds Model::check(const Feeds &feeds) const {
  std::vector<const Feed *> inputs = orderFeeds(feeds, getPlan(), description.device.get());
  PlanValues values = bind(inputs);
  inference.check(values);
  return {std::move(inputs), std::move(values)};
}

Model::CheckedFeeds Model::checkRun(const Feeds &feeds, Outputs outputs) const {
  CheckedFeeds checked = check(feeds);
  checkOutputs(outputs, checked.values, inference, description.device.get());
  return checked;
}

void Model::advance(const PlanValues &values) {
  if (getPlan().length)
    length = values.evaluate(getPlan().length->next);
}

std::vector<const Feed *> Model::checkMeasurement(const Feeds &feeds,
                                                  const Sampling &sampling) const {
  checkTime(sampling.warmUp, "warm-up");
  checkTime(sampling.duration, "duration");
  checkTime(sampling.coolDown, "cool-down");
  if (feeds.empty())
    return {};
  return check(feeds).inputs;
}

Model::Types Model::predictOutputs(const Feeds &feeds) {
  // The sizes may follow the caches' length, which a submission takes back if it fails a check.
  auto lock = getPlan().length ? takeTurn() : std::unique_lock<Turn>();
  PlanValues values = check(feeds).values;
  Types types;
  types.reserve(getPlan().outputs.size());
  for (const auto &port : getPlan().outputs)
    types.push_back(inference.predict(*port, values));
  return types;
}

Model::Types Model::run(const Feeds &feeds, Outputs outputs) {
  auto lock = takeTurn();
  CheckedFeeds checked = checkRun(feeds, outputs);
  Types types = runWhole(checked.inputs, outputs);
  advance(checked.values);
  return types;
}

Model::Types Model::runWhole(Inputs inputs, Outputs outputs) {
  start(inputs, outputs);
  return finish(outputs);
}

std::vector<HostTensor> Model::run(const Feeds &feeds) {
  std::vector<HostTensor> results;
  std::vector<Output> outputs;
  outputs.reserve(getPlan().outputs.size());
  for (HostType &type : predictOutputs(feeds))
    outputs.emplace_back(results.emplace_back(std::move(type)).getBytes());
  Types types = run(feeds, outputs);
  for (size_t index = 0; index < results.size(); ++index)
    results[index].shrink(std::move(types[index]));
  return results;
}

std::unique_ptr<Submission> Model::submit(const Feeds &feeds, Outputs outputs) {
  auto submission = std::make_unique<Submission>(*this, outputs);
  auto lock = takeTurn();
  CheckedFeeds checked = checkRun(feeds, outputs);
  start(checked.inputs, outputs);
  lengthBeforeSubmission = length;
  advance(checked.values);
  pending = submission.get();
  return submission;
}

void Model::truncate(int64_t rows) {
  auto lock = takeTurn();
  if (rows < 0 || rows > length)
    fail(Error::Kind::BadInput, "cannot keep ", rows, " positions: the model holds ", getLength(),
         "\n  give a number from 0 to ", getLength());
  for (const auto &state : getPlan().states)
    if (rows != 0 && rows != length && !isCache(*state))
      fail(Error::Kind::BadInput, "cannot go back to position ", rows, ": the state '", state->name,
           "' has a fixed size\n  reset the model, and run those positions again");
  rewind(rows);
  length = rows;
}

Benchmark Model::benchmark(const Feeds &feeds, const Sampling &sampling) {
  auto lock = takeTurn();
  auto inputs = checkMeasurement(feeds, sampling);
  return takeBenchmark(inputs, sampling);
}

Profile Model::profile(const Feeds &feeds, const Sampling &sampling) {
  auto lock = takeTurn();
  auto inputs = checkMeasurement(feeds, sampling);
  Profile profile = takeProfile(inputs, sampling);
  profile.device = getDevice().getName();
  return profile;
}

Submission::~Submission() {
  auto lock = model.turn.lockQuietly();
  if (model.pending != this)
    return;
  model.pending = nullptr;
  if (hasChecks(model.getPlan()))
    model.dropped = std::move(outputs);
}

const Model::Types &Submission::wait() {
  std::scoped_lock lock(model.turn);
  if (model.pending == this)
    model.finishPending();
  if (failure)
    std::rethrow_exception(failure);
  return types;
}

} // namespace pumice
