// The forms in which the tuner and its files know a group. None has the model's names or weights.

#ifndef PUMICE_LIB_TUNING_PROBLEM_H
#define PUMICE_LIB_TUNING_PROBLEM_H

#include "pumice/Schedule/Analysis/Workload.h"

namespace pumice::tuning {

/// A group, and all that its best schedule depends on besides the ops in its body and the device.
struct Problem {
  Problem(graph::GroupOp group, const schedule::Workload &work, const CompileOptions &options);

  graph::GroupOp group;
  /// The types of the group's inputs. Weights have no layouts here, because the schedule chooses
  /// those. All other inputs have one.
  SmallVector<Type> inputs;
  /// The type that weights are stored and multiplied in, or null if the group is kept in fp32.
  Type storage;
  /// Whether the user lets it sum in fp16.
  bool allowsHalfSums;
};

/// Whether a run-time check reads this result of a group, whose kernel then also sets a flag.
inline bool isChecked(Value result) {
  return llvm::any_of(result.getUsers(), llvm::IsaPred<graph::AssertOp>);
}

/// The key of tuning format 2. Users' files hold these keys, so test_tuning_keys.py pins them.
std::string keyOf(const Problem &problem);

/// The key of tuning format 1, or nothing for a group that this format could not describe.
std::optional<std::string> format1KeyOf(const Problem &problem);

/// Such as "conv 1x64x56x56 by 64x64x3x3, stride 1, + add, relu; f16".
std::string describe(const Problem &problem, const schedule::Workload &work);

} // namespace pumice::tuning

#endif // PUMICE_LIB_TUNING_PROBLEM_H
