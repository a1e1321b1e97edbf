#ifndef PUMICE_LIB_CODEGEN_PARTS_ONLINESOFTMAX_H
#define PUMICE_LIB_CODEGEN_PARTS_ONLINESOFTMAX_H

#include "Accumulator.h"

namespace pumice::codegen {

/// The softmax of one row in a single pass, as in FlashAttention. For each block of scores:
///   1. raiseMax() takes the scores into the row maximum.
///   2. rescale() returns exp(old maximum - new maximum), by which the caller scales its output.
///   3. weigh() returns exp(score - maximum), and the caller adds weight * value to its output.
/// The result is output / sum.
struct OnlineSoftmax {
  kernel::Builder &k;
  /// It starts finite, so that subtracting it from a masked score gives no NaN.
  Val rowMax = k.constant(k.f32, std::numeric_limits<float>::lowest());
  Val sum = k.constant(k.f32, 0);
  /// Between steps 1 and 2, the maximum to which `sum` is still scaled.
  Val oldMax;

  auto carried() { return std::tie(rowMax, sum); }

  void raiseMax(Val scores) {
    oldMax = oldMax ? oldMax : rowMax;
    rowMax = max(rowMax, Combiner::softmaxMax(k).acrossComponents(scores));
  }

  Val rescale() {
    Val factor = exp(std::exchange(oldMax, Val()) - rowMax);
    sum = sum * factor;
    return factor;
  }

  Val weigh(Val scores) {
    Val weights = exp(scores - rowMax);
    sum = sum + Combiner::sum(k).acrossComponents(weights);
    return weights;
  }

  /// Packs the maximum and the sum into a vec4, for merge().
  Val statistics() const { return k.vector({rowMax, sum, sum, sum}); }

  /// Makes a new object the softmax of several parts of a row, from each part's statistics().
  /// Returns the sum of a vec4 of their outputs, each rescaled to the common maximum.
  Val merge(ArrayRef<Val> parts, function_ref<Val(int64_t part)> outputOf) {
    Val output = k.vec4(sum);
    for (Val part : parts)
      rowMax = max(rowMax, part[0]);
    for (int64_t i : llvm::seq(std::ssize(parts))) {
      Val factor = exp(parts[i][0] - rowMax);
      sum = sum + parts[i][1] * factor;
      output = output + outputOf(i) * factor;
    }
    return output;
  }
};

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_PARTS_ONLINESOFTMAX_H
