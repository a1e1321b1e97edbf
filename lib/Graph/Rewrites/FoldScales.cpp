// Folds per-channel scales into the weights of the preceding convolution or matmul. Batch norm is
// imported as a scale and a shift, so this pass folds it too:
//
//   (conv(x, w) + b) * scale + shift  ->  conv(x, w * scale) + (b * scale + shift)

#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/Constants/Constants.h"
#include "pumice/Graph/IR/Builder.h"
#include "pumice/Graph/Passes.h"

#include <cfloat>

namespace pumice {
namespace {

using namespace graph;

/// Limits how many of the model's nodes fold into one op, because each fold copies the list of
/// their names.
constexpr size_t kMaxFoldedNodes = 64;

/// Larger biases are not reassociated. Adding one rounds away so many digits that a model may rely
/// on it, as in (x + c) - c.
constexpr double kLargestBias = 1024;

/// Returns whether every element of `constant` has a magnitude of at most `limit`. NaN does not.
bool isWithin(Value constant, double limit) {
  return llvm::all_of(evaluateConstant(constant).getValues<APFloat>(), [&](const APFloat &each) {
    return std::abs(each.convertToDouble()) <= limit;
  });
}

/// The operands of an addition or multiplication of a constant and a tensor that has no other use.
struct WithConstant {
  Value tensor, constant;
};

std::optional<WithConstant> matchWithConstant(Value value, Function function) {
  MapOp op = mapOf(value, function);
  // Skip the ops inside a graph.weight. They are all constant, so rewriting them gains nothing.
  if (!op || !isa<func::FuncOp>(op->getParentOp()) || !isFloat(value))
    return std::nullopt;
  WithConstant match{op.getOperand(0), op.getOperand(1)};
  if (isConstant(match.tensor))
    std::swap(match.tensor, match.constant);
  if (!isConstant(match.constant) || !match.tensor.hasOneUse() ||
      extentsOf(match.tensor) != extentsOf(value) ||
      nodeNames(match.tensor.getLoc()).size() >= kMaxFoldedNodes)
    return std::nullopt;
  return match;
}

/// Returns whether `contraction` is a convolution or matmul with constant weights, and `constant`
/// varies only along its output channels.
bool isPerChannel(Value contraction, Value constant) {
  Operation *op = contraction.getDefiningOp();
  return isa_and_present<ConvOp, MatMulOp>(op) && isConstant(op->getOperand(1)) &&
         isPerColumn(constant, op);
}

// conv(x, w) * scale  ->  conv(x, w * scale)
LogicalResult scaleWeights(MapOp op, PatternRewriter &rewriter) {
  std::optional<WithConstant> scale = matchWithConstant(op, Function::Mul);
  // An infinite scale could give infinite weights of both signs, which sum to NaN.
  if (!scale || !isPerChannel(scale->tensor, scale->constant) ||
      !isWithin(scale->constant, FLT_MAX))
    return failure();
  Operation *contraction = scale->tensor.getDefiningOp();
  Value weights = contraction->getOperand(1);
  int64_t rank = rankOf(weights), axis = isa<ConvOp>(contraction) ? 0 : rank - 1;

  graph::Builder g(rewriter, originOf(op));
  Value scaled = g.wrap(weights) * alongAxis(g.wrap(scale->constant), axis, rank);
  Operation *copy =
      clone(rewriter, contraction, op.getType(), {contraction->getOperand(0), scaled});
  mergeOrigins({contraction, op}).applyTo(copy);
  rewriter.replaceOp(op, copy);
  return success();
}

// (conv + b) * scale  ->  conv * scale + b * scale
// (conv + b) + shift  ->  conv + (b + shift)
LogicalResult moveBiasLast(MapOp op, PatternRewriter &rewriter) {
  bool scales = op.getFunction() == Function::Mul;
  auto outer = matchWithConstant(op, scales ? Function::Mul : Function::Add);
  auto bias = outer ? matchWithConstant(outer->tensor, Function::Add) : std::nullopt;
  if (!bias || !isPerChannel(bias->tensor, bias->constant) ||
      !isPerChannel(bias->tensor, outer->constant) || !isWithin(bias->constant, kLargestBias) ||
      !isWithin(outer->constant, FLT_MAX))
    return failure();
  graph::Builder g(rewriter, mergeOrigins({outer->tensor.getDefiningOp(), op}));
  Tensor contraction = g.wrap(bias->tensor), b = g.wrap(bias->constant),
         c = g.wrap(outer->constant);
  rewriter.replaceOp(op, scales ? contraction * c + b * c : contraction + (b + c));
  return success();
}

// transpose(x) * number  ->  transpose(x * number), and likewise for reshape
LogicalResult scaleBeforeView(MapOp op, PatternRewriter &rewriter) {
  std::optional<WithConstant> scale = matchWithConstant(op, Function::Mul);
  Operation *view = scale ? scale->tensor.getDefiningOp() : nullptr;
  if (!isa_and_present<TransposeOp, ReshapeOp>(view) || sizeOf(scale->constant) != 1)
    return failure();
  graph::Builder g(rewriter, originOf(op));
  Value scaled = g.wrap(view->getOperand(0)) * g.reshape(scale->constant, {});
  rewriter.replaceOp(op, clone(rewriter, view, op.getType(), scaled));
  return success();
}

// matmul(column, row)  ->  column * row
//
// With K = 1 a matmul is an element-wise multiplication, which fuses like any other scale.
LogicalResult multiplyOuter(MatMulOp op, PatternRewriter &rewriter) {
  if (extentsOf(op.getLhs()).back() != 1 || !isFloat(op))
    return failure();
  rewriter.replaceOp(
      op, originOf(op).create<MapOp>(rewriter, op.getType(), Function::Mul, op.getOperands()));
  return success();
}

} // namespace

LogicalResult foldScales(ModuleOp module, const CompileOptions &) {
  RewritePatternSet patterns(module.getContext());
  patterns.add(scaleWeights).add(moveBiasLast).add(scaleBeforeView).add(multiplyOuter);
  FrozenRewritePatternSet frozen(std::move(patterns));
  return success(llvm::all_of(graphsOf(module), [&](func::FuncOp function) {
    return succeeded(
        applyPatternsGreedily(function, frozen, GreedyRewriteConfig().setUseTopDownTraversal()));
  }));
}

} // namespace pumice
