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

Model::Model(Description description) : description(std::move(description)) {
  for (const auto &entry : getPlan().entries)
    inferences.emplace_back(getPlan(), *entry);
}

const schema::EntryT &Model::getEntry(size_t entry) const {
  const Entries &entries = getPlan().entries;
  if (entry >= entries.size())
    fail(Error::Kind::BadInput, "there is no entry point ", entry, " among ", entries.size());
  return *entries[entry];
}

std::unique_lock<InterruptibleMutex> Model::beginCall() {
  std::unique_lock lock(mutex);
  joinLastRun();
  finishPending();
  finishDropped();
  return lock;
}

void Model::joinLastRun() try {
  if (lastRun)
    lastRun->join();
  lastRun = nullptr;
} catch (...) {
  // Ctrl-C stops a submitted run, as it does any other. The next call learns how the run ended.
  lastRun->cancel();
  throw;
}

Footprint Model::getMemory() const {
  Footprint footprint = getFootprint();
  if (isArenaReleased)
    footprint.arenaBytes = 0;
  return footprint;
}

void Model::releaseArena() {
  auto lock = beginCall();
  isArenaReleased = freeArena();
}

Model::Types Model::finishSubmitted(Outputs outputs) try { return finish(outputs); } catch (...) {
  length = lengthBeforeSubmission;
  otherLengths = otherLengthsBeforeSubmission;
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
    if (error.getKind() != Error::Kind::Cancelled)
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

Model::CheckedFeeds Model::checkRun(const Feeds &feeds, Outputs outputs, size_t entry) const {
  getEntry(entry);
  CheckedFeeds checked = check(feeds, entry);
  checkOutputs(outputs, checked.values, inferences[entry], description.device.get());
  return checked;
}

std::vector<const Feed *> Model::checkMeasurement(const Feeds &feeds, const Sampling &sampling,
                                                  size_t entry) const {
  getEntry(entry);
  checkTime(sampling.warmUp, "warm-up");
  checkTime(sampling.duration, "duration");
  checkTime(sampling.coolDown, "cool-down");
  if (feeds.empty())
    return {};
  return check(feeds, entry).inputs;
}

Model::Types Model::predictOutputs(const Feeds &feeds, size_t entry) {
  const schema::EntryT &called = getEntry(entry);
  // The sizes may follow the caches' length, which a submission takes back if it fails a check.
  auto lock = called.lengths.empty() ? std::unique_lock<InterruptibleMutex>() : beginCall();
  PlanValues values = check(feeds, entry).values;
  Types types;
  types.reserve(called.outputs.size());
  for (const auto &port : called.outputs)
    types.push_back(inferences[entry].predict(*port, values));
  return types;
}

Model::Types Model::run(const Feeds &feeds, Outputs outputs, size_t entry, Access access) {
  auto lock = beginCall();
  CheckedFeeds checked = checkRun(feeds, outputs, entry);
  checked.access = access;
  isArenaReleased = false;
  keys.draw(checked.values);
  noteWrittenRows(checked.values);
  Types types = runWhole(checked, outputs);
  advance(checked.values);
  return types;
}

Model::Types Model::runWhole(const CheckedFeeds &feeds, Outputs outputs) {
  start(feeds, outputs);
  return finish(outputs);
}

std::shared_ptr<PendingRun> Model::launch(const CheckedFeeds &feeds, Outputs outputs) {
  start(feeds, outputs);
  return nullptr;
}

std::vector<HostTensor> Model::runEntry(const Feeds &feeds, size_t entry) {
  std::vector<HostTensor> results;
  std::vector<Output> outputs;
  outputs.reserve(getEntry(entry).outputs.size());
  for (HostType &type : predictOutputs(feeds, entry))
    outputs.emplace_back(results.emplace_back(std::move(type)).getBytes());
  Types types = run(feeds, outputs, entry);
  for (size_t index = 0; index < results.size(); ++index)
    results[index].shrink(std::move(types[index]));
  return results;
}

std::unique_ptr<Submission> Model::submit(const Feeds &feeds, Outputs outputs, size_t entry,
                                          Access access) {
  auto submission = std::make_unique<Submission>(*this, outputs);
  auto lock = beginCall();
  CheckedFeeds checked = checkRun(feeds, outputs, entry);
  keys.draw(checked.values);
  noteWrittenRows(checked.values);
  checked.access = access;
  isArenaReleased = false;
  submission->run = lastRun = launch(checked, outputs);
  submission->isStatic = isStatic(getPlan(), checked.values.getEntry());
  lengthBeforeSubmission = length;
  otherLengthsBeforeSubmission = otherLengths;
  advance(checked.values);
  pending = submission.get();
  return submission;
}

void Model::seed(uint64_t seed) {
  auto lock = beginCall();
  reseed(seed);
  keys = RandomKeys(seed);
}

Benchmark Model::benchmark(const Feeds &feeds, const Sampling &sampling, size_t entry) {
  auto lock = beginCall();
  auto inputs = checkMeasurement(feeds, sampling, entry);
  isArenaReleased = false;
  return takeBenchmark(inputs, sampling, entry);
}

Profile Model::profile(const Feeds &feeds, const Sampling &sampling, size_t entry) {
  auto lock = beginCall();
  auto inputs = checkMeasurement(feeds, sampling, entry);
  isArenaReleased = false;
  Profile profile = takeProfile(inputs, sampling, entry);
  profile.device = getDevice().getName();
  return profile;
}

Submission::~Submission() {
  auto lock = model.mutex.lockQuietly();
  if (model.pending != this)
    return;
  model.pending = nullptr;
  if (isStatic && !hasChecks(model.getPlan()) && !(run && run->mayStopEarly()))
    return;
  // The model keeps no tensor, because the release of an imported one has to wait for the run.
  for (Output &output : outputs)
    if (std::holds_alternative<std::shared_ptr<Tensor>>(output))
      output = std::monostate();
  model.dropped = std::move(outputs);
}

const Model::Types &Submission::wait() {
  std::scoped_lock lock(model.mutex);
  if (model.pending == this) {
    model.joinLastRun();
    model.finishPending();
  }
  if (failure)
    std::rethrow_exception(failure);
  return types;
}

bool Submission::waitFor(Duration time) const {
  if (std::isnan(time.count()) || time < Duration())
    fail(Error::Kind::BadInput, "cannot wait for ", time.count(), " s\n  give a time of 0 or more");
  constexpr Duration kSlice = std::chrono::milliseconds(50);
  for (Stopwatch waiting; run; checkInterrupt()) {
    Duration left = std::max(time - waiting.getElapsed(), Duration());
    if (run->waitFor(std::min(left, kSlice)))
      break;
    if (left <= kSlice)
      return false;
  }
  return true;
}

void Submission::cancel() const {
  if (run)
    run->cancel();
}

} // namespace pumice
