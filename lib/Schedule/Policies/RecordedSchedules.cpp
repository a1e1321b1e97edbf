// The values that a tuning file may give each parameter. Generators take more, but drivers have
// crashed on kernels of unusual sizes. So these are the ones that the policies and the tuner use,
// and test_tuning_values.py has each. Users' files hold them: a value may be added, and none taken
// away.

#include "RecordedSchedules.h"

#include "Policies.h"

namespace pumice::schedule {
namespace {

bool isPowerIn(int64_t value, int64_t least, int64_t most) {
  return llvm::isPowerOf2_64(value) && value >= least && value <= most;
}

// The verifiers have seen to it that every size is positive, and have checked `prefetch`.

bool isTested(TilesAttr tiles) {
  // A window of 5 x 5.
  constexpr int64_t kWindowTerms = 25;
  return isPowerIn(tiles.getThreads(), 8, 256) &&
         (tiles.getColumns() <= 16 || isPowerIn(tiles.getColumns(), 32, 128)) &&
         tiles.getRows() <= 8 && isPowerIn(tiles.getTexels(), 1, 4) &&
         (tiles.getUnroll() <= 8 || tiles.getUnroll() == kWindowTerms) &&
         isPowerIn(tiles.getSplit(), 1, 32);
}

bool isTested(RowsAttr rows) { return isPowerIn(rows.getThreads(), 64, 1024); }

bool isTested(VectorsAttr vectors) {
  return isPowerIn(vectors.getThreads(), 64, 1024) && vectors.getRows() <= 4 &&
         isPowerIn(vectors.getColumns(), 4, 16) && isPowerIn(vectors.getUnroll(), 1, 4);
}

bool isTested(MatricesAttr matrices) {
  using enum MatricesAttr::Axis;
  ArrayRef<int64_t> subgroups = matrices.getSubgroups(), fragments = matrices.getFragments();
  return isPowerIn(subgroups[M], 1, 4) && isPowerIn(subgroups[N], 1, 4) &&
         isPowerIn(subgroups[K], 1, 8) && fragments[M] <= 4 && fragments[N] <= 4 &&
         (fragments[K] <= 4 || fragments[K] == 8);
}

bool isTested(AttentionTeamsAttr teams) {
  return isPowerIn(teams.getThreads(), 64, 1024) && isPowerIn(teams.getSlices(), 1, 64) &&
         isPowerIn(teams.getParts(), 1, 512) && isPowerIn(teams.getRows(), 1, 4) &&
         isPowerIn(teams.getKeys(), 4, 8);
}

bool isTested(AttentionMatricesAttr matrices) {
  using enum AttentionMatricesAttr::Axis;
  ArrayRef<int64_t> subgroups = matrices.getSubgroups(), fragments = matrices.getFragments();
  return isPowerIn(subgroups[Queries], 1, 8) && subgroups[Keys] <= 16 && fragments[Queries] <= 2 &&
         isPowerIn(fragments[Keys], 1, 8);
}

bool hasTestedValues(Attribute schedule) {
  return TypeSwitch<Attribute, bool>(schedule)
      .Case<TilesAttr, RowsAttr, VectorsAttr, MatricesAttr, AttentionTeamsAttr,
            AttentionMatricesAttr>([](auto typed) { return isTested(typed); })
      .Default(false);
}

} // namespace

bool mayBeRecorded(Attribute schedule, const Workload &work, const CompileOptions &options) {
  if (!hasTestedValues(schedule))
    return false;
  if (auto tiles = dyn_cast<TilesAttr>(schedule);
      tiles && tiles.getHalfSums() && options.accumulate != Precision::FP16)
    return false;
  if (auto matrices = dyn_cast<MatricesAttr>(schedule);
      matrices && matrixShape(options.target) != Shape(matrices.getShape().asArrayRef()))
    return false;
  return applies(schedule, work, options);
}

} // namespace pumice::schedule
