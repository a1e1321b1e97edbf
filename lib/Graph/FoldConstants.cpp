// map(constant, constant)       ->  constant, if it is small
// transpose(weight { ... })     ->  weight { transpose(...) }

#include "pumice/Graph/Constants.h"
#include "pumice/Passes.h"

namespace pumice {
namespace graph {
namespace {

/// A lazy expression repeats whatever its operands share, so its size needs a bound.
constexpr size_t kMaxLazyOps = 32;
/// Reductions are interpreted step by step; beyond this the device is the better place.
constexpr int64_t kMaxReductionWork = 1 << 20;

size_t expressionSize(Value value) {
  auto weight = value.getDefiningOp<WeightOp>();
  return weight ? weight.getBody()->getOperations().size() - 1 : 1;
}

/// Copies the constant, or the weight's expression.
Value cloneExpression(OpBuilder &builder, Value value) {
  auto weight = value.getDefiningOp<WeightOp>();
  if (!weight)
    return builder.clone(*value.getDefiningOp())->getResult(0);
  IRMapping copies;
  for (Operation &op : weight.getBody()->without_terminator())
    builder.clone(op, copies);
  return copies.lookup(weight.getRoot());
}

WeightOp deferToWeight(OpBuilder &builder, Operation *op) {
  auto weight = builder.create<WeightOp>(op->getLoc(), op->getResult(0).getType());
  OpBuilder::InsertionGuard guard(builder);
  builder.createBlock(&weight.getExpression());
  IRMapping copies;
  for (Value operand : op->getOperands())
    if (!copies.contains(operand))
      copies.map(operand, cloneExpression(builder, operand));
  builder.create<YieldOp>(op->getLoc(), builder.clone(*op, copies)->getResult(0));
  return weight;
}

/// What an op yields from operands without elements: nothing, its padding, or an empty reduction.
TypedAttr valueWithoutElements(Computation op) {
  Value result = op->getResult(0);
  auto isEmpty = [](Value value) { return sizeOf(value) == 0; };
  if (!isEmpty(result) && llvm::none_of(op->getOperands(), isEmpty))
    return {};
  if (auto pad = dyn_cast<PadOp>(*op))
    return pad.getFill();
  if (auto reduce = dyn_cast<ReduceOp>(*op))
    return identityOf(reduce.getCombiner(), elementTypeOf(result));
  return scalarAttr(elementTypeOf(result), 0);
}

Value findReplacement(OpBuilder &builder, Computation op) {
  Value result = op->getResult(0);
  if (auto concat = dyn_cast<ConcatOp>(*op); concat && sizeOf(result) > 0)
    concat.getInputsMutable().assign(
        llvm::filter_to_vector(concat.getInputs(), [](Value input) { return sizeOf(input) > 0; }));
  if (TypedAttr scalar = valueWithoutElements(op))
    return builder.create<ConstantOp>(
        op.getLoc(), DenseElementsAttr::get(cast<ShapedType>(result.getType()), scalar));

  int64_t stored = 0;
  size_t ops = 1;
  for (Value operand : op->getOperands()) {
    if (!isConstant(operand))
      return {};
    stored += literalOf(operand) ? 1 : sizeOf(operand);
    ops += expressionSize(operand);
  }
  int64_t steps = product(op.define().reduction);
  if (sizeOf(result) <= kSmallConstant && sizeOf(result) * steps <= kMaxReductionWork)
    return builder.create<ConstantOp>(op.getLoc(), evaluateConstant(result));
  // Broadcasts are not folded: they would grow the module, and cost nothing in a kernel.
  if (steps == 1 && sizeOf(result) <= 2 * stored && !isa<BroadcastOp>(op) && ops <= kMaxLazyOps)
    return deferToWeight(builder, op);
  return {};
}

} // namespace

Value foldIfConstant(RewriterBase &rewriter, Computation op) {
  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPoint(op);
  Value replacement = findReplacement(rewriter, op);
  if (!replacement)
    return op->getResult(0);
  rewriter.replaceOp(op, replacement);
  return replacement;
}

WeightOp toWeight(OpBuilder &builder, ConstantOp constant) {
  return deferToWeight(builder, constant);
}

} // namespace graph

LogicalResult foldConstants(ModuleOp module, const CompileOptions &) {
  func::FuncOp model = graph::getModel(module);
  IRRewriter rewriter(module.getContext());
  for (auto op : llvm::make_early_inc_range(model.getOps<graph::Computation>()))
    graph::foldIfConstant(rewriter, op);
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, model);
  (void)runRegionDCE(rewriter, model->getRegions());
  return success();
}

} // namespace pumice
