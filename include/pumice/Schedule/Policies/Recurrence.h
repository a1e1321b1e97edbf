// How the kernel of a recurrent layer divides its work.

#ifndef PUMICE_SCHEDULE_POLICIES_RECURRENCE_H
#define PUMICE_SCHEDULE_POLICIES_RECURRENCE_H

#include "pumice/Graph/IR/Layout.h"
#include "pumice/Target/Target.h"

namespace pumice::schedule {

struct RecurrenceProblem {
  /// The first two are bounds.
  int64_t length, batch, gates, hidden;
  /// The size of one stored weight.
  int64_t weightBytes;

  /// K is cut into pieces of eight weights, which are one load in f16.
  int64_t countPieces() const { return ceilDiv(hidden, kHalvesPerVector); }
};

struct RecurrenceSchedule {
  /// A workgroup computes this many hidden units, for this many rows of the batch.
  int64_t units, rows = 1;
  /// This many threads share the sums of a unit, and each takes `pieces` of its K.
  int64_t slices = 1, pieces;
  /// The most time steps in one dispatch. It is 1 unless a workgroup has all the units.
  int64_t steps = 1;
  /// Whether the hidden state is staged in shared memory.
  bool staged = false;
  /// Whether each thread loads all its weights into registers at the start.
  bool resident = false;

  int64_t countThreads() const { return units * slices; }
  /// The length of a staged row, which is padded with zeros.
  int64_t getPaddedK() const { return slices * pieces * kHalvesPerVector; }
  /// Returns text for reports.
  std::string str() const;
};

RecurrenceSchedule chooseRecurrence(const RecurrenceProblem &problem, const Target &target);

} // namespace pumice::schedule

#endif // PUMICE_SCHEDULE_POLICIES_RECURRENCE_H
