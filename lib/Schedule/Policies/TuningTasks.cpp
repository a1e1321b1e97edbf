#include "TuningTasks.h"

#include "Candidates.h"
#include "TuningKeys.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Schedule/Tuning.h"

namespace pumice::schedule {
namespace {

using namespace graph;

void noteTypicalSizes(MLIRContext *context, Tuning &tuning) {
  for (Index variable : allVariables(context))
    if (StringAttr name = lookUpSymbol(variable).getName())
      tuning.typicalSizes[name.str()] = typicalSizes({Extent(variable)}, context)[0];
}

/// Null for text that is no attribute.
Attribute parseQuietly(StringRef text, MLIRContext *context) {
  ScopedDiagnosticHandler silence(context, [](Diagnostic &) {});
  return parseAttribute(text, context);
}

void describeTask(TuningTask &task, GroupOp group, const Workload &work, Attribute byPolicy,
                  const CompileOptions &options) {
  task.source = sourceOf(group);
  task.options = {.target = options.target,
                  .precision = options.precision,
                  .accumulate = options.accumulate,
                  .storage = options.storage};
  for (Attribute candidate : listCandidates(work, byPolicy, options)) {
    llvm::raw_string_ostream text(task.schedules.emplace_back());
    candidate.print(text);
  }
}

} // namespace

Attribute chooseTuned(GroupOp group, const Workload &work, Attribute byPolicy,
                      const CompileOptions &options) {
  Tuning &tuning = *options.tuning;
  std::string key = tuningKeyOf(group, work, options);
  auto [entry, isNew] = tuning.tasks.try_emplace(key, TuningTask{.key = key});
  if (isNew && tuning.listsCandidates) {
    describeTask(entry->second, group, work, byPolicy, options);
    noteTypicalSizes(work.context, tuning);
  }
  group.setTuningKey(key);

  auto record = tuning.schedules.find(key);
  if (record == tuning.schedules.end())
    return byPolicy;
  Attribute tuned = parseQuietly(record->second, work.context);
  if (tuned == byPolicy || (tuned && mayBeRecorded(tuned, work, options)))
    return tuned;
  tuning.outdated.insert(key);
  return byPolicy;
}

} // namespace pumice::schedule
