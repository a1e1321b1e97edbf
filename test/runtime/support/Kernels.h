// Kernels for tests, written in SPIR-V assembly so that the compiler is not needed.

#ifndef PUMICE_TEST_SUPPORT_KERNELS_H
#define PUMICE_TEST_SUPPORT_KERNELS_H

#include "schema/Module_generated.h"

#include <span>

namespace pumice {

/// Assembles SPIR-V 1.3.
std::vector<uint32_t> assemble(std::string_view text);

/// A kernel that sets its last tensor to 1 plus the sum of the others. Each workgroup does one
/// texel, or the four floats at the same row-major position of a buffer.
schema::KernelT makeSumKernel(std::span<const schema::TensorT *const> tensors);

/// Samples a 2D image at two places, its middle and left of its edge, and stores both in a buffer.
schema::KernelT makeBorderKernel();

/// Copies a tensor's record of sizes to a buffer. Each workgroup does 16 bytes.
schema::KernelT makeSizesKernel();

/// Stores the square of an n x n matrix that has 2 in every element, by one cooperative matmul.
schema::KernelT makeMatrixKernel(uint32_t n, uint32_t subgroupSize);

} // namespace pumice

#endif // PUMICE_TEST_SUPPORT_KERNELS_H
