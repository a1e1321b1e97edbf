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
    return type.isF32() ? fn(float()) : fn(_Float16());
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
