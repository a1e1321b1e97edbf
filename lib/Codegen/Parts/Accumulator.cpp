#include "Accumulator.h"

namespace pumice::codegen {

using namespace kernel;

Val Combiner::operator()(Val a, Val b) const {
  return skipsNaN ? max(a, b) : applyFunction(function, type, {a, b});
}

Val Combiner::acrossComponents(Val vec4) const {
  Val low = (*this)(vec4[0], vec4[1]);
  return (*this)(low, (*this)(vec4[2], vec4[3]));
}

Val Combiner::acrossSubgroup(Val value) const {
  return skipsNaN ? value.getBuilder().make<SubgroupReduceOp>(value.getType(), function, value)
                  : reduceSubgroup(function, value);
}

void Accumulator::add(int64_t position, Val value, Val exists) {
  auto relax = [&](Val result) {
    if (Operation *op = result.getDefiningOp();
        isRelaxed && isa_and_present<arith::AddFOp, arith::MulFOp>(op))
      op->setAttr(kRelaxed, UnitAttr::get(op->getContext()));
    return result;
  };
  Val masked = select(exists, relax(value), value.isVector() ? identity : identity[0]);
  sums[position] = relax(combiner(sums[position], masked));
}

void Accumulator::addDot(int64_t row, int64_t column, Val lhs, Val rhs) {
  Val &sum = (scales[column] ? unscaled : sums)[row * scales.size() + column];
  sum = codegen::addDot(sum, lhs, rhs);
}

void Accumulator::setScale(int64_t column, Val scale) {
  if (Val previous = std::exchange(scales[column], scale); previous && previous != scale)
    for (size_t i = column; i < sums.size(); i += scales.size())
      sums[i] = sums[i] + std::exchange(unscaled[i], Val()) * previous;
}

void Accumulator::scale(Val factor) {
  for (Val &sum : sums)
    sum = sum * factor;
}

Val addDot(Val sum, Val lhs, Val rhs) {
  for (int64_t i : llvm::seq(kComponents))
    sum = sum ? sum + lhs[i] * rhs[i] : lhs[i] * rhs[i];
  return sum;
}

void MatrixAccumulator::multiplyAdd(ArrayRef<Val> lhs, ArrayRef<Val> rhs, int64_t begin,
                                    int64_t end) {
  for (int64_t i : llvm::seq(begin, std::min<int64_t>(end, std::ssize(sums))))
    sums[i] = sums[i].getBuilder().make<MatrixMulAddOp>(sums[i].getType(), lhs[i / columns],
                                                        rhs[i % columns], sums[i]);
}

void MatrixAccumulator::scaleRow(int64_t number, Val factors) {
  for (Val &sum : row(number))
    sum = sum.getBuilder().make<MatrixScaleOp>(sum.getType(), sum, factors);
}

void FragmentAccumulator::multiplyAdd(int64_t row, int64_t half, Val lhs, Val words, int64_t pair) {
  ValBuilder &k = lhs.getBuilder();
  Val &sum = sums[row * halves + half];
  Val rhs = k.vector({words[2 * pair], words[2 * pair + 1]});
  sum = k.make<FragmentMulAddOp>(sum.getType(), lhs, rhs, sum);
}

Val FragmentAccumulator::vec4At(int64_t ownRow, int64_t column) const {
  const Val *pair = &sums[ownRow / 2 * halves + 2 * column];
  int64_t first = ownRow % 2 * 2;
  return pair->getBuilder().vector(
      {pair[0][first], pair[0][first + 1], pair[1][first], pair[1][first + 1]});
}

void FragmentAccumulator::scaleRow(int64_t ownRow, Val factor) {
  for (Val &half : MutableArrayRef(sums).slice(ownRow / 2 * halves, halves))
    half = half.getBuilder().vector(
        kComponents, [&](int64_t i) { return i / 2 == ownRow % 2 ? half[i] * factor : half[i]; });
}

} // namespace pumice::codegen
