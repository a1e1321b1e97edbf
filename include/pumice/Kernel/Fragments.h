// Vulkan does not say which thread holds which element of a cooperative matrix. With the feature
// FragmentLayout that is known, so a kernel can build operands in registers, and use each sum where
// it is. A subgroup then has 8 quads of 4 threads. Member t of quad g holds:
//
//   operand  size              what the thread's words hold
//   -------  ----------------  -----------------------------------------------------------------
//   lhs      16 rows, 8 words  (row g, word t), (g + 8, t), (g, t + 4), (g + 8, t + 4)
//   rhs      8 words, 8 cols   (column g, word t), (g, t + 4)
//   sums     16 rows, 8 cols   (row g, column 2t), (g, 2t + 1), (g + 8, 2t), (g + 8, 2t + 1)
//
// The words run along K. Each holds two f16 or four i8.

#ifndef PUMICE_KERNEL_FRAGMENTS_H
#define PUMICE_KERNEL_FRAGMENTS_H

#include <cstdint>

namespace pumice {

constexpr int64_t kQuadSize = 4, kQuads = 8, kFragmentThreads = kQuads * kQuadSize;
/// The rows of an lhs. Kernels take rhs in pairs, which have as many columns.
constexpr int64_t kFragmentSide = 16;

/// On a target without the feature, threads exchange fragments through this much shared memory.
constexpr int64_t kEmulationBytesPerThread = 32;

} // namespace pumice

#endif // PUMICE_KERNEL_FRAGMENTS_H
