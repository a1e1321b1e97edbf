// What a compilation and the tuner tell each other. It shows no MLIR.

#ifndef PUMICE_SCHEDULE_TUNING_H
#define PUMICE_SCHEDULE_TUNING_H

#include "pumice/Options.h"

#include <map>
#include <set>

namespace pumice {

/// One distinct group of a model. Schedules are in the text IR.
struct TuningTask {
  /// A hash of its structure, types and layouts, which tuning files hold.
  std::string key;
  /// The group alone, as text IR without weights.
  std::string source;
  /// Those of the compilation, as far as they bear on a trial.
  CompileOptions options;
  /// The policy's choice, and then the others that are worth a trial.
  std::vector<std::string> schedules;
  /// The kernels that the compilation made of it.
  std::set<std::string> kernels;
};

/// The tuning of one compilation. Groups go by their keys.
class Tuning {
public:
  /// To replace the policy's choices.
  std::map<std::string, std::string> schedules;
  /// Whether tasks get more than their keys and kernels.
  bool listsCandidates = false;

  // The compilation fills in the rest.
  std::map<std::string, TuningTask> tasks;
  /// The groups whose entry in `schedules` is no schedule, or does not suit them.
  std::set<std::string> outdated;
  /// The size of each open dimension that schedules are chosen for, and that trials run at.
  std::map<std::string, int64_t> typicalSizes;
};

} // namespace pumice

#endif // PUMICE_SCHEDULE_TUNING_H
