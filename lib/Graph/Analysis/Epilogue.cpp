#include "pumice/Graph/Analysis/Epilogue.h"

#include "pumice/Graph/Fusion/FusionBudget.h"
#include "pumice/Graph/IR/Layout.h"

namespace pumice::graph {

Epilogue::Epilogue(Operation *first, bool gates) {
  auto earlier = [](Operation *a, Operation *b) { return a != b && a->isBeforeInBlock(b); };
  std::set<Operation *, decltype(earlier)> pending({first}, earlier);
  Value whole = first->getResult(0), half;
  while (!pending.empty() && ops.size() < FusionBudget::kMaxOps) {
    Operation *op = pending.extract(pending.begin()).value();
    if (gates && isa<MatMulOp>(first) && parityOf(op) &&
        extentsOf(op->getOperand(0)) == extentsOf(whole))
      half = op->getResult(0);
    else if (op != first && !isSameShapeMap(op, whole) && !(half && isSameShapeMap(op, half)))
      break;
    ops.push_back(op);
    if (pending.empty())
      ends.push_back(op);
    // Any other reader ends the search. Inserting it in `pending` might make MLIR renumber the
    // block.
    if (!llvm::all_of(op->getUsers(), llvm::IsaPred<MapOp, ViewOp>))
      break;
    pending.insert(op->user_begin(), op->user_end());
  }
  ops.erase(llvm::find(ops, ends.back()) + 1, ops.end());
}

std::optional<int64_t> parityOf(Operation *view) {
  auto op = dyn_cast<ViewOp>(view);
  if (!op || rankOf(op) == 0)
    return std::nullopt;
  Extents doubled = extentsOf(op);
  doubled.back() = doubled.back() * 2;
  if (!doubled.back().isFixed() || shapeOf(op).back() % kComponents != 0 ||
      doubled != extentsOf(op.getInput()))
    return std::nullopt;
  IndexSpace space(op.getContext(), shapeOf(op));
  for (int64_t parity : {0, 1}) {
    Coordinates at = axisVariables(op.getContext(), rankOf(op));
    at.back() = at.back() * 2 + parity;
    if (space.simplify(at) == space.simplify(op.getMap().getResults()))
      return parity;
  }
  return std::nullopt;
}

} // namespace pumice::graph
