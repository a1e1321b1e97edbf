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

/// Counts the elements that a group reads of one of its values. A slice or a gather reads no more
/// than is read of its own result, a dequantization the same share of each operand as of its
/// result, and a strided window no more than it has taps.
Extent countReads(Value value) {
  Extent all = extentsOf(value).count(), some = 0;
  for (OpOperand &use : value.getUses()) {
    Operation *reader = use.getOwner();
    bool isData = use.getOperandNumber() == 0;
    if (isa<graph::DequantizeOp>(reader)) {
      Value result = reader->getResult(0);
      some =
          some + ceilDiv(countReads(result), std::max<int64_t>(sizeOf(result) / sizeOf(value), 1));
    } else if (isData && (graph::isView(reader) || isa<graph::GatherOp>(reader))) {
      some = some + countReads(reader->getResult(0));
    } else if (isData && isa<graph::ConvOp, graph::PoolOp>(reader)) {
      Extents result = extentsOf(reader->getResult(0));
      Extents window = cast<graph::Computation>(reader).define().reduction;
      result[1] = extentsOf(value)[1];
      some = some + result.count() * window.part(0, result.size() - 2).count();
    } else {
      return all;
    }
  }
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
