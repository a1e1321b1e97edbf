#ifndef PUMICE_KERNEL_SPLITDISPATCH_H
#define PUMICE_KERNEL_SPLITDISPATCH_H

#include "pumice/Graph/IR/AttributeNames.h"

namespace pumice::kernel {

/// Describes a kernel that has too few bindings to bind all parts of its result at once. It is
/// dispatched `count` times, each time with another part bound to `argument`, and stores only the
/// elements in that part.
struct SplitDispatch {
  int64_t argument, count, partBytes;
  /// The number of the size that tells the kernel which part is bound. It follows the kernel's
  /// other sizes.
  int64_t size;

  static std::optional<SplitDispatch> of(func::FuncOp kernel) {
    auto list = kernel->getAttrOfType<DenseI64ArrayAttr>(graph::kSplitDispatch);
    return list ? std::optional(SplitDispatch{list[0], list[1], list[2], list[3]}) : std::nullopt;
  }
  void applyTo(func::FuncOp kernel) const {
    kernel->setAttr(
        graph::kSplitDispatch,
        DenseI64ArrayAttr::get(kernel.getContext(), {argument, count, partBytes, size}));
  }
};

} // namespace pumice::kernel

#endif // PUMICE_KERNEL_SPLITDISPATCH_H
