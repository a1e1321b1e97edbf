// Which groups share a kernel: those that differ only in their names, weights and symbols.

#ifndef PUMICE_LIB_CODEGEN_KERNELKEYS_H
#define PUMICE_LIB_CODEGEN_KERNELKEYS_H

#include "pumice/Graph/IR/Graph.h"

namespace pumice::codegen {

/// The kernel's arguments.
SmallVector<Value> tensorsOf(graph::GroupOp group);

struct KernelKey {
  explicit KernelKey(graph::GroupOp group);

  /// Everything that decides the group's kernel.
  Attribute key;
  /// The group's symbols, in the order in which the kernel numbers them.
  Coordinates symbols;
};

/// For each group, the numbers that some of its symbols stand for.
using Offsets = DenseMap<Operation *, DenseMap<Index, Index>>;

/// Where many groups differ only in the offsets at which they read, as those of an unrolled loop
/// do, puts symbols in the place of the offsets. The groups then have one key:
///
///   view %x at (i) -> (i, 8), view %x at (i) -> (i, 12), ...  ->  view %x at (i) -> (i, 8 + 4 * s)
Offsets abstractOffsets(ArrayRef<graph::GroupOp> groups);

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_KERNELKEYS_H
