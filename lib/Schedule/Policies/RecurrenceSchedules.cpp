// A time step needs the whole hidden state of the step before, and no workgroup may wait for
// another. So either one workgroup has all the hidden units and loops over time, or the units are
// spread over the device and each step is a dispatch. The first wins as long as one workgroup reads
// the recurrent weights in less time than a dispatch takes.

#include "pumice/Schedule/Policies/Recurrence.h"
#include "pumice/Target/Preferences.h"

namespace pumice::schedule {
namespace {

/// On a desktop GPU a workgroup reads 60 to 100 GB/s, and a dispatch takes 2 to 3 microseconds. A
/// phone is about eight times slower at both.
constexpr int64_t kMaxWorkgroupWeightBytes = 192 << 10;
/// This keeps a dispatch to a few milliseconds on a phone, far from the driver's watchdog.
constexpr int64_t kMaxSteps = 512;
/// Small workgroups spread even a few hundred units over all multiprocessors.
constexpr int64_t kSpreadThreads = 128;
/// One thread adds up the slices' sums, which takes longer than they save if there are more.
constexpr int64_t kMaxSlices = 32;
/// The rows of the batch that share one load of the weights.
constexpr int64_t kMaxRows = 4;

int64_t countSharedBytes(const RecurrenceSchedule &schedule) {
  int64_t floats = schedule.getPaddedK() + schedule.countThreads() * kComponents;
  return schedule.rows * floats * static_cast<int64_t>(sizeof(float));
}

} // namespace

std::string RecurrenceSchedule::str() const {
  return llvm::formatv("recurrence<units = {0}, rows = {1}, slices = {2}, steps = {3}, "
                       "staged = {4}, resident = {5}>",
                       units, rows, slices, steps, staged, resident);
}

RecurrenceSchedule chooseRecurrence(const RecurrenceProblem &problem, const Target &target) {
  int64_t pieces = problem.countPieces();
  // The CPU runs one thread after another, so it has no barriers.
  if (target.backend == schema::Backend::LLVM)
    return {.units = std::min(problem.hidden, kSpreadThreads), .pieces = pieces};

  const Preferences &preferences = preferencesOf(target);
  int64_t threads = std::min<int64_t>(preferences.recurrenceThreads, target.limits->workgroupSize);
  int64_t weights = problem.gates * problem.hidden * problem.hidden;
  auto divide = [&](int64_t units, int64_t slices) {
    int64_t each = ceilDiv(pieces, std::min(slices, kMaxSlices));
    return RecurrenceSchedule{.units = units,
                              .slices = ceilDiv(pieces, each),
                              .pieces = each,
                              .staged = true,
                              .resident = each * problem.gates * kHalvesPerVector <=
                                          preferences.recurrenceRegisters};
  };
  auto fits = [&](const RecurrenceSchedule &schedule) {
    return countSharedBytes(schedule) <= target.limits->sharedMemoryBytes;
  };

  if (problem.length > 1 && problem.hidden <= threads &&
      weights * problem.weightBytes <= kMaxWorkgroupWeightBytes) {
    RecurrenceSchedule whole = divide(problem.hidden, threads / problem.hidden);
    whole.steps = kMaxSteps;
    if (fits(whole))
      return whole;
  }

  threads = std::min(threads, kSpreadThreads);
  RecurrenceSchedule spread = divide(1, threads);
  spread.units = std::min(threads / spread.slices, problem.hidden);
  spread.rows = std::min({problem.batch, spread.slices, kMaxRows});
  while (spread.rows > 1 && !fits(spread))
    --spread.rows;
  spread.staged = fits(spread);
  return spread;
}

} // namespace pumice::schedule
