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

/// On an argument that binds only a part of a buffer: the number of the dispatch's tensor, and the
/// byte at which the part starts.
constexpr StringLiteral kPart = "kernel.part";

/// On a sum or a product of floats that a device may compute in fp16.
constexpr StringLiteral kRelaxed = "kernel.relaxed";

/// On arithmetic of floats that a driver must not fold, fuse or rearrange with the ops around it.
constexpr StringLiteral kExact = "kernel.exact";

/// On an argument that is stored in f16: a run fails if the kernel stores a finite value that is
/// too large for it. So it does not matter what such a value becomes.
constexpr StringLiteral kInRange = "kernel.in_range";

/// Null for a function that is no kernel.
inline LaunchAttr launchOf(Operation *function) {
  return function->getAttrOfType<LaunchAttr>(kLaunch);
}

/// The type in which kernels compute on elements of the type `logical`: f32, i64, i32 or i1.
Type arithmeticType(Type logical);

/// Whether the kernel writes to this argument.
bool isWritten(Value argument);

/// How many records of schema/Sizes.h the kernel's sizes take. They are bound after its arguments.
int64_t countSizeRecords(func::FuncOp kernel);

/// How many flags the kernel can set. If it has any, they are bound after its sizes.
int64_t countFlags(func::FuncOp kernel);

SmallVector<func::FuncOp> kernelsOf(ModuleOp module);

/// Runs in parallel.
inline LogicalResult forEachKernel(ModuleOp module,
                                   function_ref<LogicalResult(func::FuncOp)> transform) {
  return failableParallelForEach(module.getContext(), kernelsOf(module), transform);
}

} // namespace pumice::kernel

#endif // PUMICE_KERNEL_KERNEL_H
