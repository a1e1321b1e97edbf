// An activation is (a - 128) * sa for an unsigned byte a, and a weight is v * sw for a signed byte
// v. Neither scale changes within a block, so the block adds
//
//   (sum(a * v) - 128 * sum(v)) * sa * sw
//
// 1. The weights' codes become signed bytes. A word of 4-bit codes gives two words of bytes, one
//    from its even codes and one from its odd ones. The activations are stored in that order.
// 2. Dot products sum the block in i32. The correction is the same for all rows, and is where each
//    sum starts.
// 3. The sum is scaled into f32.

#include "BlockDots.h"

#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/Analysis/ResolveAccess.h"

#include <bit>

namespace pumice::codegen {
namespace {

using namespace kernel;

constexpr int kBytesPerWord = 4, kEachByte = 0x01010101;
constexpr auto kSignBits = static_cast<int32_t>(0x80808080);
/// An integer of up to 22 bits that is added to this float's bits is added to its value. So a sum
/// that starts from those bits needs no conversion, which GPUs run at a fraction of their rate.
constexpr float kBias = 0x1.8p23F;

/// One of the matmul's operands, which is a dequantization behind views.
struct PackedOperand {
  kernel::Builder &k;
  Evaluator &group;
  const graph::Access &access;
  ArrayRef<Index> result;
  graph::DequantizeOp op = graph::resolveSource(access.source).getDefiningOp<graph::DequantizeOp>();

  Val word(Index depth) { return read(0, depth); }
  Val scale(Index depth) { return read(1, depth); }
  Val zero(Index depth) { return read(2, depth); }

  Val read(size_t operand, Index depth) {
    auto point = joined<Coordinates>(result, depth);
    return group.read(op.define().accesses[operand],
                      graph::resolveAccess(access, point, &k.space).coordinates);
  }
};

/// Whether the weights are symmetric and of 4 bits. Such a code becomes a signed byte most cheaply
/// in the byte's upper half, where it is worth 16 times as much.
bool fillsUpperHalves(graph::DequantizeOp weights) {
  return weights.getBits() == 4 && graph::isLiteral(weights.getZeros(), 8);
}

/// Returns four weights from `depth` on as signed bytes: adjacent ones of 8 bits, and every second
/// one of 4 bits.
Val signedBytes(PackedOperand &weights, Index depth, bool isOdd) {
  Val word = weights.word(depth);
  if (weights.op.getBits() == 8)
    return word ^ kSignBits;
  if (fillsUpperHalves(weights.op))
    return ((word ^ static_cast<int32_t>(0x88888888)) << (isOdd ? 0 : 4)) &
           static_cast<int32_t>(0xf0f0f0f0);
  // Adding 128 - zero to each byte never carries into the next.
  Val codes = shiftUnsigned(word, isOdd ? 4 : 0) & (0xf * kEachByte);
  return (codes + (128 - weights.zero(depth)) * kEachByte) ^ kSignBits;
}

} // namespace

Val multiplyBlock(kernel::Builder &k, Evaluator &group, const schedule::Workload &work,
                  ArrayRef<Index> result, Index start) {
  PackedOperand rows{k, group, work.definition.accesses[0], result};
  PackedOperand weights{k, group, work.definition.accesses[1], result};
  bool isSigned = work.anchor.getDefiningOp<graph::MatMulOp>().getSignedInput();
  auto dot = [&](Val a, Val v) {
    return applyFunction(isSigned ? graph::Function::SignedDot : graph::Function::Dot, k.i32,
                         {a, v});
  };

  Vals left, right;
  for (int64_t word : llvm::seq(schedule::dotBlockOf(work) / kBytesPerWord)) {
    bool isOdd = weights.op.getBits() == 4 && word % 2 == 1;
    Index depth = start + (isOdd ? (word - 1) * kBytesPerWord + 1 : word * kBytesPerWord);
    left.push_back(isSigned ? rows.word(depth) ^ kSignBits : rows.word(depth));
    right.push_back(signedBytes(weights, depth, isOdd));
  }

  Val sum = k.constant(k.i32, 0);
  if (!isSigned)
    for (Val v : right)
      sum = sum + dot(k.constant(k.i32, kSignBits), v);
  sum = std::bit_cast<int32_t>(kBias) - sum;
  for (auto [a, v] : llvm::zip_equal(left, right))
    sum = sum + dot(a, v);

  // Taking the bias off after the scale makes this one multiply-add. It errs by about one unit of
  // the sum, which is far less than the rounding of the activations. Unless the product is
  // exact, drivers factor the scale out again.
  Val scale = rows.scale(start), columnScale = weights.scale(start);
  Val scaled = sum.convert<arith::BitcastOp>(k.f32) * scale + exactly(scale * -kBias);
  return scaled * (fillsUpperHalves(weights.op) ? columnScale * (1.0 / 16) : columnScale);
}

} // namespace pumice::codegen
