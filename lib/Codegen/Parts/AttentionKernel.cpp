#include "AttentionKernel.h"

namespace pumice::codegen {
namespace {

using namespace kernel;

Coordinates extended(ArrayRef<Index> row, ArrayRef<Index> rest) {
  return llvm::to_vector(llvm::concat<const Index>(row, rest));
}

/// Evaluates the inputs of the ops between the first contraction and `tensor`.
void loadScoreInputs(AttentionKernel &kernel, Value tensor, ArrayRef<Index> coordinates) {
  if (!kernel.attention.isScoring(tensor))
    kernel.group.at(tensor, coordinates);
  else if (tensor.getDefiningOp() != kernel.attention.queryKey)
    for (const graph::Access &access : tensor.getDefiningOp<graph::Computation>().define().accesses)
      loadScoreInputs(kernel, access.source, compose(access.coordinates, coordinates));
}

} // namespace

graph::Access AttentionKernel::accessOf(Operand operand) const {
  graph::MatMulOp op = operand == Operand::Values ? attention.output : attention.queryKey;
  return op.define().accesses[operand == Operand::Queries ? 0 : 1];
}

TileLoader::Source AttentionKernel::sourceOf(Operand operand, ArrayRef<Index> row, Index key,
                                             Index feature) const {
  if (operand == Operand::Values)
    return {extended(row, {feature, key})};
  return {extended(row, {key, feature}), {{feature, attention.keySize()}}};
}

AttentionKernel::KeyRange AttentionKernel::visibleKeys(ArrayRef<Coordinates> rows) {
  Extent keys = attention.keys();
  if (!causalBound)
    return {keys.toIndex(work.context), keys.isFixed() ? Val() : max(k.emit(keys - 1), 0)};
  // An offset in a tensor may be any number, so it is clamped to keep the sum from overflowing.
  constexpr double kFar = 1 << 30;
  Val end = k.emit(Extent(0));
  for (const Coordinates &row : rows) {
    Val seen =
        min(k.emit(row.back()), k.emit(attention.queries() - 1)) + k.emit(causalBound->offset);
    if (causalBound->batchOffset) {
      Val offset = group.at(causalBound->batchOffset, compose(causalBound->batchCoordinates, row));
      seen = seen + min(max(offset, -kFar), kFar).convert<arith::IndexCastOp>(seen.getType());
    }
    end = max(end, seen);
  }
  end = min(end, k.emit(keys));
  return {k.clamp(end, keys.bound() + 1), max(end - 1, 0)};
}

Index AttentionKernel::clampKey(const KeyRange &range, Index key) {
  int64_t bound = attention.keys().bound();
  return range.last ? k.clamp(min(k.emit(key), range.last), bound) : k.clamp(key, bound);
}

void AttentionKernel::prepareScores(ArrayRef<Index> row, Index firstKey) {
  loadScoreInputs(*this, attention.scores, extended(row, firstKey + k.component()));
}

Val AttentionKernel::scoresOf(ArrayRef<Index> row, Index firstKey, Val products) {
  Index keys = firstKey + k.component();
  group.bind(attention.queryKey, products);
  Val scores = group.at(attention.scores, extended(row, keys));
  return select(k.mask(Bound{keys, attention.keys()}), scores, -HUGE_VAL);
}

void AttentionKernel::storeOutput(ArrayRef<Index> row, Index feature, Val output, Val sum,
                                  Val condition) {
  Val result = output * (1 / (attention.floorsSum ? max(sum, 1) : sum));
  if (attention.dropsNaN)
    result = select(less(0, sum), result, 0);
  result = select(k.mask(Bound{k.space.constant(0), attention.keys()}), result, 0);
  group.bind(attention.output, result);

  Coordinates at = extended(row, feature + k.component());
  Val exists = k.mask(boundsOf(row, rowExtents));
  if (condition)
    exists = exists ? exists & condition : condition;
  k.when(exists, [&] { group.storeResult(at, group.resultAt(at)); });
}

} // namespace pumice::codegen
