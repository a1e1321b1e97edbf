#include "RoundActivations.h"

#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/Analysis/ResolveAccess.h"
#include "pumice/Graph/IR/AttributeNames.h"
#include "pumice/Graph/IR/Builder.h"

namespace pumice::graph {
namespace {

constexpr int64_t kBlock = 32;
/// With fewer rows, reading the weights takes longer than multiplying them.
constexpr int64_t kLeastRows = 16;
constexpr double kLargestLevel = 127, kZero = 128;
/// A block of zeros gets this scale, so that nothing is divided by 0.
constexpr double kLeastScale = 1e-30;

/// Returns the matmul's weights if they are words along K, whose scales change only between blocks,
/// and whose codes fit signed bytes without their zero points. Otherwise returns null.
DequantizeOp matchWeights(MatMulOp op) {
  ResolvedAccess right = resolveOperand(op, 1);
  Index k = getAffineDimExpr(rankOf(op), op.getContext());
  auto weights = right.source.getDefiningOp<DequantizeOp>();
  if (!weights || !right.paddings.empty() || right.axisAlong(rankOf(op)) != weights.getAxis() ||
      llvm::count_if(right.coordinates, [&](Index at) { return dependsOn(at, k); }) > 1 ||
      !llvm::all_of(weights->getOperands(), isConstant) ||
      !elementTypeOf(weights.getInput()).isInteger(32) || weights.getLevels() ||
      weights.getNested() || weights.getOffsets())
    return {};
  bool hasBlocks = rankOf(weights.getScales()) + rankOf(weights.getZeros()) == 0 ||
                   weights.getGroups()[weights.getAxis()] % kBlock == 0;
  bool fitsBytes = weights.getBits() == 8 ? isLiteral(weights.getZeros(), kZero)
                                          : weights.getBits() == 4 && !isFloat(weights.getZeros());
  return hasBlocks && fitsBytes ? weights : nullptr;
}

bool hasManyRows(Value x) {
  Extent depth = extentsOf(x).back();
  return !isConstant(x) && depth.isFixed() && depth.bound() % kBlock == 0 &&
         sizeOf(x) >= kLeastRows * depth.bound();
}

/// Returns `x` after a round trip through bytes. With `pairsWithNibbles`, each run of eight is
/// stored in the order 0, 2, 4, 6, 1, 3, 5, 7, in which masks take 4-bit codes out of a word.
Tensor throughBytes(Tensor x, bool pairsWithNibbles) {
  Builder &g = x.getBuilder();
  int64_t axis = x.rank() - 1;
  Extents blocks = x.extents().with(axis, x.extent(axis).bound() / kBlock);
  Extents split = joined(blocks, {kBlock});
  Tensor largest = g.reduce(Function::Max, abs(g.reshape(x, split)), axis + 1);
  Tensor scales = g.reshape(max(g.cast(largest, g.f32) * (1 / kLargestLevel), kLeastScale), blocks);

  // Transposes each run of eight, seen as a matrix with this many columns.
  auto interleave = [&](Tensor each, int64_t columns) {
    Coordinates at = g.axes(x.rank());
    at.back() = at.back().floorDiv(8) * 8 + at.back() % columns * (8 / columns) +
                (at.back() % 8).floorDiv(columns);
    return pairsWithNibbles ? g.view(each, x.extents(), at) : each;
  };
  Coding coding{8, axis, Shape(x.rank(), 1)};
  coding.groups[axis] = kBlock;
  Tensor zero = g.scalar(g.i32, kZero);
  Tensor words = g.quantize(interleave(x, 4), scales, zero, coding);
  return interleave(g.dequantize(words, scales, zero, coding, x.extents(), x.element()), 2);
}

} // namespace

void roundActivations(func::FuncOp function, bool signsInput) {
  DenseMap<std::pair<Value, int64_t>, Value> rounded;
  rewriteEach<MatMulOp>(function, [&](Builder &g, MatMulOp op) {
    bool isWanted = isFloat(op) && !keepsFp32(op) && hasManyRows(op.getLhs());
    if (DequantizeOp weights = isWanted ? matchWeights(op) : nullptr) {
      Value &rows = rounded[{op.getLhs(), weights.getBits()}];
      if (!rows)
        rows = throughBytes(g.wrap(op.getLhs()), weights.getBits() == 4);
      op.getLhsMutable().assign(rows);
      op.setSignedInput(signsInput);
      op->setAttr(kBlockDots, g.getRewriter().getI64IntegerAttr(kBlock));
    }
    return Value();
  });
}

} // namespace pumice::graph
