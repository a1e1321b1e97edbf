#include "pumice/Graph/IR/Quantization.h"

#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/Analysis/ResolveAccess.h"
#include "pumice/Graph/IR/Builder.h"

namespace pumice::graph {
namespace {

/// A dequantization of constants, perhaps transposed.
struct Piece {
  DequantizeOp op;
  Shape order;
};

std::optional<Piece> matchPiece(Value value) {
  DequantizeOp op = dequantizationBehind(value);
  if (!op || rankOf(op) != rankOf(value) || !llvm::all_of(op->getOperands(), isConstant))
    return std::nullopt;
  ResolvedAccess access = resolveAccess(value, axisVariables(value.getContext(), rankOf(value)));
  Shape order;
  for (auto [variable, extent] : llvm::enumerate(extentsOf(value))) {
    std::optional<int64_t> axis = access.axisAlong(static_cast<int64_t>(variable));
    if (!axis || extentsOf(op)[*axis] != extent)
      return std::nullopt;
    order.push_back(*axis);
  }
  return Piece{op, order};
}

Coding codingOf(DequantizeOp op) {
  return {op.getBits(),
          op.getAxis(),
          Shape(op.getGroups()),
          Shape(op.getLevels().value_or(ArrayRef<int64_t>())),
          static_cast<int64_t>(op.getNested().value_or(0)),
          op.getOffsets()};
}

int64_t lowBitsOf(int64_t bits) { return bits == 5 || bits == 6 ? 4 : bits; }

/// Joins one operand of each piece. Null if they do not fit together.
Value joinOperands(Builder &g, ArrayRef<Piece> pieces, unsigned number, int64_t axis) {
  Values operands =
      llvm::map_to_vector(pieces, [&](const Piece &piece) { return piece.op->getOperand(number); });
  if (llvm::any_of(operands, [](Value each) { return rankOf(each) == 0; })) {
    bool areEqual = llvm::all_of(operands, [&](Value each) {
      return rankOf(each) == 0 && literalOf(each) == literalOf(operands[0]);
    });
    return areEqual ? operands[0] : Value();
  }
  if (!llvm::all_equal(llvm::map_range(operands, elementTypeOf)))
    for (Value &operand : operands)
      operand = g.cast(operand, g.f32);
  Value joined = g.concat(operands, axis);
  return isConstant(joined) ? joined : Value();
}

Value foldConcat(Builder &g, ConcatOp concat, ArrayRef<Piece> pieces) {
  auto [first, order] = pieces.front();
  int64_t axis = order[concat.getAxis()];
  auto isAlike = [&](Piece piece) {
    return piece.order == order && piece.op.getProperties() == first.getProperties();
  };
  if (axis == first.getAxis() || first.getGroups()[axis] != 1 || !llvm::all_of(pieces, isAlike))
    return {};
  Values operands;
  for (unsigned number : llvm::seq(first->getNumOperands())) {
    Value joined = joinOperands(g, pieces, number, axis);
    if (!joined)
      return {};
    operands.push_back(joined);
  }
  Extents extents = extentsOf(first).with(axis, extentsOf(concat)[concat.getAxis()]);
  return g.transpose(g.dequantize(operands[0], operands[1], operands[2], codingOf(first), extents,
                                  elementTypeOf(concat)),
                     order);
}

bool castsFloats(Operation *op) {
  MapOp cast = mapOf(op->getResult(0), Function::Cast);
  return cast && isFloat(cast) && isFloat(cast.getOperand(0)) &&
         extentsOf(cast) == extentsOf(cast.getOperand(0));
}

Value foldCast(Builder &g, const Piece &piece, Type type) {
  DequantizeOp op = piece.op;
  Value values =
      g.dequantize(op.getInput(), op.getScales(), op.getZeros(), codingOf(op), extentsOf(op), type);
  return g.transpose(values, piece.order);
}

} // namespace

int64_t QuantizeOp::getCodesPerWord() { return kWordBits / getBits(); }

int64_t DequantizeOp::getCodesPerWord() {
  return elementTypeOf(getInput()).getIntOrFloatBitWidth() / lowBitsOf(getBits());
}

Packing::Packing(DequantizeOp op) : lowBits(lowBitsOf(op.getBits())) {
  Extent length = extentsOf(op)[op.getAxis()];
  words = ceilDiv(length, op.getCodesPerWord());
  auto add = [&](Kind kind, int64_t bits, int64_t step) {
    others.push_back({kind, bits, step, words.bound(), 3 + others.size()});
    words = words + ceilDiv(length, step * others.back().fieldsPerWord());
  };
  if (lowBits != op.getBits())
    add(Kind::High, op.getBits() - lowBits, 1);
  if (auto nested = static_cast<int64_t>(op.getNested().value_or(0))) {
    add(Kind::NestedScales, 8, nested);
    if (op.getOffsets())
      add(Kind::NestedOffsets, 8, nested);
  }
}

DequantizeOp dequantizationBehind(Value value) {
  return resolveSource(value).getDefiningOp<DequantizeOp>();
}

Value foldIntoDequantization(RewriterBase &rewriter, Computation op) {
  auto concat = dyn_cast<ConcatOp>(*op);
  if (!concat && !castsFloats(op))
    return {};
  SmallVector<Piece> pieces;
  for (Value operand : op->getOperands()) {
    std::optional<Piece> piece = matchPiece(operand);
    if (!piece)
      return {};
    pieces.push_back(*piece);
  }

  Builder g(rewriter, originOf(op));
  return concat ? foldConcat(g, concat, pieces)
                : foldCast(g, pieces.front(), elementTypeOf(op->getResult(0)));
}

} // namespace pumice::graph
