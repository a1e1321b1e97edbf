#include "Cost.h"

#include "pumice/Graph/IR/Layout.h"

namespace pumice::codegen {
namespace {

Extent countOperations(graph::Computation op) {
  graph::Definition definition = op.define();
  bool computes = definition.body != graph::Function::Cast && !isa<graph::ConcatOp>(op);
  int64_t each = (computes ? 1 : 0) + (definition.reduction.empty() ? 0 : 1);
  return extentsOf(op->getResult(0)).count() * definition.reduction.count() * each;
}

/// Counts the elements read from an input. A slice or a gather reads no more than it returns.
Extent countReads(BlockArgument input) {
  Extent all = extentsOf(input).count();
  Operation *reader = *input.user_begin();
  if (!input.hasOneUse() || !isa<graph::ViewOp, graph::GatherOp>(reader))
    return all;
  Extent some = extentsOf(reader->getResult(0)).count();
  return some.bound() < all.bound() ? some : all;
}

} // namespace

Extents costOf(graph::GroupOp group) {
  Extent operations = 0, bytes = 0;
  for (Value result : group.getResults())
    bytes = bytes + extentsOf(result).count() * Layout::of(result).getElementBytes();
  for (auto op : group.getBody()->getOps<graph::Computation>())
    operations = operations + countOperations(op);
  for (auto [outer, input] : llvm::zip_equal(group.getInputs(), group.getBody()->getArguments()))
    if (!input.use_empty())
      bytes = bytes + countReads(input) * Layout::of(outer).getElementBytes();
  return {operations, bytes};
}

Extents costOfCombining(graph::GroupOp group, Value partials) {
  Extent additions = extentsOf(group).count() * shapeOf(partials)[0];
  return {additions, additions * Layout::of(partials).getElementBytes()};
}

} // namespace pumice::codegen
