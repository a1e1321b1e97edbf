#include "pumice/Graph/Analysis/ResolveAccess.h"

namespace pumice::graph {

std::optional<int64_t> ResolvedAccess::axisAlong(int64_t variable) const {
  const Index *found = llvm::find(coordinates, getAffineDimExpr(variable, source.getContext()));
  return found == coordinates.end() ? std::nullopt : std::optional(found - coordinates.begin());
}

ResolvedAccess resolveAccess(const Access &access, ArrayRef<Index> point, const IndexSpace *space) {
  assert(access.gathers.empty() && "a gather's coordinates are not index expressions");
  Coordinates coordinates = compose(access.coordinates, point);
  if (space)
    coordinates = space->simplify(coordinates);
  ResolvedAccess resolved = resolveAccess(access.source, coordinates, space);
  if (access.fill)
    resolved.paddings.insert(resolved.paddings.begin(),
                             {access.fill, access.paddedBounds(coordinates)});
  return resolved;
}

ResolvedAccess resolveAccess(Value tensor, ArrayRef<Index> coordinates, const IndexSpace *space) {
  if (!isView(tensor.getDefiningOp()))
    return {tensor, Coordinates(coordinates)};
  return resolveAccess(tensor.getDefiningOp<Computation>().define().accesses[0], coordinates,
                       space);
}

ResolvedAccess resolveWhole(Value tensor) {
  IndexSpace space(tensor.getContext(), shapeOf(tensor));
  return resolveAccess(tensor, axisVariables(tensor.getContext(), rankOf(tensor)), &space);
}

ResolvedAccess resolveOperand(Computation op, size_t access) {
  Definition definition = op.define();
  auto domain = joined<Shape>(shapeOf(op->getResult(0)), definition.reduction.bounds());
  IndexSpace space(op.getContext(), domain);
  return resolveAccess(definition.accesses[access],
                       axisVariables(op.getContext(), std::ssize(domain)), &space);
}

Value resolveSource(Value tensor, function_ref<bool(Operation *)> stopsAt) {
  Operation *op = tensor.getDefiningOp();
  return isView(op) && !(stopsAt && stopsAt(op)) ? resolveSource(op->getOperand(0), stopsAt)
                                                 : tensor;
}

} // namespace pumice::graph
