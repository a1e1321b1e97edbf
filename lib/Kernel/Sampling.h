#ifndef PUMICE_LIB_KERNEL_SAMPLING_H
#define PUMICE_LIB_KERNEL_SAMPLING_H

#include "pumice/Kernel/Builder.h"

namespace pumice::kernel {

/// Reads a kernel's images through a sampler with a zero border. Such a read needs no clamp, and
/// zero padding needs no select.
class Sampler {
public:
  /// `slants` enables Workaround::SlantSamples.
  Sampler(Builder &k, bool slants) : k(k), slants(slants) {}

  void addLoop(Index variable) { loopVariables.push_back(variable); }

  /// Returns whether f32 is precise enough to address a texel at these coordinates.
  bool canAddress(ArrayRef<Index> texel) const;
  /// Reads the texel at (layer, y, x). Returns zeros outside the image, and where `inside` is
  /// false.
  Val read(Value image, ArrayRef<Index> texel, Val inside);

private:
  Val toFloat(Index index);
  Val centreOf(Index coordinate, int64_t extent);

  Builder &k;
  bool slants;
  Coordinates loopVariables;
  /// For each loop-invariant sum, the first constant offset that it was used with. That offset is
  /// folded into the hoisted part, and later reads add their difference from it.
  DenseMap<Index, int64_t> firstOffsets;
};

} // namespace pumice::kernel

#endif // PUMICE_LIB_KERNEL_SAMPLING_H
