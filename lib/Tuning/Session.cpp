#include "Candidates.h"
#include "Problem.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Tuning.h"
#include "pumice/Tuning/Trial.h"

namespace pumice {
namespace {

using namespace tuning;

/// Each schedule's last verdict counts, and of those that won, the last is used. Records of both
/// formats count alike. Those for other targets count only if there are none for this one.
std::optional<std::string> findWinner(const TuningTask &task, ArrayRef<TuningRecord> records,
                                      StringRef target) {
  auto own = llvm::make_filter_range(llvm::reverse(records), [&](const TuningRecord &record) {
    return record.dispatch == task.key || record.dispatch == task.format1Key;
  });
  auto isForTarget = [&](const TuningRecord &record) { return record.target == target; };
  bool takesAnyTarget = llvm::none_of(own, isForTarget);
  std::set<std::pair<StringRef, StringRef>> judged;
  for (const TuningRecord &record : own) {
    if (record.result == "started" || record.result == "stopped")
      continue;
    bool isLastVerdict = judged.emplace(record.target, record.schedule).second;
    if (isLastVerdict && record.result == "won" && (takesAnyTarget || isForTarget(record)))
      return record.schedule;
  }
  return std::nullopt;
}

/// Returns null for text that is no attribute.
Attribute parseQuietly(StringRef text, MLIRContext *context) {
  ScopedDiagnosticHandler silence(context, [](Diagnostic &) {});
  return parseAttribute(text, context);
}

void prepareTrials(TuningTask &task, graph::GroupOp group, const schedule::Workload &work,
                   Attribute byPolicy, const CompileOptions &options) {
  task.source = trialSourceOf(group);
  task.options = {.target = options.target,
                  .precision = options.precision,
                  .accumulate = options.accumulate,
                  .storage = options.storage};
  for (Attribute candidate : listCandidates(work, byPolicy, options))
    llvm::raw_string_ostream(task.schedules.emplace_back()) << candidate;
}

} // namespace

Attribute TuningSession::chooseSchedule(Operation *op, Attribute byPolicy,
                                        const CompileOptions &options) {
  auto group = cast<graph::GroupOp>(op);
  schedule::Workload work(group, schedule::Workload::Sizes::Typical);
  Problem problem(group, work, options);
  auto [entry, isNew] = tasks.try_emplace(keyOf(problem));
  auto &[key, task] = *entry;
  group.setTuningKey(key);
  if (isNew) {
    task.key = key;
    task.format1Key = format1KeyOf(problem);
    task.problem = describe(problem, work);
    task.winner = findWinner(task, records, options.target.name);
  }
  if (isNew && listsCandidates) {
    prepareTrials(task, group, work, byPolicy, options);
    for (Index variable : graph::allVariables(work.context))
      if (StringAttr name = graph::lookUpSymbol(variable).getName())
        typicalSizes[name.str()] = schedule::typicalSizes({Extent(variable)}, work.context)[0] *
                                   graph::lookUpSymbol(variable).getUnit().value_or(1);
  }

  if (!task.winner)
    return byPolicy;
  Attribute tuned = parseQuietly(*task.winner, work.context);
  if (tuned == byPolicy || (tuned && mayBeRecorded(tuned, work, options)))
    return tuned;
  outdated.insert(key);
  return byPolicy;
}

} // namespace pumice
