#ifndef PUMICE_KERNEL_SPLITDISPATCH_H
#define PUMICE_KERNEL_SPLITDISPATCH_H

#include "pumice/Support/MLIR.h"

namespace pumice::kernel {

/// A kernel that has no bindings left for the parts of its result runs once for each part, and
/// stores only what falls into that.
struct SplitDispatch {
  static constexpr StringLiteral kName = "graph.turns";

  int64_t argument, count, partBytes;
  /// The number of the size that tells the kernel whose turn it is. It follows the dispatch's own.
  int64_t size;

  static std::optional<SplitDispatch> of(func::FuncOp kernel) {
    auto list = kernel->getAttrOfType<DenseI64ArrayAttr>(kName);
    return list ? std::optional(SplitDispatch{list[0], list[1], list[2], list[3]}) : std::nullopt;
  }
  void applyTo(func::FuncOp kernel) const {
    kernel->setAttr(
        kName, DenseI64ArrayAttr::get(kernel.getContext(), {argument, count, partBytes, size}));
  }
};

} // namespace pumice::kernel

#endif // PUMICE_KERNEL_SPLITDISPATCH_H
