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

} // namespace pumice::codegen
