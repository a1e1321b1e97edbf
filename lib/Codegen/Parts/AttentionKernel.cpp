#include "AttentionKernel.h"

namespace pumice::codegen {
namespace {

using namespace kernel;

Coordinates extended(ArrayRef<Index> row, ArrayRef<Index> rest) {
  Coordinates point(row);
  llvm::append_range(point, rest);
  return point;
}

} // namespace

AttentionKernel::AttentionKernel(const KernelContext &context)
    : KernelContext(context), attention(*work.attention),
      causalBound(graph::CausalBound::of(attention)),
      extents(extentsOf(attention.scores).part(0, rankOf(attention.scores) - 1)), halves(k, group) {
}

AttentionKernel::Read AttentionKernel::readOf(Operand operand, ArrayRef<Index> row, Index key,
                                              Index feature) const {
  graph::MatMulOp op = operand == Operand::Values ? attention.mixture : attention.product;
  graph::Access access = op.define().accesses[operand == Operand::Queries ? 0 : 1];
  if (operand == Operand::Values)
    return {access, extended(row, {feature, key})};
  return {access, extended(row, {key, feature}), {{feature, attention.depth()}}};
}

Val AttentionKernel::texelOf(Operand operand, ArrayRef<Index> row, Index key, Index feature) {
  auto [access, point, exists] = readOf(operand, row, key, feature + k.component());
  Val texel = k.texel(group.at(access.source, compose(access.coordinates, point)));
  return select(k.mask(exists), texel, 0);
}

Val AttentionKernel::gateOperands(Operand operand, ArrayRef<Index> row, Index key, Index feature) {
  auto [access, point, exists] = readOf(operand, row, key, feature + halves.eight);
  return halves.read(access, point, exists);
}

AttentionKernel::Span AttentionKernel::spanOf(ArrayRef<Coordinates> rows) {
  Extent keys = attention.keys();
  Index all = keys.toIndex(work.context);
  if (!causalBound)
    return {all, keys.isFixed() ? Val() : max(k.emit(keys - 1), 0)};
  // A limit that the model gives may be any number.
  constexpr double kFar = 1 << 30;
  Val end = k.emit(Extent(0));
  for (const Coordinates &row : rows) {
    Val seen = min(k.emit(row.back()), k.emit(attention.queries() - 1)) + k.emit(causalBound->lead);
    if (causalBound->more) {
      Val more = group.at(causalBound->more, compose(causalBound->at, row));
      seen = seen + min(max(more, -kFar), kFar).convert<arith::IndexCastOp>(seen.getType());
    }
    end = max(end, seen);
  }
  end = min(end, k.emit(keys));
  return {k.clamp(end, keys.bound() + 1), max(end - 1, 0)};
}

Index AttentionKernel::within(const Span &span, Index key) {
  int64_t bound = attention.keys().bound();
  return span.last ? k.clamp(min(k.emit(key), span.last), bound) : k.clamp(key, bound);
}

void AttentionKernel::prepareScores(ArrayRef<Index> row, Index firstKey) {
  prepare(attention.scores, extended(row, firstKey + k.component()));
}

void AttentionKernel::prepare(Value tensor, ArrayRef<Index> coordinates) {
  if (!attention.isScoring(tensor))
    group.at(tensor, coordinates);
  else if (tensor != attention.product.getResult())
    for (const graph::Access &access : tensor.getDefiningOp<graph::Computation>().define().accesses)
      prepare(access.source, compose(access.coordinates, coordinates));
}

Val AttentionKernel::scoresOf(ArrayRef<Index> row, Index firstKey, Val products) {
  Index keys = firstKey + k.component();
  group.bind(attention.product, products);
  Val scores = group.at(attention.scores, extended(row, keys));
  return select(k.mask(Bound{keys, attention.keys()}), scores, -HUGE_VAL);
}

Val AttentionKernel::lowestPeak() {
  return k.constant(k.f32, std::numeric_limits<float>::lowest());
}

void AttentionKernel::finish(ArrayRef<Index> row, Index feature, Val mixed, Val sum,
                             Val condition) {
  Val result = mixed * (1 / (attention.floorsSum ? max(sum, 1) : sum));
  if (attention.dropsNaN)
    result = select(less(0, sum), result, 0);
  result = select(k.mask(Bound{k.space.constant(0), attention.keys()}), result, 0);
  group.bind(attention.mixture, result);

  Coordinates at = extended(row, feature + k.component());
  Val exists = k.mask(boundsOf(row, extents));
  if (condition)
    exists = exists ? exists & condition : condition;
  k.when(exists, [&] { group.storeResult(at, group.resultAt(at)); });
}

} // namespace pumice::codegen
