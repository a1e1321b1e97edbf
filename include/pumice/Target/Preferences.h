// What suits a family of devices, as far as it shapes the graph. lib/Schedule has each family's
// policy for the kernels themselves.

#ifndef PUMICE_TARGET_PREFERENCES_H
#define PUMICE_TARGET_PREFERENCES_H

#include "pumice/Target/Target.h"

namespace pumice {

struct Preferences {
  /// Whether tensors live in images unless the user says otherwise.
  bool wantsImages = false;
  /// Whether kernels are built around the texture unit: images have one layer where they can and
  /// texels along a product's depth, and their borders replace clamps and zero padding.
  bool leansOnSampler = false;
  /// Whether images of fp16 are best accessed in relaxed precision, even for sums in fp32.
  bool wantsRelaxedImages = false;
  /// Whether the policy gives products of fp16 to cooperative matrices, where it can.
  bool wantsMatrices = false;
  /// Whether arithmetic is scarce enough to be worth Winograd's extra passes over memory.
  bool wantsWinograd = false;
  /// How many elements a workgroup reads in the time of a dispatch. Up to that, each workgroup of a
  /// matrix-vector product computes the vector for itself.
  int64_t prologueReads = 0;
  /// A reduction over more texels than this is cut into parts, if it has fewer than `busyRows`.
  int64_t longestRow = 4096, busyRows = 24;
  /// Attention with more queries than this is faster as two products and a softmax.
  int64_t maxFusedQueries = 0;
};

/// The CPU has those of the family that it stands in for, so that `verify` can compare their
/// dispatches.
const Preferences &preferencesOf(const Target &target);

/// Whether the target's own kernels lean on the sampler. The CPU's never do.
bool usesSampler(const Target &target);

} // namespace pumice

#endif // PUMICE_TARGET_PREFERENCES_H
