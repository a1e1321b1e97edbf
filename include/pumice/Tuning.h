// What the compiler does for the tuner: it lists a model's distinct groups, compiles one alone
// under any schedule, and takes the schedules that won. Like Compiler.h, this shows no MLIR.

#ifndef PUMICE_TUNING_H
#define PUMICE_TUNING_H

#include "pumice/Schedule/Tuning.h"

namespace pumice {

class Module;

/// A module without inputs, whose last dispatch but one runs the task's group on random data. The
/// data, and so the only output, are the same for every schedule.
std::shared_ptr<Module> compileTrial(const TuningTask &task, const std::string &schedule);

} // namespace pumice

#endif // PUMICE_TUNING_H
