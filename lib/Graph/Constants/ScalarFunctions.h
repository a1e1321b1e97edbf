// Evaluates the graph's scalar functions on the host. Each call processes a whole array of
// elements, which spreads the cost of interpretation and lets the C++ compiler vectorize the loops.

#ifndef PUMICE_LIB_GRAPH_CONSTANTS_SCALARFUNCTIONS_H
#define PUMICE_LIB_GRAPH_CONSTANTS_SCALARFUNCTIONS_H

#include "pumice/Graph/IR/Graph.h"

#include <bit>
#include <cmath>

namespace pumice::graph {

// A Column is an array with one coordinate or one element for each point of a chunk, as in a
// columnar database. It is unrelated to the columns of a matrix.
using Integers = std::vector<int64_t>;
using Floats = std::vector<float>;
/// Tensors of f64 exist only during import.
using Doubles = std::vector<double>;
using Column = std::variant<Integers, Floats, Doubles>;

/// A bfloat16, which is the upper 16 bits of a float.
struct Bfloat {
  uint16_t bits = 0;

  Bfloat() = default;
  /// Rounds to nearest, with ties to even.
  explicit Bfloat(float x) {
    auto word = std::bit_cast<uint32_t>(x);
    bits = std::isnan(x) ? 0x7fc0 : (word + 0x7fff + (word >> 16 & 1)) >> 16;
  }
  operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

/// An IEEE binary16. Without special instructions, _Float16 converts by a library call for each
/// element, which would be the slowest part of packing weights. These conversions can be
/// vectorized.
struct Half {
  uint16_t bits = 0;

  Half() = default;
  /// Rounds to nearest, with ties to even.
  explicit Half(float x) {
    auto magnitude = std::bit_cast<int32_t>(std::abs(x));
    // The last place of 0.5 is worth as much as that of a subnormal half, so the addition rounds.
    int32_t subnormal = std::bit_cast<int32_t>(std::abs(x) + 0.5F) - std::bit_cast<int32_t>(0.5F);
    int32_t normal = (magnitude - kRebias + 0xfff + (magnitude >> 13 & 1)) >> 13;
    int32_t number = normal < kLeastNormal ? subnormal : std::min(normal, kInfinity);
    int32_t quietNaN = 0x7e00 | (magnitude >> 13 & 0x1ff);
    bits = (std::bit_cast<uint32_t>(x) >> 16 & 0x8000) | (std::isnan(x) ? quietNaN : number);
  }
  operator float() const {
    int32_t magnitude = bits & 0x7fff;
    auto subnormal = std::bit_cast<int32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    int32_t normal = (magnitude << 13) + (magnitude < kInfinity ? kRebias : 2 * kRebias);
    return std::bit_cast<float>((bits & 0x8000) << 16 |
                                (magnitude < kLeastNormal ? subnormal : normal));
  }

private:
  /// The difference between the exponents' biases, at the place of a float's exponent.
  static constexpr int32_t kRebias = (127 - 15) << 23;
  static constexpr int32_t kLeastNormal = 0x400, kInfinity = 0x7c00;
};

/// Applies `fn` element-wise to columns of equal length, and returns the column of results.
template <typename Fn, typename T, typename... Ts>
auto each(Fn fn, const std::vector<T> &first, const std::vector<Ts> &...rest) {
  using Result = decltype(fn(T(), Ts()...));
  std::vector<std::conditional_t<std::is_floating_point_v<Result>, Result, int64_t>> result(
      first.size());
  for (size_t i = 0; i < first.size(); ++i)
    result[i] = fn(first[i], rest[i]...);
  return result;
}

/// Calls `fn` with a value of the C++ type that stores `type`.
template <typename Fn>
auto withStorageType(Type type, Fn fn) {
  // NOLINTBEGIN(bugprone-branch-clone): the branches differ in their types
  bool isUnsigned = type.isUnsignedInteger();
  if (type.isBF16())
    return fn(Bfloat());
  if (type.isF64())
    return fn(double());
  if (isa<FloatType>(type))
    return type.isF32() ? fn(float()) : fn(Half());
  switch (type.getIntOrFloatBitWidth()) {
  case 1:
    return fn(uint8_t());
  case 8:
    return isUnsigned ? fn(uint8_t()) : fn(int8_t());
  case 16:
    return isUnsigned ? fn(uint16_t()) : fn(int16_t());
  case 32:
    return isUnsigned ? fn(uint32_t()) : fn(int32_t());
  default:
    return isUnsigned ? fn(uint64_t()) : fn(int64_t());
  }
  // NOLINTEND(bugprone-branch-clone)
}

/// The type in which a column holds elements of type T.
template <typename T>
using Widened = std::conditional_t<std::is_integral_v<T>, int64_t,
                                   std::conditional_t<std::is_same_v<T, double>, double, float>>;

/// Rounds or wraps each element to the type.
Column convert(const Column &column, Type type);
Column bitcast(const Column &column, Type from, Type to);
Column repeat(TypedAttr scalar, size_t count);
/// Applies `function` to elements of the given type. A unary function ignores `b`.
Column apply(Function function, Type type, const Column &a, const Column &b);
Column select(const Integers &conditions, const Column &a, const Column &b);

} // namespace pumice::graph

#endif // PUMICE_LIB_GRAPH_CONSTANTS_SCALARFUNCTIONS_H
