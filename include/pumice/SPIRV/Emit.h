#ifndef PUMICE_SPIRV_EMIT_H
#define PUMICE_SPIRV_EMIT_H

#include "pumice/Kernel/Kernel.h"
#include "pumice/Target/Target.h"

namespace pumice::spirv {

/// A kernel's code, and what it asks of a device.
struct Binary {
  std::vector<uint32_t> words;
  std::set<schema::Feature> features;
  /// The m, n and k of its cooperative matrices.
  std::set<std::array<int64_t, 3>> matrixShapes;
  int64_t sharedBytes = 0;
};

/// Emits and validates a kernel whose accesses, math and 64-bit integers have been lowered.
FailureOr<Binary> emit(func::FuncOp kernel, const Target &target);

/// SPIRV-Tools' complaint about the code under the rules of Vulkan 1.1, if it has one.
std::optional<std::string> validate(std::span<const uint32_t> words);

} // namespace pumice::spirv

#endif // PUMICE_SPIRV_EMIT_H
