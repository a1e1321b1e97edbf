#include "pumice/Graph/Analysis/Attention.h"

#include "pumice/Graph/Analysis/Matching.h"

namespace pumice::graph {

bool isSoftmaxMaximum(ReduceOp maximum) {
  auto shifted = onlyUserOf<MapOp>(maximum);
  MapOp powers = shifted && mapOf(shifted, Function::Sub) ? onlyUserOf<MapOp>(shifted) : nullptr;
  if (!powers || !mapOf(powers, Function::Exp) || maximum.getCombiner() != Function::Max ||
      shifted.getOperand(0) != maximum.getInput())
    return false;
  auto isSum = [&](Operation *op) {
    auto sum = dyn_cast_if_present<ReduceOp>(op);
    return sum && sum.getCombiner() == Function::Add && sum.getInput() == powers &&
           sum.getAxes() == maximum.getAxes();
  };
  return llvm::all_of(powers->getUsers(), [&](Operation *user) {
    auto quotient = dyn_cast<MapOp>(user);
    return isSum(user) || (quotient && quotient.getFunction() == Function::Div &&
                           isSum(quotient.getOperand(1).getDefiningOp()));
  });
}

std::optional<Attention> Attention::of(GroupOp group) {
  if (group.getKind() != GroupKind::Attention)
    return std::nullopt;
  Attention attention;
  for (Operation &op : *group.getBody()) {
    std::optional<Role> role = roleOf(&op);
    if (role == Role::QueryKey)
      attention.queryKey = cast<MatMulOp>(op);
    if (role == Role::Anchor)
      attention.output = cast<MatMulOp>(op);
    // Kernels keep scores in f32, where rounding them would only take time.
    if (role == Role::QueryKey || role == Role::Scores)
      attention.scores = skipFloatCasts(op.getResult(0));
    attention.floorsSum |= role == Role::SumFloor;
    attention.dropsNaN |= role == Role::NanGuard;
  }
  return attention;
}

} // namespace pumice::graph
