// What a family of devices prefers. Each has one file in lib/Schedule.

#ifndef PUMICE_SCHEDULE_POLICY_H
#define PUMICE_SCHEDULE_POLICY_H

#include "pumice/Compiler.h"
#include "pumice/Support/MLIR.h"

namespace pumice::schedule {

struct Workload;

struct Policy {
  /// Maps a group to a schedule. It builds nothing.
  Attribute (*choose)(const Workload &work, const CompileOptions &options);
  /// Whether tensors live in images unless the user says otherwise.
  bool wantsImages = false;
  /// Whether kernels are built around the texture unit: images have one layer where they can and
  /// texels along a product's depth, and their borders replace clamps and zero padding.
  bool leansOnSampler = false;
  /// Whether arithmetic is scarce enough to be worth Winograd's extra passes over memory.
  bool wantsWinograd = false;
};

const Policy &policyFor(const schema::TargetT &target);

} // namespace pumice::schedule

#endif // PUMICE_SCHEDULE_POLICY_H
