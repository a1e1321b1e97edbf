#include "Scalars.h"

#include "pumice/Graph/Constants/Constants.h"

namespace pumice::onnx {
namespace {

/// Bounds the recursion. Further back, an element is simply read from its tensor.
constexpr int kMaxDepth = 48;
/// Arithmetic on a larger tensor is no shape arithmetic, and is not repeated for one element.
constexpr int64_t kMaxElementsToRepeat = 64;

/// Whether an access reads its source and not the padding, or nothing if only a run can tell.
std::optional<bool> isInside(const graph::Access &access, ArrayRef<Index> point) {
  Coordinates at = compose(access.coordinates, point);
  std::optional<bool> inside = true;
  for (const Bound &bound : access.paddedBounds(at)) {
    Extent position(bound.index), room = bound.extent - position;
    if (position.range().max < 0 || room.range().max < 1)
      return false;
    if (position.range().min < 0 || room.range().min < 1)
      inside = std::nullopt;
  }
  return inside;
}

} // namespace

Value Scalars::extract(graph::Builder &g, Value tensor, ArrayRef<Index> point, int depth) {
  Key key = {tensor.getAsOpaquePointer()};
  for (Index coordinate : point)
    key.push_back(coordinate.getAsOpaquePointer());
  if (auto known = elements.find(key); known != elements.end())
    return known->second;
  Operation *op = tensor.getDefiningOp();
  Value scalar = op && depth < kMaxDepth ? rebuild(g, op, point, depth + 1) : Value();
  return elements[key] = unique(scalar ? scalar : g.view(tensor, {}, point));
}

Value Scalars::rebuild(graph::Builder &g, Operation *op, ArrayRef<Index> point, int depth) {
  auto map = dyn_cast<graph::MapOp>(op);
  if (map ? extentsOf(map.getResult()).count().bound() > kMaxElementsToRepeat
          : !graph::isView(op) && !isa<graph::ConcatOp, graph::GatherOp>(op))
    return {};
  graph::Definition definition = cast<graph::Computation>(op).define();
  if (isa<graph::ConcatOp>(op)) {
    for (const graph::Access &access : definition.accesses)
      if (isInside(access, point).value_or(false))
        return read(g, access, point, depth);
    return {};
  }
  if (!map)
    return read(g, definition.accesses[0], point, depth);

  Values arguments = llvm::map_to_vector(definition.accesses, [&](const graph::Access &access) {
    return read(g, access, point, depth);
  });
  if (TypedAttr holds = graph::literalOf(arguments[0]);
      holds && definition.body == Function::Select)
    return arguments[cast<IntegerAttr>(holds).getValue().isZero() ? 2 : 1];
  return g.map(definition.body, arguments, elementTypeOf(map));
}

Value Scalars::read(graph::Builder &g, const graph::Access &access, ArrayRef<Index> point,
                    int depth) {
  IndexSpace space(g.getContext());
  Coordinates at = space.simplify(compose(access.coordinates, point));
  if (access.fill) {
    std::optional<bool> inside = isInside(access, point);
    if (!inside.value_or(false))
      return inside ? g.scalar(access.fill) : Value();
  }
  for (const graph::Access::Gather &gather : access.gathers) {
    std::optional<Extents> index = graph::sizesOf(
        extract(g, gather.indices, space.simplify(compose(gather.coordinates, point)), depth));
    if (!index || !index->areFixed())
      return {};
    Extent position = index->front();
    if (position.bound() < 0)
      position = position + extentsOf(access.source)[gather.axis];
    at[gather.axis] = position.toIndex(g.getContext());
  }
  return extract(g, access.source, at, depth);
}

Value Scalars::unique(Value scalar) {
  Operation *op = scalar.getDefiningOp();
  if (!isa_and_present<graph::ConstantOp, graph::IndexOp, graph::MapOp>(op))
    return scalar;
  Key key = {scalar.getType().getAsOpaquePointer()};
  for (StringRef name : {"value", "map", "function"})
    key.push_back(op->getAttr(name).getAsOpaquePointer());
  for (Value operand : op->getOperands())
    key.push_back(operand.getAsOpaquePointer());
  return scalars.try_emplace(key, scalar).first->second;
}

} // namespace pumice::onnx
