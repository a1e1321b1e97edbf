// Groups share a kernel if they differ only in their names, their weights and which symbols they
// use.

#ifndef PUMICE_LIB_CODEGEN_KERNELKEYS_H
#define PUMICE_LIB_CODEGEN_KERNELKEYS_H

#include "pumice/Graph/IR/Graph.h"

namespace pumice::codegen {

/// The kernel's arguments: the group's inputs, followed by its results.
SmallVector<Value> tensorsOf(graph::GroupOp group);

struct KernelKey {
  explicit KernelKey(graph::GroupOp group);

  /// A structural hash of everything that the group's kernel is generated from.
  Attribute key;
  /// The group's symbols, in the order in which the kernel numbers them.
  Coordinates symbols;
};

/// For each group, the numbers that some of its symbols stand for.
using Offsets = DenseMap<Operation *, DenseMap<Index, Index>>;

/// Lets groups share a kernel if they differ only in the offsets at which they read, as those of an
/// unrolled loop do. It replaces the offsets by symbols, which each dispatch then supplies:
///
///   view %x at (i) -> (i, 8), view %x at (i) -> (i, 12), ...  ->  view %x at (i) -> (i, 8 + 4 * s)
Offsets abstractOffsets(ArrayRef<graph::GroupOp> groups);

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_KERNELKEYS_H
