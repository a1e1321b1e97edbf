#include "pumice/Graph/Analysis/ResolveAccess.h"

namespace pumice::graph {

std::optional<int64_t> ResolvedAccess::axisAt(Index index) const {
  const Index *found = llvm::find(coordinates, index);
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

Value resolveSource(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  return isView(op) ? resolveSource(op->getOperand(0)) : tensor;
}

} // namespace pumice::graph
