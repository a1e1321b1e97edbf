// All that the passes know of the tuner. pumice/Tuning.h has its implementation. This header
// includes no MLIR, because Python's bindings need it.

#ifndef PUMICE_SCHEDULE_TUNING_H
#define PUMICE_SCHEDULE_TUNING_H

#include "pumice/Options.h"

namespace mlir {
class Attribute;
class Operation;
} // namespace mlir

namespace pumice {

class Tuning {
public:
  virtual ~Tuning() = default;

  /// Called by choose-schedules. Sets the group's `tuning_key`, and returns its tuned schedule, or
  /// else `byPolicy`.
  virtual mlir::Attribute chooseSchedule(mlir::Operation *group, mlir::Attribute byPolicy,
                                         const CompileOptions &options) = 0;

  /// Called by generate-kernels, with the name of the kernel that runs a group of this key.
  virtual void noteKernel(const std::string &key, std::string kernel) = 0;
};

} // namespace pumice

#endif // PUMICE_SCHEDULE_TUNING_H
