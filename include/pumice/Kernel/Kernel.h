// The kernel dialect. KernelOps.td describes its ops.

#ifndef PUMICE_KERNEL_KERNEL_H
#define PUMICE_KERNEL_KERNEL_H

#include "pumice/Graph/IR/Layout.h"

#include "pumice/Kernel/KernelDialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "pumice/Kernel/KernelAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "pumice/Kernel/KernelTypes.h.inc"
#define GET_OP_CLASSES
#include "pumice/Kernel/KernelOps.h.inc"

namespace pumice::kernel {

constexpr StringLiteral kLaunch = "kernel.launch";

/// Marks an argument that binds only part of a buffer. It holds the number of the dispatch's
/// tensor, and the byte offset of the part.
constexpr StringLiteral kPart = "kernel.part";

/// Marks a float addition or multiplication that a device may compute in fp16.
constexpr StringLiteral kRelaxed = "kernel.relaxed";

/// Marks float arithmetic that a driver must not fold, fuse or reassociate with the ops around it.
constexpr StringLiteral kExact = "kernel.exact";

/// Marks an f16 argument whose stores are checked: a run fails if a finite value overflows. So the
/// rounding code need not handle overflow.
constexpr StringLiteral kInRange = "kernel.in_range";

/// Returns null if the function is not a kernel.
inline LaunchAttr launchOf(Operation *function) {
  return function->getAttrOfType<LaunchAttr>(kLaunch);
}

/// Returns the type in which kernels compute on elements of type `logical`: f32, i64, i32 or i1.
Type arithmeticType(Type logical);

/// Returns whether the kernel writes to this argument.
bool isWritten(Value argument);

/// Returns how many records of schema/Sizes.h the kernel needs. They are bound after its arguments.
int64_t countSizeRecords(func::FuncOp kernel);

/// Returns how many flags the kernel can set. If it has any, they are bound after its sizes.
int64_t countFlags(func::FuncOp kernel);

SmallVector<func::FuncOp> kernelsOf(ModuleOp module);

/// Transforms all kernels in parallel.
inline LogicalResult forEachKernel(ModuleOp module,
                                   function_ref<LogicalResult(func::FuncOp)> transform) {
  return failableParallelForEach(module.getContext(), kernelsOf(module), transform);
}

} // namespace pumice::kernel

#endif // PUMICE_KERNEL_KERNEL_H
