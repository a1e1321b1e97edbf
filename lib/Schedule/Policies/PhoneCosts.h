// The estimate by which a phone's schedules are compared. docs/internals/adreno.md has its basis.

#ifndef PUMICE_LIB_SCHEDULE_POLICIES_PHONECOSTS_H
#define PUMICE_LIB_SCHEDULE_POLICIES_PHONECOSTS_H

#include "pumice/Schedule/Policies/Policies.h"

namespace pumice::schedule {

// These figures are issue slots, counted in Mesa's code for an Adreno.

/// Besides its multiply-adds, a step pays for each load and for the loop.
constexpr double kReadSlots = 2.6, kLoopSlots = 10;
/// A thread finds its tile, and each texel of it goes through a usual epilogue.
constexpr double kStartSlots = 120, kEpilogueSlots = 60;

inline double real(int64_t number) { return static_cast<double>(number); }

/// What one thread does in a dispatch.
struct ThreadCost {
  double slots = 0, fetches = 0;
  /// The cycles for which it waits on memory.
  double waits = 0;

  /// Estimates the cycles of a dispatch of so many workgroups. It is limited by the instructions
  /// that the device can issue, by the texels that it can fetch, or by the latency of one thread.
  double countCycles(double groups, const Phone &phone) const {
    // The share of its peak rates that a GPU is taken to sustain.
    constexpr double kSustained = 0.65;
    // Of two schedules that reach the same limit, the one that does less leaves more in reserve.
    constexpr double kTieBreak = 0.05;
    double issue = groups * slots / (phone.issueRate * kSustained);
    double fetch = groups * fetches * phone.slotsPerFetch / (phone.issueRate * kSustained);
    double latency = slots + waits;
    // The limits are rough, so one that is nearly reached counts too.
    double busiest = std::max(issue, fetch);
    return std::sqrt(std::hypot(busiest * busiest, latency * latency)) +
           kTieBreak * (issue + fetch);
  }
};

} // namespace pumice::schedule

#endif // PUMICE_LIB_SCHEDULE_POLICIES_PHONECOSTS_H
