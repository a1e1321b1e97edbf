// What a kernel sees through a binding of the kind `Sizes`.

#ifndef PUMICE_SCHEMA_SIZES_H
#define PUMICE_SCHEMA_SIZES_H

#include <array>
#include <cstddef>
#include <cstdint>

namespace pumice::schema {

constexpr size_t kMaxRank = 8;

/// Every device lets a kernel bind this many uniform buffers.
constexpr int kMaxSizesBindings = 12;

/// In std140: uvec4 sizes[2]; uvec4 strides[2]; uint count; uint rank.
struct alignas(16) SizesRecord {
  /// Outermost first. Both are 0 beyond the rank.
  std::array<uint32_t, kMaxRank> sizes;
  /// In elements, for row-major order.
  std::array<uint32_t, kMaxRank> strides;
  uint32_t count;
  uint32_t rank;
};
static_assert(sizeof(SizesRecord) == 80);

} // namespace pumice::schema

#endif // PUMICE_SCHEMA_SIZES_H
