#ifndef PUMICE_LIB_KERNEL_SAMPLING_H
#define PUMICE_LIB_KERNEL_SAMPLING_H

#include "pumice/Kernel/Builder.h"

namespace pumice::kernel {

/// Reads the images of one kernel through the sampler, whose border is zero. Such a read needs no
/// clamp, and its zero padding no select.
class Sampler {
public:
  /// `slants` is for Workaround::SlantSamples.
  Sampler(Builder &k, bool slants) : k(k), slants(slants) {}

  void addLoop(Index step) { steps.push_back(step); }

  /// Whether floats are exact enough for these coordinates.
  bool reaches(ArrayRef<Index> texel) const;
  /// The texel at a layer, y and x. Zeros outside the image, and where `inside` is false.
  Val read(Value image, ArrayRef<Index> texel, Val inside);

private:
  Val toFloat(Index index);
  Val centreOf(Index coordinate, int64_t extent);

  Builder &k;
  bool slants;
  Coordinates steps;
  /// The constant that first came with each sum that no loop changes.
  DenseMap<Index, int64_t> firstOffsets;
};

} // namespace pumice::kernel

#endif // PUMICE_LIB_KERNEL_SAMPLING_H
