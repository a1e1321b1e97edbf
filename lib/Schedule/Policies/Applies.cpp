#include "pumice/Schedule/Policies/Applies.h"

#include "pumice/Schedule/Analysis/SharedMemory.h"
#include "pumice/Target/Workarounds.h"

namespace pumice::schedule {
namespace {

using schema::Feature;

/// A limit on the loads in an iteration of a matrix-vector product, times the rows that use them.
/// With more, registers spill on any GPU.
constexpr int64_t kMaxStepWork = 32;

bool hasFeatures(const Target &target, std::initializer_list<Feature> features) {
  return llvm::all_of(features, [&](Feature feature) { return hasFeature(target, feature); });
}

bool fits(const Target &target, int64_t threads, int64_t bytes) {
  return threads <= target.limits->workgroupSize && bytes <= target.limits->sharedMemoryBytes;
}

bool offersMatrices(const Target &target, int64_t subgroupSize) {
  return subgroupSize == target.subgroupSize && hasTrustedMatrices(target) &&
         hasFeatures(target, {Feature::Float16, Feature::MemoryModel, Feature::FixedSubgroupSize});
}

bool suits(TilesAttr tiles, const Workload &work, const CompileOptions &options) {
  bool splits = work.anchor && tiles.getSplit() > 1;
  return !work.attention && work.reductions.empty() && (!tiles.getFlat() || work.contraction) &&
         (!tiles.getHalfSums() || work.allowsHalfSums) && (!splits || work.reducesFloats()) &&
         fits(options.target, tiles.getThreads(), sharedBytes(tiles, work));
}

bool suits(RowsAttr rows, const Workload &work, const CompileOptions &options) {
  bool hasSubgroups = rows.getSubgroupSize() == usableSubgroupSize(options.target) &&
                      work.reducesComponents() && work.reducesFloats();
  return !work.reductions.empty() && (rows.getTeam() == 1 || work.reducesWords()) &&
         (rows.getSubgroupSize() == 0 || hasSubgroups) &&
         fits(options.target, rows.getThreads(), sharedBytes(rows));
}

bool suits(VectorsAttr vectors, const Workload &work, const CompileOptions &options) {
  int64_t subgroupSize = vectors.getSubgroupSize();
  return hasFixedK(work) &&
         vectors.getRows() * vectors.getColumns() * vectors.getUnroll() <= kMaxStepWork &&
         (subgroupSize == 0 || subgroupSize == usableSubgroupSize(options.target)) &&
         fits(options.target, vectors.getThreads(), sharedBytes(vectors, work, options.precision));
}

bool suits(MatricesAttr matrices, const Workload &work, const CompileOptions &options) {
  return work.contraction &&
         operandTypeOf(work.anchor.getDefiningOp(), options.precision).isF16() &&
         offersMatrices(options.target, matrices.getSubgroupSize()) &&
         fits(options.target, matrices.getThreads(), sharedBytes(matrices));
}

bool suits(AttentionTeamsAttr teams, const Workload &work, const CompileOptions &options) {
  return work.attention &&
         fits(options.target, teams.getThreads(), sharedBytes(teams, *work.attention));
}

bool suits(AttentionMatricesAttr matrices, const Workload &work, const CompileOptions &options) {
  const Target &target = options.target;
  ArrayRef<int64_t> shape = matrices.getShape();
  if (!work.attention || !operandTypeOf(work.attention->queryKey, options.precision).isF16() ||
      !operandTypeOf(work.attention->output, options.precision).isF16() ||
      !offersMatrices(target, matrices.getSubgroupSize()) || matrixShape(target) != Shape(shape))
    return false;
  int64_t threads = matrices.getThreads();
  int64_t queries = matrices.getTile(AttentionMatricesAttr::Queries);
  int64_t keys = matrices.getTile(AttentionMatricesAttr::Keys);
  // Each thread must get whole vectors of one query's softmax weights.
  return threads % queries == 0 && keys % (threads / queries * kHalvesPerVector) == 0 &&
         keys % shape[MatricesAttr::K] == 0 &&
         fits(target, threads, sharedBytes(matrices, *work.attention));
}

} // namespace

bool applies(Attribute schedule, const Workload &work, const CompileOptions &options) {
  return visitSchedule(schedule, [&](auto typed) { return suits(typed, work, options); });
}

std::optional<Shape> matrixShape(const Target &target) {
  std::optional<Shape> best;
  for (const auto &offered : target.matrixShapes) {
    Shape shape = {offered->m, offered->n, offered->k};
    if (offered->operand == schema::DataType::F16 &&
        offered->accumulator == schema::DataType::F32 &&
        llvm::all_of(shape, [](int64_t extent) { return extent % kHalvesPerVector == 0; }) &&
        (!best || product(shape) > product(*best)))
      best = shape;
  }
  return best;
}

int64_t usableSubgroupSize(const Target &target) {
  bool isUsable = hasFeatures(target, {Feature::SubgroupArithmetic, Feature::FixedSubgroupSize});
  return isUsable ? target.subgroupSize : 0;
}

} // namespace pumice::schedule
