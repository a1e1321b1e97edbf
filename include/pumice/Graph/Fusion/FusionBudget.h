// The limits on what one kernel may hold. Every pass that forms or merges groups asks this.

#ifndef PUMICE_GRAPH_FUSION_FUSIONBUDGET_H
#define PUMICE_GRAPH_FUSION_FUSIONBUDGET_H

#include "pumice/Options.h"
#include "pumice/Support/MLIR.h"

namespace pumice::graph {

class FusionBudget {
public:
  /// Bounds the size of a kernel, and so the time that a driver takes to compile it.
  static constexpr size_t kMaxOps = 64;

  /// The most views in a row that may split an axis. Such a view uses each coordinate twice, for a
  /// quotient and for a remainder, so the time to compose them doubles with each: 8 take 0.05 s,
  /// and 12 take more than a second.
  static constexpr int64_t kMaxSplits = 8;

  explicit FusionBudget(const CompileOptions &options) : options(options) {}

  /// Whether the target has the descriptor bindings for a kernel with these distinct inputs and
  /// results. Fusion runs before layouts are chosen, so the tensors must fit both as buffers and as
  /// images. Literals take no binding.
  bool hasBindings(ValueRange inputs, ValueRange results) const;

  /// A buffer that is larger than the target's largest binding is bound in parts.
  int64_t countBindings(Value tensor) const;

private:
  const CompileOptions &options;
};

} // namespace pumice::graph

#endif // PUMICE_GRAPH_FUSION_FUSIONBUDGET_H
