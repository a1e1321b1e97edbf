#include "pumice/Graph/Analysis/Experts.h"

#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/Analysis/ResolveAccess.h"
#include "pumice/Graph/IR/Quantization.h"
#include "pumice/Graph/Placement/Placement.h"

namespace pumice::graph {

bool picksMatrices(Operation *op) {
  auto gather = dyn_cast_if_present<GatherOp>(op);
  if (!gather || rankOf(gather.getInput()) != 3 || rankOf(gather) < 2 ||
      !gather.getAxes().equals({0}))
    return false;
  Value stack = gather.getInput();
  Access access = gather.define().accesses[0];
  Coordinates axes = axisVariables(op->getContext(), rankOf(gather));
  ArrayRef<Index> matrix = ArrayRef(axes).take_back(2);
  auto changesChoice = [&](Index axis) { return dependsOn(access.gathers[0].coordinates, axis); };
  return (isConstant(stack) || outerConstant(stack) || dequantizationBehind(stack)) &&
         ArrayRef(access.coordinates).take_back(2) == matrix &&
         llvm::none_of(matrix, changesChoice);
}

std::optional<int64_t> findExpertDepth(Operation *op) {
  if (!picksMatrices(op))
    return std::nullopt;
  Value matrices = skipOnlyUsers(op->getResult(0), isView);
  auto matmul = onlyUserOf<MatMulOp>(matrices);
  if (!matmul)
    return std::nullopt;
  std::optional<int64_t> axis =
      resolveOperand(matmul, matrices.use_begin()->getOperandNumber()).axisAlong(rankOf(matmul));
  int64_t inStack = axis ? *axis + 3 - rankOf(op->getResult(0)) : 0;
  return inStack > 0 ? std::optional(inStack) : std::nullopt;
}

Value skipExpertChoice(Value value) {
  Operation *op = value.getDefiningOp();
  return picksMatrices(op) ? op->getOperand(0) : value;
}

} // namespace pumice::graph
