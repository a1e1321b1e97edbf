#ifndef PUMICE_SPIRV_EMIT_H
#define PUMICE_SPIRV_EMIT_H

#include "pumice/Kernel/Kernel.h"
#include "pumice/Target/Target.h"

namespace pumice::spirv {

/// A kernel's SPIR-V, and what it requires of a device.
struct Binary {
  std::vector<uint32_t> words;
  std::set<schema::Feature> features;
  std::vector<schema::MatrixShapeT> matrixShapes;
  int64_t sharedBytes = 0;
};

/// Emits and validates a kernel whose accesses, math and 64-bit integers have been lowered.
FailureOr<Binary> emit(func::FuncOp kernel, const Target &target);

/// Validates the code for Vulkan 1.1 with SPIRV-Tools, and returns the error message if it fails.
std::optional<std::string> validate(std::span<const uint32_t> words);

} // namespace pumice::spirv

#endif // PUMICE_SPIRV_EMIT_H
