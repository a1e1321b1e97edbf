#ifndef PUMICE_LIB_CODEGEN_PARTS_TILELOADER_H
#define PUMICE_LIB_CODEGEN_PARTS_TILELOADER_H

#include "Evaluator.h"

namespace pumice::codegen {

/// Reads the operands of cooperative matrices: eight elements at a time, as f16 in four words, or
/// zeros where some bounds fail.
class TileLoader {
public:
  TileLoader(kernel::Builder &k, Evaluator &group)
      : eight(k.placeholder(kHalvesPerVector)), k(k), group(group) {}

  /// In a point and its bounds, this runs over the elements.
  const Index eight;

  Val read(const graph::Access &access, ArrayRef<Index> point, const Bounds &bounds);

  /// The same in two parts, so that other work can hide the latency of the loads. The first waits
  /// for none of a mask or of a quantized weight. The second takes its values off a list's front.
  Vals fetch(const graph::Access &access, ArrayRef<Index> point, const Bounds &bounds);
  Val finish(const graph::Access &access, ArrayRef<Val> &fetched);

private:
  Val exists(const graph::Access &access, ArrayRef<Index> point);
  Val loadWhole(graph::Access access, Coordinates point, Bounds bounds);
  SmallVector<graph::Access, 2> factorsOf(const graph::Access &access) const;
  Vals fetchCodes(graph::Access access, ArrayRef<Index> point, const Bounds &bounds);
  Val finishCodes(graph::DequantizeOp op, ArrayRef<Val> &fetched);
  Type narrowStorageOf(Value tensor) const;

  kernel::Builder &k;
  Evaluator &group;
};

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_PARTS_TILELOADER_H
