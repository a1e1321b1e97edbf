#include "pumice/Target/Preferences.h"

#include <limits>

namespace pumice {
namespace {

constexpr int64_t kAnyNumber = std::numeric_limits<int64_t>::max();

constexpr Preferences kAdreno = {
    .wantsImages = true,
    .leansOnSampler = true,
    .wantsWinograd = true,
    // 32 texels for each of a workgroup's 64 threads.
    .prologueReads = 1 << 13,
    // More queries fill a register tile, which reads each key once for all of them.
    .maxFusedQueries = 4,
};

// Prologues and fused attention exchange values through shared memory, which on a Mali is ordinary
// cached RAM. Arm's best practices (document 101897) recommend mediump samplers.
constexpr Preferences kMali = {
    .wantsImages = true,
    .leansOnSampler = true,
    .wantsRelaxedImages = true,
};

// Desktop GPUs cache buffers as well as images. A dispatch takes 2 us, in which one unit gets
// through some 16,000 reads of a prologue, or a team 16 texels one after the other.
constexpr Preferences kDesktop = {
    .wantsMatrices = true,
    .prologueReads = 1 << 14,
    .longestRow = 2048,
    .busyRows = 128,
    .maxFusedQueries = kAnyNumber,
};

constexpr Preferences kSoftware = {
    .wantsImages = true,
    .wantsMatrices = true,
    .prologueReads = 1 << 17,
    .maxFusedQueries = kAnyNumber,
};

} // namespace

const Preferences &preferencesOf(const Target &target) {
  switch (target.family) {
  case schema::Family::Desktop:
    return kDesktop;
  case schema::Family::Software:
    return kSoftware;
  case schema::Family::Mali:
    return kMali;
  default:
    return kAdreno;
  }
}

bool usesSampler(const Target &target) {
  return target.backend == schema::Backend::Vulkan && preferencesOf(target).leansOnSampler;
}

} // namespace pumice
