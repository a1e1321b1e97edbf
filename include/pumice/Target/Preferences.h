// What suits a family of GPUs, apart from its schedules. Each family states these preferences in
// its policy's file, in lib/Schedule/Policies. They are declared here because earlier passes read
// them.

#ifndef PUMICE_TARGET_PREFERENCES_H
#define PUMICE_TARGET_PREFERENCES_H

#include "pumice/Target/Target.h"

namespace pumice {

struct Preferences {
  /// Whether tensors are stored in images, unless the user says otherwise.
  bool wantsImages = false;
  /// Whether kernels read images through a sampler. Images then have a single layer where they can,
  /// and their borders replace clamps and zero padding.
  bool samplesImages = false;
  /// Whether kernels are built around the texture unit, with texels along a contraction's K.
  bool leansOnSampler = false;
  /// Whether images of fp16 are accessed with RelaxedPrecision even if the sums are in fp32.
  bool wantsRelaxedImages = false;
  /// Whether a kernel branches to the one piece of a long concatenation that it needs. Otherwise it
  /// loads from every piece and selects, which takes more registers.
  bool branchesToPieces = false;
  /// Whether a narrow contraction scales its operand as it loads it, as after a squeeze-and-excite
  /// block. That saves a dispatch, and takes registers.
  bool scalesOperands = true;
  /// Whether a depthwise convolution runs in the kernel of the 1x1 convolution that reads it.
  bool mergesDepthwise = false;
  /// Whether the policy runs fp16 contractions on cooperative matrices, where it can.
  bool wantsMatrices = false;
  /// Whether saving multiplications is worth the extra memory traffic of Winograd's algorithm.
  bool wantsWinograd = false;
  /// How many elements a workgroup can read in the time that a dispatch costs. A matrix-vector
  /// product recomputes its vector in each workgroup if that takes no more reads than this.
  int64_t prologueReads = 0;
  /// A reduction is split into parts if its rows have more than `longestRow` texels, and there are
  /// fewer than `busyRows` of them.
  int64_t longestRow = 4096, busyRows = 24;
  /// Attention is fused if each head has at most `maxFusedQueries`, or if it fills register tiles.
  /// Those need `busyQueries` in all heads together, or else few keys. With 0 there are no tiles.
  int64_t maxFusedQueries = 0, busyQueries = 0;
  /// For the kernel of a recurrent layer: the most threads in a workgroup, and the most weights
  /// that each of them keeps in registers.
  int64_t recurrenceThreads = 128, recurrenceRegisters = 32;
  /// With a large batch and more multiplications than this in a step, a tiled matmul saves a
  /// recurrent layer more time than its further dispatches cost.
  int64_t recurrenceProducts = 1 << 23;
  /// Whether a model with open dimensions gets schedules for several classes of sizes. That takes
  /// more kernels, which a phone is slow to compile.
  bool wantsSizeClasses = false;
  /// Whether quantized layers load their scales, so that those of one shape can share a kernel.
  /// That takes registers, which a phone's tiles cannot spare.
  bool sharesQuantizedKernels = false;

  /// A tile's threads go through all the keys, so with few queries it is their latency that counts.
  bool fillsAttentionTiles(int64_t queries, int64_t keys) const {
    return busyQueries > 0 && queries >= std::min(busyQueries, 2 * keys);
  }
};

/// Called by schedule::FamilyPolicy, as the program starts. `preferences` must outlive all uses.
void registerPreferences(schema::Family family, const Preferences &preferences) noexcept;

/// The family whose preferences and policy a target gets. That is its own family, or Adreno if it
/// has no policy, as Portable has none.
schema::Family policyFamilyOf(const Target &target);

/// The preferences that shape the graph. The CPU has those of the family that it stands in for, so
/// that `verify` can compare their dispatches.
const Preferences &preferencesOf(const Target &target);

/// The preferences that shape the target's own kernels. For the CPU they are all off.
const Preferences &kernelPreferencesOf(const Target &target);

inline bool usesSampler(const Target &target) { return kernelPreferencesOf(target).samplesImages; }

} // namespace pumice

#endif // PUMICE_TARGET_PREFERENCES_H
