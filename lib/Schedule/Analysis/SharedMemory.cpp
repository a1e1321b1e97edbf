#include "pumice/Schedule/Analysis/SharedMemory.h"

namespace pumice::schedule {
namespace {

using enum MatricesAttr::Axis;

constexpr int64_t kFloatBytes = 4;
/// Of a subgroup's sums, in one round of the epilogue. Eight subgroups then need 32 KiB.
constexpr int64_t kRoundFragments = 4;

} // namespace

int64_t sharedBytes(TilesAttr schedule, const Workload &work) {
  if (!work.anchor || schedule.getSplit() == 1)
    return 0;
  return schedule.getRows() * schedule.getTexels() * schedule.getThreads() * kVectorBytes;
}

int64_t sharedBytes(RowsAttr schedule) {
  return schedule.getTeam() > 1 ? schedule.getThreads() * kVectorBytes : 0;
}

SharedTile operandTile(MatricesAttr schedule, MatricesAttr::Axis outer, bool alongDepth,
                       int64_t start) {
  return {start, schedule.getTile(alongDepth ? outer : K),
          schedule.getTile(alongDepth ? K : outer) / kHalvesPerVector};
}

int64_t roundFragments(MatricesAttr schedule) {
  ArrayRef<int64_t> fragments = schedule.getFragments();
  return std::gcd(fragments[M], std::max<int64_t>(kRoundFragments / fragments[N], 1));
}

SharedTile accumulatorTile(MatricesAttr schedule) {
  ArrayRef<int64_t> subgroups = schedule.getSubgroups();
  return {0, subgroups[K] * subgroups[M] * roundFragments(schedule) * schedule.getShape()[M],
          schedule.getTile(N) / kComponents};
}

int64_t sharedBytes(MatricesAttr schedule) {
  // Whichever way the operands lie.
  int64_t operands = 0;
  for (MatricesAttr::Axis outer : {M, N})
    operands += std::max(operandTile(schedule, outer, /*alongDepth=*/true, 0).size(),
                         operandTile(schedule, outer, /*alongDepth=*/false, 0).size());
  return std::max(countBuffers(schedule) * operands, accumulatorTile(schedule).size()) *
         kVectorBytes;
}

AttentionTiles::AttentionTiles(AttentionMatricesAttr schedule, const graph::Attention &attention) {
  ArrayRef<int64_t> shape = schedule.getShape();
  int64_t rows = schedule.getTile(AttentionMatricesAttr::Queries);
  int64_t columns = schedule.getTile(AttentionMatricesAttr::Keys);
  int64_t depth = roundUp(attention.depth(), shape[K]),
          width = roundUp(attention.width(), shape[N]);
  queries = {0, rows, depth / kHalvesPerVector};
  weightVectors = columns / kHalvesPerVector;
  scores = {0, rows, std::max(columns / kComponents, weightVectors + shape[N] / kComponents)};
  mixed = {0, rows, width / kComponents};
  keys = {std::max(queries.end(), scores.end()), columns, depth / kHalvesPerVector};
  values = {keys.start, columns, width / kHalvesPerVector};
}

int64_t sharedBytes(AttentionMatricesAttr schedule, const graph::Attention &attention) {
  // Beside the slabs, each thread has a float.
  return AttentionTiles(schedule, attention).size() * kVectorBytes +
         roundUp(schedule.getThreads() * kFloatBytes, kVectorBytes);
}

Teams teamsOf(VectorsAttr schedule) {
  return {schedule.getThreads(), schedule.getTeam(), schedule.getSubgroupSize()};
}

int64_t vec4sAcross(VectorsAttr schedule) {
  return teamsOf(schedule).count() * schedule.getColumns() / kComponents;
}

Pieces::Pieces(const Workload &work, Precision precision)
    : vec4s(std::min(termsPerLoad(work, precision) / kComponents,
                     ceilDiv(work.reduction.back(), kComponents))),
      count(ceilDiv(work.reduction.back(), vec4s * kComponents)) {}

PrologueReduction::PrologueReduction(graph::Computation op, VectorsAttr schedule)
    : result(op->getResult(0)), definition(op.define()), extents(definition.reduction.bounds()),
      teams{schedule.getThreads(), 1, schedule.getSubgroupSize()} {
  int64_t axis = graph::contiguousAxis(result);
  if (auto reduce = dyn_cast<graph::ReduceOp>(*op); !reduce) {
    vectorAxis = extents.size() - 1;
  } else if (llvm::is_contained(reduce.getAxes(), axis)) {
    vectorAxis = llvm::find(reduce.getAxes(), axis) - reduce.getAxes().begin();
    axis = graph::innermostAxis(shapeOf(result));
  }
  if (vectorAxis)
    extents[*vectorAxis] = ceilDiv(extents[*vectorAxis], kComponents);
  resultLayout = Layout::packedAlong(shapeOf(result), Float32Type::get(op.getContext()), axis);
  // Neighbouring threads read adjacent vec4s.
  teams.areInterleaved = !vectorAxis;
  while (teams.size * 2 * resultLayout.getTexelCount() <= teams.threads &&
         teams.size < product(extents))
    teams.size *= 2;
}

int64_t sharedBytes(VectorsAttr schedule, const Workload &work, Precision precision) {
  int64_t size =
      teamsOf(schedule).partialResults(schedule.getRows() * vec4sAcross(schedule)).size();
  for (graph::Computation op : work.stages) {
    PrologueReduction reduction(op, schedule);
    size += reduction.teams.partialResults(reduction.resultLayout.getTexelCount()).size();
  }
  if (schedule.getStaged())
    size += Pieces(work, precision).stagedSize(schedule.getRows());
  return size * kVectorBytes;
}

int64_t texelsInSlice(AttentionTeamsAttr schedule, int64_t features) {
  return ceilDiv(features, schedule.getSlices() * kComponents);
}

TeamRecords::TeamRecords(AttentionTeamsAttr schedule, const graph::Attention &attention)
    : schedule(schedule), lineStride(oddStride(schedule.getThreads() / schedule.getSlices())),
      mixedTexels(texelsInSlice(schedule, attention.width()) * schedule.getSlices()),
      teams(schedule.getThreads() / (schedule.getSlices() * schedule.getParts())) {}

int64_t TeamRecords::size() const {
  int64_t lines = schedule.getRows() * schedule.getKeys() / kComponents * schedule.getSlices();
  int64_t records = 0;
  for (int64_t parts = schedule.getParts(); parts > 1; parts = partsAfterRound(parts))
    records += roundSize(parts);
  return std::max(schedule.getSlices() > 1 ? lines * lineStride : 0, records);
}

int64_t sharedBytes(AttentionTeamsAttr schedule, const graph::Attention &attention) {
  return TeamRecords(schedule, attention).size() * kVectorBytes;
}

} // namespace pumice::schedule
