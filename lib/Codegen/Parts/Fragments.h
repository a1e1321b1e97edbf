#ifndef PUMICE_LIB_CODEGEN_PARTS_FRAGMENTS_H
#define PUMICE_LIB_CODEGEN_PARTS_FRAGMENTS_H

#include "Evaluator.h"
#include "pumice/Schedule/Analysis/SharedMemory.h"

namespace pumice::codegen {

/// Cooperative matrices of one shape, and the slabs of shared memory that they come from and go to.
/// A list of fragments is by row, and then by column.
class Fragments {
public:
  /// Declares the shared array, of `vectors` in all.
  Fragments(kernel::Builder &k, ArrayRef<int64_t> shape, int64_t vectors)
      : shared(k.shared(VectorType::get(kComponents, k.i32), vectors)), k(k), shape(shape) {}

  const Value shared;

  /// The role is "lhs", "rhs" or "sum".
  Vals zeros(StringRef role, int64_t count) const;
  Val load(StringRef role, const SharedTile &slab, Index start, bool isColumnMajor = false) const;
  void store(Val sums, const SharedTile &slab, Index start) const;
  /// A texel of what `store` has left.
  Val readSums(Index place) const;

  /// Adds the products of the rows and the columns to the sums from `begin` to `end`.
  void accumulate(Vals &sums, ArrayRef<Val> rows, ArrayRef<Val> columns, int64_t begin,
                  int64_t end) const;
  void accumulate(Vals &sums, ArrayRef<Val> rows, ArrayRef<Val> columns) const {
    accumulate(sums, rows, columns, 0, std::ssize(sums));
  }

private:
  kernel::MatrixType typeOf(StringRef role) const;

  kernel::Builder &k;
  ArrayRef<int64_t> shape;
};

/// Visits one thread's share of a slab's vectors. The last may lie past its end.
void forEachVector(const SharedTile &slab, Index thread, int64_t threads,
                   function_ref<void(Index line, Index vector)> visit);

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_PARTS_FRAGMENTS_H
