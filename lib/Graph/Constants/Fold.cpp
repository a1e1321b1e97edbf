// Folds ops whose operands are known at compile time:
//
//   map(constant, constant)       ->  constant, if it is small
//   transpose(weight { ... })     ->  weight { transpose(...) }
//   map(index [n], constant)      ->  index [n + 1], if it is a list of sizes
//
// A large dequantization is not folded, so that kernels read the packed words. Ops on f64 are
// folded at once or not at all, because f64 exists only during import.

#include "pumice/Graph/Constants/Constants.h"
#include "pumice/Graph/IR/Attributes.h"
#include "pumice/Graph/IR/Quantization.h"
#include "pumice/Graph/Indices/Symbols.h"

namespace pumice::graph {
namespace {

/// Limits the ops in a lazy weight. It copies each operand's expression, so shared subexpressions
/// could make it grow exponentially.
constexpr size_t kMaxLazyOps = 32;
/// The interpreter reduces one step at a time, so larger reductions are left to the device,
/// unless they have few steps and read each element only once, as the norms of a weight do.
constexpr int64_t kMaxReductionWork = 1 << 20, kMaxScanSteps = 1 << 16;
/// Limits the ops that followsFromConstants() lets the host evaluate for one element.
constexpr int64_t kMaxHostSteps = 256;
/// An f64 result is evaluated whole and kept in memory, so its growth and its work are limited.
constexpr int64_t kMaxDoubles = 1 << 24, kMaxDoubleWork = 1 << 28;

size_t expressionSize(Value value) {
  auto weight = value.getDefiningOp<WeightOp>();
  return weight ? weight.getBody()->getOperations().size() - 1 : 1;
}

/// Clones a constant, or the expression inside a weight.
Value cloneExpression(OpBuilder &builder, Value value) {
  auto weight = value.getDefiningOp<WeightOp>();
  if (!weight)
    return builder.clone(*value.getDefiningOp())->getResult(0);
  IRMapping copies;
  for (Operation &op : weight.getBody()->without_terminator())
    builder.clone(op, copies);
  return copies.lookup(weight.getRoot());
}

/// Creates a lazy weight that holds `op` and the expressions of its operands.
WeightOp deferToWeight(OpBuilder &builder, Operation *op) {
  auto weight = builder.create<WeightOp>(op->getLoc(), op->getResult(0).getType());
  OpBuilder::InsertionGuard guard(builder);
  builder.createBlock(&weight.getExpression());
  IRMapping copies;
  for (Value operand : op->getOperands())
    if (!copies.contains(operand))
      copies.map(operand, cloneExpression(builder, operand));
  Operation *root = builder.clone(*op, copies);
  // A weight's readers decide how it is stored. The marks would only tell equal weights apart.
  Origin{op->getLoc()}.applyTo(root);
  builder.create<YieldOp>(op->getLoc(), root->getResult(0));
  return weight;
}

/// If the result or an operand of `op` is empty, returns the value that fills the result: a view's
/// padding, a reduction's identity, or zero. Otherwise returns null.
TypedAttr valueWithoutElements(Computation op) {
  Value result = op->getResult(0);
  auto isEmpty = [](Value value) { return sizeOf(value) == 0; };
  if (!isEmpty(result) && llvm::none_of(op->getOperands(), isEmpty))
    return {};
  if (auto view = dyn_cast<ViewOp>(*op); view && view.getFill())
    return view.getFillAttr();
  if (auto reduce = dyn_cast<ReduceOp>(*op))
    return identityOf(reduce.getCombiner(), elementTypeOf(result));
  return scalarAttr(elementTypeOf(result), 0);
}

Value createFilled(OpBuilder &builder, Location location, Value like, TypedAttr scalar) {
  bool isFixed = extentsOf(like).areFixed();
  auto type =
      RankedTensorType::get(isFixed ? shapeOf(like) : ArrayRef<int64_t>(), scalar.getType());
  Value constant = builder.create<ConstantOp>(location, DenseElementsAttr::get(type, scalar));
  if (isFixed)
    return constant;
  return builder.create<BroadcastOp>(location, like.getType(), constant);
}

Value foldSizes(OpBuilder &builder, Computation op) {
  std::optional<Extents> sizes = evaluateSizes(op);
  if (!sizes || (isa<IndexOp>(op) && !sizes->areFixed()))
    return {};
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  if (!sizes->areFixed())
    return builder.create<IndexOp>(op.getLoc(), type, toAttr(*sizes, op.getContext()));
  auto elements = llvm::map_to_vector(sizes->bounds(), [&](int64_t size) {
    return APInt(64, size, /*isSigned=*/true).trunc(type.getElementTypeBitWidth());
  });
  return builder.create<ConstantOp>(op.getLoc(), DenseElementsAttr::get(type, elements));
}

/// Returns whether the op's extents and indices are the same in every run.
bool isStatic(Operation *op) {
  auto map = op->getAttrOfType<AffineMapAttr>("map");
  return extentsOf(op->getResult(0)).areFixed() && (!map || !hasSymbols(map));
}

/// Returns whether `value` depends only on constants, and evaluating it `repeats` times fits in the
/// budget `steps`, from which the cost is deducted.
bool followsWithin(Value value, int64_t repeats, int64_t &steps) {
  steps -= repeats;
  auto op = value.getDefiningOp<Computation>();
  if (steps < 0 || !op || !isStatic(op))
    return steps >= 0 && isConstant(value);
  repeats *= std::max<int64_t>(op.define().reduction.count().bound(), 1);
  return llvm::all_of(op->getOperands(),
                      [&](Value operand) { return followsWithin(operand, repeats, steps); });
}

bool holdsDoubles(Value value) { return elementTypeOf(value).isF64(); }

Value foldDoubles(OpBuilder &builder, Computation op) {
  Value result = op->getResult(0);
  if (!isStatic(op) || !llvm::all_of(op->getOperands(), followsFromConstants))
    return {};
  int64_t room = kMaxDoubles;
  for (Value operand : op->getOperands())
    room += isConstant(operand) ? sizeOf(operand) : 0;
  int64_t work = sizeOf(result) * op.define().reduction.count().bound();
  if (sizeOf(result) > room || work > std::max(room, kMaxDoubleWork))
    return {};
  return builder.create<ConstantOp>(op.getLoc(), evaluateConstant(result));
}

/// Folds an invariant op to a constant or a lazy weight. Returns null if it should run on the
/// device.
Value foldInvariant(OpBuilder &builder, Computation op) {
  Value result = op->getResult(0);
  int64_t steps = op.define().reduction.count().bound(), stored = 0;
  size_t ops = 1;
  for (Value operand : op->getOperands()) {
    stored += literalOf(operand) ? 1 : sizeOf(operand);
    ops += expressionSize(operand);
  }
  int64_t maxWork = std::max(kMaxReductionWork, steps <= kMaxScanSteps ? stored : 0);
  if (sizeOf(result) <= kSmallConstant && sizeOf(result) * steps <= maxWork)
    return builder.create<ConstantOp>(op.getLoc(), evaluateConstant(result));
  if (isa<DequantizeOp>(op))
    return elementTypeOf(result).isInteger(8) ? deferToWeight(builder, op) : Value();

  // Do not fold broadcasts. They would enlarge the module, and they are free in a kernel.
  bool grows = sizeOf(result) > 2 * stored || isa<BroadcastOp>(op);
  return steps == 1 && !grows && ops <= kMaxLazyOps ? deferToWeight(builder, op) : Value();
}

Value findReplacement(OpBuilder &builder, Computation op) {
  Value result = op->getResult(0);
  if (auto concat = dyn_cast<ConcatOp>(*op); concat && sizeOf(result) > 0)
    concat.getInputsMutable().assign(
        llvm::filter_to_vector(concat.getInputs(), [](Value input) { return sizeOf(input) > 0; }));
  if (TypedAttr scalar = valueWithoutElements(op))
    return createFilled(builder, op.getLoc(), result, scalar);
  if (holdsDoubles(result) || llvm::any_of(op->getOperands(), holdsDoubles))
    return foldDoubles(builder, op);
  // Such a kernel cannot be cut if it runs out of bindings, so it computes its own coordinates.
  if (isInOneKernel(op) && sizeOf(result) > 1)
    return {};
  bool isInvariant = isStatic(op) && llvm::all_of(op->getOperands(), isConstant);
  return isInvariant ? foldInvariant(builder, op) : foldSizes(builder, op);
}

} // namespace

bool followsFromConstants(Value value) {
  int64_t steps = kMaxHostSteps;
  return followsWithin(value, 1, steps);
}

Value foldIfConstant(RewriterBase &rewriter, Computation op) {
  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPoint(op);
  Value replacement = findReplacement(rewriter, op);
  if (!replacement)
    replacement = foldIntoDequantization(rewriter, op);
  if (!replacement)
    return op->getResult(0);
  rewriter.replaceOp(op, replacement);
  return replacement;
}

WeightOp toWeight(OpBuilder &builder, ConstantOp constant) {
  return deferToWeight(builder, constant);
}

} // namespace pumice::graph
