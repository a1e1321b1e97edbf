#include "AttentionKernel.h"

#include "pumice/Graph/Analysis/Matching.h"

namespace pumice::codegen {
namespace {

using namespace kernel;

/// Evaluates the inputs of the ops between the first contraction and `tensor`.
void loadScoreInputs(AttentionKernel &kernel, Value tensor, ArrayRef<Index> coordinates) {
  if (!kernel.attention.isScoring(tensor))
    kernel.group.at(tensor, coordinates);
  else if (tensor.getDefiningOp() != kernel.attention.queryKey)
    for (const graph::Access &access : tensor.getDefiningOp<graph::Computation>().define().accesses)
      loadScoreInputs(kernel, access.source, compose(access.coordinates, coordinates));
}

/// Returns where a float is minus infinity whatever the products are, or null if that is never
/// known.
Val findMasked(AttentionKernel &kernel, Value tensor, ArrayRef<Index> coordinates) {
  auto &k = kernel.k;
  if (!isa<FloatType>(elementTypeOf(tensor)))
    return {};
  if (graph::literalOf(tensor))
    return graph::isLiteral(tensor, -HUGE_VAL) ? k.constant(k.i1, 1) : Val();
  if (!kernel.attention.isScoring(tensor))
    return equal(kernel.group.at(tensor, coordinates), -HUGE_VAL);
  graph::Definition definition = tensor.getDefiningOp<graph::Computation>().define();
  auto inOperand = [&](size_t number) {
    const graph::Access &access = definition.accesses[number];
    return findMasked(kernel, access.source, compose(access.coordinates, coordinates));
  };
  if (definition.body == graph::Function::Cast)
    return inOperand(0);
  bool isSelect = definition.body == graph::Function::Select &&
                  !kernel.attention.isScoring(definition.accesses[0].source);
  if (!isSelect && definition.body != graph::Function::Add)
    return {};
  Val a = inOperand(isSelect ? 1 : 0), b = inOperand(isSelect ? 2 : 1);
  if (!a && !b)
    return {};
  a = a ? a : k.constant(k.i1, 0);
  b = b ? b : k.constant(k.i1, 0);
  if (!isSelect)
    return a | b;
  Val condition = kernel.group.read(definition.accesses[0], coordinates);
  return (condition & a) | ((condition ^ 1) & b);
}

} // namespace

void AttentionKernel::launch(int64_t threads, const Extent &groups, int64_t subgroupSize,
                             function_ref<void(Index)> body) {
  k.launch(threads, groups * splits(), subgroupSize, maxGroups, [&](Index id) {
    split = id % splits();
    body(id.floorDiv(splits()));
  });
}

void AttentionKernel::launchTiles(int64_t threads, int64_t height, int64_t heads,
                                  int64_t subgroupSize,
                                  function_ref<void(const Coordinates &)> body) {
  Extents batch = attention.batch();
  if (heads > 1)
    batch.back() = floorDiv(batch.back(), heads);
  Extent tiles = ceilDiv(attention.queries() * heads, height);
  // With a causal mask the last queries have the most work, so their workgroups start first.
  bool isCausal = causalBound.has_value();
  Extents grid = isCausal ? Extents{tiles, batch.count()} : Extents{batch.count(), tiles};
  launch(threads, tiles * batch.count(), subgroupSize, [&](Index id) {
    Coordinates at = k.delinearize(id, grid);
    Index tile = isCausal ? k.clamp(-at[0] + (tiles - 1), tiles.bound()) : at[1];
    Coordinates head = k.delinearize(at[isCausal ? 1 : 0], batch);
    if (heads > 1)
      head.back() = head.back() * heads;
    body(joined<Coordinates>(head, tile * height));
  });
}

graph::Access AttentionKernel::accessOf(Operand operand) const {
  graph::MatMulOp op = operand == Operand::Values ? attention.output : attention.queryKey;
  return op.define().accesses[operand == Operand::Queries ? 0 : 1];
}

TileLoader::Source AttentionKernel::sourceOf(Operand operand, ArrayRef<Index> row, Index key,
                                             Index feature) const {
  if (operand == Operand::Values)
    return {joined<Coordinates>(row, {feature, key})};
  return {joined<Coordinates>(row, {key, feature}), {{feature, attention.keySize()}}};
}

TileLoader::Source AttentionKernel::queryAt(Coordinates row, Index feature) const {
  row.back() = k.clamp(row.back(), attention.queries().bound());
  return sourceOf(Operand::Queries, row, k.space.constant(0), feature);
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

void AttentionKernel::skipBlocksBefore(ArrayRef<Index> row, int64_t blockSize) {
  if (window)
    firstBlock = k.clamp(max(k.emit(row.back() + *window), 0), attention.keys().bound() + 1)
                     .floorDiv(blockSize);
}

Index AttentionKernel::countOwn(Index blocks) {
  if (window)
    blocks = k.clamp(max(k.emit(blocks - firstBlock), 0), attention.keys().bound() + 1);
  return (blocks - split + (splits() - 1)).floorDiv(splits());
}

Val AttentionKernel::areMasked(ArrayRef<Index> row, Index firstKey) {
  return findMasked(*this, attention.scores, joined<Coordinates>(row, firstKey + k.component()));
}

void AttentionKernel::prepareScores(ArrayRef<Index> row, Index firstKey) {
  loadScoreInputs(*this, attention.scores, joined<Coordinates>(row, firstKey + k.component()));
}

Val AttentionKernel::scoresOf(ArrayRef<Index> row, Index firstKey, Val products) {
  Index keys = firstKey + k.component();
  group.bind(attention.queryKey, products);
  Val scores = group.at(attention.scores, joined<Coordinates>(row, keys));
  return select(k.mask(Bound{keys, attention.keys()}), scores, -HUGE_VAL);
}

Val AttentionKernel::visibleScoresOf(ArrayRef<Index> row, Index firstKey, Val products) const {
  Coordinates at = joined<Coordinates>(row, firstKey + k.component());
  Evaluator visible = group;
  visible.bind(attention.queryKey->getResult(0), products);
  if (causalBound)
    visible.provide(causalBound->comparison, [&](ArrayRef<Index> wanted) {
      // The comparison may also serve another mask, at other coordinates.
      Coordinates own = k.space.simplify(compose(causalBound->comparisonCoordinates, at));
      return k.space.simplify(wanted) == own ? k.constant(k.i1, causalBound->outcome ? 0 : 1)
                                             : group.at(causalBound->comparison, wanted);
    });
  return k.vec4(visible.at(attention.scores, at));
}

void AttentionKernel::storeOutput(ArrayRef<Index> row, Index feature, Val output, Val sum,
                                  Val condition) {
  Val result = output * (1 / (attention.floorsSum ? max(sum, 1) : sum));
  if (attention.dropsNaN)
    result = select(less(0, sum), result, 0);
  result = select(k.mask(Bound{k.space.constant(0), attention.keys()}), result, 0);
  group.bind(attention.output, result);

  Coordinates at = joined<Coordinates>(row, feature + k.component());
  Val exists = k.mask(boundsOf(row, rowExtents));
  if (condition)
    exists = exists ? exists & condition : condition;
  k.when(exists, [&] { group.storeResult(at, group.resultAt(at)); });
}

Coordinates AttentionKernel::partialAt(Index ofSplit, ArrayRef<Index> row, Index feature) const {
  return inSplit(ofSplit, joined<Coordinates>(row, feature ? feature + kComponents + k.component()
                                                           : k.component()));
}

void AttentionKernel::finish(ArrayRef<Index> row, Index feature, Val output, Val statistics,
                             Val condition) {
  if (!partials)
    return storeOutput(row, feature, output, statistics[1], condition);
  k.when(condition, [&] {
    k.store(partials, partialAt(split, row, feature), output);
    k.when(k.mask(Bound{feature, 1}),
           [&] { k.store(partials, partialAt(split, row, Index()), statistics); });
  });
}

} // namespace pumice::codegen
