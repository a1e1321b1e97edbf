#ifndef PUMICE_LIB_DRIVER_PACKEDWEIGHTS_H
#define PUMICE_LIB_DRIVER_PACKEDWEIGHTS_H

#include "EqualWeights.h"

namespace pumice {

/// The weights of a module file, which all its plans share. They stay lazy until `pack`.
class PackedWeights {
public:
  explicit PackedWeights(EqualWeights &classes) : classes(classes) {}

  /// Returns the offset of a weight in its layout. The weight is added unless its bytes are there.
  uint64_t place(graph::WeightOp weight);

  uint64_t getBytes() const { return bytes; }
  /// Writes all the weights, and the padding after each.
  void pack(std::span<std::byte> out) const;

private:
  EqualWeights &classes;
  /// By a class and a layout in its axes, or by a class and the type of a dense transpose.
  DenseMap<std::pair<int64_t, Attribute>, uint64_t> offsets;
  /// Copies of the ops, which outlive the modules that they come from.
  std::vector<std::pair<OwningOpRef<graph::WeightOp>, uint64_t>> weights;
  uint64_t bytes = 0;
};

} // namespace pumice

#endif // PUMICE_LIB_DRIVER_PACKEDWEIGHTS_H
