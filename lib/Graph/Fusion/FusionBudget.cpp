#include "pumice/Graph/Fusion/FusionBudget.h"

#include "pumice/Graph/IR/Quantization.h"
#include "pumice/Graph/Placement/Placement.h"

namespace pumice::graph {

bool FusionBudget::hasBindings(ValueRange inputs, ValueRange results) const {
  int64_t reads = 0, writes = 0;
  bool isAnySplit = false;
  auto add = [&](int64_t &total, Value tensor) {
    int64_t bindings = countBindings(tensor);
    total += bindings;
    isAnySplit |= bindings > 1;
  };
  for (Value input : inputs) {
    // A kernel dequantizes as it loads, so it binds the packed words, the scales and the zeros.
    DequantizeOp packed = dequantizationBehind(input);
    for (Value stored : packed ? ValueRange(packed->getOperands()) : ValueRange(input))
      add(reads, stored);
  }
  for (Value result : results)
    add(writes, result);

  const schema::LimitsT &limits = *options.target.limits;
  if (reads > limits.sampledImages || reads + writes > limits.storageBuffers)
    return false;
  // The flags of run-time checks take one more storage image. The pass split-bindings handles
  // oversized buffers only in kernels with a single result.
  return results.size() == 1 || (writes + 1 <= limits.storageImages && !isAnySplit);
}

int64_t FusionBudget::countBindings(Value tensor) const {
  if (literalOf(tensor))
    return 0;
  Type storage = storageType(elementTypeOf(tensor), options.precision);
  int64_t bytes = std::max<int64_t>(Layout::dense(shapeOf(tensor), storage).getByteSize(), 1);
  return ceilDiv(bytes, static_cast<int64_t>(options.target.limits->storageBufferBytes));
}

} // namespace pumice::graph
