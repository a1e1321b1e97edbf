#include "Evaluator.h"

namespace pumice::schedule {

using namespace kernel;
using graph::Access;

Val Evaluator::at(Value tensor, ArrayRef<Index> coordinates) {
  if (Val value = bound.lookup(tensor))
    return value;
  Coordinates simplified = k.space.simplify(coordinates);
  SmallVector<const void *> key = {tensor.getAsOpaquePointer()};
  for (Index coordinate : simplified)
    key.push_back(coordinate.getAsOpaquePointer());
  Val &value = built[key];
  if (!value || !isVisible(value))
    value = compute(tensor, simplified);
  return value;
}

bool Evaluator::isVisible(Val value) const {
  return value.getParentRegion()->isAncestor(k.getOpBuilder().getInsertionBlock()->getParent());
}

Val Evaluator::compute(Value tensor, ArrayRef<Index> coordinates) {
  if (auto argument = dyn_cast<BlockArgument>(tensor))
    return k.load(arguments[argument.getArgNumber()], coordinates);
  if (TypedAttr literal = graph::literalOf(tensor))
    return k.constant(literal);
  graph::Definition definition = tensor.getDefiningOp<graph::Computation>().define();
  return bodyAt(definition, elementTypeOf(tensor), coordinates);
}

Val Evaluator::bodyAt(const graph::Definition &definition, Type type, ArrayRef<Index> point) {
  Vals elements;
  for (const Access &access : definition.accesses)
    elements.push_back(read(access, point));
  if (definition.body == graph::Function::Cast)
    return convertElement(elements[0], elementTypeOf(definition.accesses[0].source), type);
  if (graph::arityOf(definition.body) != 2)
    return applyFunction(definition.body, type, elements);
  Val result = elements[0];
  for (Val element : llvm::drop_begin(elements))
    result = applyFunction(definition.body, type, {result, element});
  return result;
}

Val Evaluator::read(const Access &access, ArrayRef<Index> point) {
  if (access.gather)
    return gather(access, point);
  Coordinates coordinates = compose(access.coordinates, point);
  Val value = at(access.source, coordinates);
  if (!access.fill)
    return value;
  return select(k.mask(access.paddedBounds(coordinates)), value, k.constant(access.fill));
}

Val Evaluator::gather(const Access &access, ArrayRef<Index> point) {
  const Access::Gather &gather = *access.gather;
  Val index = at(gather.indices, compose(gather.coordinates, point));
  if (elementTypeOf(index) == k.i64)
    index = index.convert<arith::TruncIOp>(k.i32);
  int64_t extent = shapeOf(access.source)[gather.axis];
  index = select(less(index, 0), index + static_cast<double>(extent), index);

  auto element = [&](Coordinates coordinates, Val position) {
    Type indexType = k.getOpBuilder().getIndexType();
    coordinates[gather.axis] = k.clamp(position.convert<arith::IndexCastOp>(indexType), extent);
    return at(access.source, coordinates);
  };
  Coordinates coordinates = compose(access.coordinates, point);
  if (!index.isVector())
    return element(coordinates, index);
  return k.vector(kLanes,
                  [&](int64_t lane) { return element(k.atLane(coordinates, lane), index[lane]); });
}

void Evaluator::prepareEpilogue(Value anchor, ArrayRef<Index> coordinates) {
  DenseSet<Value> epilogue = {anchor};
  auto isInEpilogue = [&](Value value) { return epilogue.contains(value); };
  for (auto op : anchor.getParentBlock()->getOps<graph::MapOp>()) {
    if (llvm::none_of(op.getInputs(), isInEpilogue))
      continue;
    epilogue.insert(op);
    for (const Access &access : op.define().accesses)
      if (!isInEpilogue(access.source))
        read(access, coordinates);
  }
}

Val Evaluator::halvesAt(const Access &access, ArrayRef<Index> point, const Bounds &bounds,
                        Index eight) {
  if (Val words = loadHalves(access, Coordinates(point), bounds, eight))
    return words;
  Vals words;
  for (Index lanes : {k.lane(), k.lane() + kLanes}) {
    Bounds inLanes = bounds;
    for (Bound &bound : inLanes)
      bound.index = bound.index.replace(eight, lanes);
    Val floats = k.texel(read(access, substitute(point, eight, lanes)));
    words.append(packHalves(select(k.mask(inLanes), floats, 0)));
  }
  return k.vector(words);
}

/// One 16-byte load, if the access leads through views to eight adjacent halves of a buffer.
Val Evaluator::loadHalves(Access access, Coordinates point, Bounds bounds, Index eight) {
  constexpr int64_t kHalves = 8;
  while (true) {
    point = k.space.simplify(compose(access.coordinates, point));
    if (access.fill && !cast<FloatAttr>(access.fill).getValue().isZero())
      return {};
    bounds.append(access.paddedBounds(point));
    if (!graph::isView(access.source.getDefiningOp()))
      break;
    access = access.source.getDefiningOp<graph::Computation>().define().accesses[0];
  }
  auto argument = dyn_cast<BlockArgument>(access.source);
  if (!argument)
    return {};
  Value buffer = arguments[argument.getArgNumber()];
  Layout layout = Layout::of(buffer);
  Index offset = layout.offsetOf(k.space, point);
  Index position = k.space.simplify(offset.floorDiv(kHalves));
  if (layout.isImage() || !layout.getStorage().isF16() || layout.getTexelCount() % 2 != 0 ||
      k.space.simplify(offset % kHalves) != eight || dependsOn(position, eight))
    return {};
  for (Bound &bound : bounds) {
    if (!k.isUniform(bound, eight))
      return {};
    bound.index = bound.index.replace(eight, k.space.constant(0));
  }
  Val words =
      k.read(buffer, k.clamp(position, layout.getTexelCount() / 2), VectorType::get(4, k.i32));
  return select(k.mask(bounds), words, 0);
}

} // namespace pumice::schedule
