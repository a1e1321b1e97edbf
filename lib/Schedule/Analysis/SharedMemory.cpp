#include "pumice/Schedule/Analysis/SharedMemory.h"

#include "pumice/Schedule/Analysis/Separable.h"
namespace pumice::schedule {
namespace {

using enum MatricesAttr::Axis;

constexpr int64_t kFloatBytes = 4;
/// Shared memory serves this many adjacent vectors at once.
constexpr int64_t kBankVectors = 8;
/// The fragments that a subgroup stores in one round of the epilogue. Eight subgroups need 32 KiB.
constexpr int64_t kRoundFragments = 4;

} // namespace

int64_t sharedBytes(TilesAttr schedule, const Workload &work) {
  int64_t line = schedule.getRows() * schedule.getThreads() * kVectorBytes;
  if (work.anchor && schedule.getSplit() > 1)
    return line * schedule.getTexels();
  return sharesDepthwise(schedule, work) ? line : 0;
}

int64_t sharedBytes(RowsAttr schedule) {
  return schedule.getTeam() > 1 ? schedule.getThreads() * kVectorBytes : 0;
}

Index SharedTile::spread(Index line) const {
  if (vectors == 1 || vectors >= kBankVectors || kBankVectors % vectors != 0)
    return line;
  int64_t together = kBankVectors / vectors;
  return line.floorDiv(kBankVectors) * kBankVectors + line % together * vectors +
         (line % kBankVectors).floorDiv(together);
}

std::array<SharedTile, 2> operandTiles(MatricesAttr schedule, const Contraction &problem,
                                       bool isLhsAlongK, bool isRhsAlongK) {
  auto tileOf = [&](MatricesAttr::Axis outer, bool isAlongK, int64_t start) -> SharedTile {
    if (problem.packing > 1) {
      // A fragment must start at a vector, so a short one leaves the rest of its vector unused.
      int64_t words = std::min(schedule.getShape()[K] / problem.packing, kComponents);
      return {start, schedule.getTile(outer), schedule.getTile(K) / problem.packing / words, words};
    }
    return {start, schedule.getTile(isAlongK ? outer : K),
            schedule.getTile(isAlongK ? K : outer) / kHalvesPerVector};
  };
  SharedTile lhs = tileOf(M, isLhsAlongK, 0);
  return {lhs, tileOf(N, isRhsAlongK, lhs.end())};
}

int64_t roundFragments(MatricesAttr schedule) {
  ArrayRef<int64_t> fragments = schedule.getFragments();
  return std::gcd(fragments[M], std::max<int64_t>(kRoundFragments / fragments[N], 1));
}

SharedTile accumulatorTile(MatricesAttr schedule) {
  return {0, schedule.getSubgroups()[M] * roundFragments(schedule) * schedule.getShape()[M],
          schedule.getTile(N) / kComponents};
}

int64_t sharedVectors(MatricesAttr schedule, const std::array<SharedTile, 2> &operands) {
  return std::max(countBuffers(schedule) * operands[N].end(), partialSums(schedule).size());
}

int64_t sharedBytes(MatricesAttr schedule, const Contraction &problem) {
  // The operands' layouts are not known yet.
  int64_t most = 0;
  for (bool lhs : {false, true})
    for (bool rhs : {false, true})
      most = std::max(most, sharedVectors(schedule, operandTiles(schedule, problem, lhs, rhs)));
  return most * kVectorBytes;
}

MatrixAttentionTiles::MatrixAttentionTiles(AttentionMatricesAttr schedule,
                                           const graph::Attention &attention) {
  ArrayRef<int64_t> shape = schedule.getShape();
  int64_t rows = schedule.getTile(AttentionMatricesAttr::Queries);
  int64_t columns = schedule.getTile(AttentionMatricesAttr::Keys);
  int64_t depth = roundUp(attention.keySize(), shape[K]),
          width = roundUp(attention.valueSize(), shape[N]);
  queries = {0, rows, depth / kHalvesPerVector};
  weightVectors = columns / kHalvesPerVector;
  scores = {0, rows, std::max(columns / kComponents, weightVectors + shape[N] / kComponents)};
  output = {0, rows, width / kComponents};
  keys = {std::max(queries.end(), scores.end()), columns, depth / kHalvesPerVector};
  values = {keys.start, columns, width / kHalvesPerVector};
}

int64_t sharedBytes(AttentionMatricesAttr schedule, const graph::Attention &attention) {
  // Besides the tiles, each thread has a float.
  return MatrixAttentionTiles(schedule, attention).size() * kVectorBytes +
         roundUp(schedule.getThreads() * kFloatBytes, kVectorBytes);
}

bool storesPairs(ArrayRef<int64_t> subgroups, ArrayRef<int64_t> fragments,
                 const Contraction &problem) {
  // With fewer pairs than subgroups along K, some of those would have nothing to store.
  return fragments[N] % 2 == 0 && problem.n % (2 * kComponents) == 0 &&
         subgroups[K] <= fragments[M] * fragments[N];
}

DirectTiles::DirectTiles(DirectMatricesAttr schedule) {
  ArrayRef<int64_t> subgroups = schedule.getSubgroups(), fragments = schedule.getFragments();
  steps = subgroups[K] * fragments[K];
  outputs = 2 * fragments[M] * fragments[N];
  bufferSize = schedule.getStaged() ? subgroups[M] * fragments[M] * steps * kStepSize : 0;
  partialSums = {1, subgroups[K], subgroups[M] * subgroups[N] * outputs * kFragmentThreads};
}

SubgroupAttentionTiles::SubgroupAttentionTiles(AttentionSubgroupsAttr schedule,
                                               const graph::Attention &attention) {
  using enum AttentionSubgroupsAttr::Axis;
  auto vectorsOf = [](int64_t size) { return roundUp(size, kFragmentSide) / kHalvesPerVector; };
  queries = {0, schedule.getTile(Queries), vectorsOf(attention.keySize())};
  keys = {0, schedule.getTile(Keys), queries.vectors};
  values = {keys.end(), keys.lines, vectorsOf(attention.valueSize())};
  int64_t records = schedule.getThreads() * schedule.getFragments()[Queries] * (values.vectors + 2);
  size = std::max({queries.end(), countBuffers(schedule) * values.end(),
                   schedule.getSubgroups()[Keys] > 1 ? records : 0});
}

int64_t sharedBytes(AttentionSubgroupsAttr schedule, const graph::Attention &attention) {
  return SubgroupAttentionTiles(schedule, attention).size * kVectorBytes;
}

Teams teamsOf(VectorsAttr schedule) {
  return {schedule.getThreads(), schedule.getTeam(), schedule.getSubgroupSize()};
}

int64_t vec4sAcross(VectorsAttr schedule) {
  return teamsOf(schedule).count() * schedule.getColumns() / kComponents;
}

Pieces::Pieces(const Workload &work, Precision precision)
    : vec4s(std::min(elementsPerLoad(work, precision) / kComponents,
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
  for (graph::Computation op : work.prologue) {
    PrologueReduction reduction(op, schedule);
    size += reduction.teams.partialResults(reduction.resultLayout.getTexelCount()).size();
  }
  if (schedule.getStaged())
    size += Pieces(work, precision).stagedSize(schedule.getRows());
  return size * kVectorBytes;
}

int64_t vec4sInSlice(AttentionTeamsAttr schedule, int64_t features) {
  return ceilDiv(features, schedule.getSlices() * kComponents);
}

AttentionPartials::AttentionPartials(AttentionTeamsAttr schedule,
                                     const graph::Attention &attention) {
  int64_t rows = schedule.getRows(), slices = schedule.getSlices(), parts = schedule.getParts();
  int64_t allParts = schedule.getThreads() / slices;
  products = {rows * schedule.getKeys() / kComponents, slices, allParts, oddStride(allParts)};
  records = {allParts / parts * rows, parts,
             vec4sInSlice(schedule, attention.valueSize()) * slices + 1};
}

int64_t AttentionPartials::size() const {
  PartialResults last = records;
  while (last.parts > 1)
    last = last.nextRound();
  return std::max(products.parts > 1 ? products.size() : 0, last.start);
}

AttentionWeights::AttentionWeights(AttentionTilesAttr schedule) : rows(schedule.getRows()) {
  int64_t columns = schedule.getColumns(), teams = schedule.getThreads() / columns;
  statistics = {ceilDiv(rows, kComponents), columns, teams, oddStride(teams)};
  weights = {statistics.size(), teams * rows, columns};
}

} // namespace pumice::schedule
