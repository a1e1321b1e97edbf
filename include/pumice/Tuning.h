// The compiler's part of tuning. It lists a model's distinct groups, compiles one of them alone
// with any schedule, and applies the schedules that won. Like Compiler.h, this header includes no
// MLIR.

#ifndef PUMICE_TUNING_H
#define PUMICE_TUNING_H

#include "pumice/Schedule/Tuning.h"

#include <optional>
#include <set>

namespace pumice {

class Module;

/// The fields of a line of a tuning file that decide which schedule is used. See docs/tuning.md.
struct TuningRecord {
  std::string dispatch, target, result, schedule;
};

/// One distinct group of a model. Schedules are in the text IR.
struct TuningTask {
  /// A structural hash of the group, by which tuning files know it.
  std::string key;
  /// The key by which files of format 1 know it, if they can.
  std::optional<std::string> format1Key;
  /// The group in words, for whoever reads the file.
  std::string problem;
  /// The schedule that the records choose for it.
  std::optional<std::string> winner;
  /// The names of the kernels that it was compiled to.
  std::set<std::string> kernels;

  // These are filled in only with `TuningSession::listsCandidates`.

  /// The group alone, as text IR without weights.
  std::string source;
  /// The compilation's options, as far as they affect a trial.
  CompileOptions options;
  /// The policy's choice, followed by the others that are worth a trial.
  std::vector<std::string> schedules;
};

/// Applies records to one compilation, and collects its tasks.
class TuningSession : public Tuning {
public:
  /// The records are those of one device, in the order of their file.
  TuningSession(std::vector<TuningRecord> records, bool listsCandidates)
      : records(std::move(records)), listsCandidates(listsCandidates) {}

  mlir::Attribute chooseSchedule(mlir::Operation *group, mlir::Attribute byPolicy,
                                 const CompileOptions &options) override;
  void noteKernel(const std::string &key, std::string kernel) override {
    tasks[key].kernels.insert(std::move(kernel));
  }

  /// By their keys.
  std::map<std::string, TuningTask> tasks;
  /// The keys of the tasks whose winner is no schedule, or does not suit them.
  std::set<std::string> outdated;
  /// For each open dimension, the size that schedules are chosen for and that trials run at.
  std::map<std::string, int64_t> typicalSizes;

private:
  std::vector<TuningRecord> records;
  bool listsCandidates;
};

/// Compiles a module without inputs, whose last dispatch but one runs the task's group on random
/// data. The data are the same for every schedule, so the module's only output should be too.
std::shared_ptr<Module> compileTrial(const TuningTask &task, const std::string &schedule);

/// Returns each term of the cost model for one of a task's schedules: its factor in microseconds,
/// and how often it counts. A schedule that no cost model chooses has none.
std::map<std::string, std::pair<double, double>> listCostTerms(const TuningTask &task,
                                                               const std::string &schedule);

} // namespace pumice

#endif // PUMICE_TUNING_H
