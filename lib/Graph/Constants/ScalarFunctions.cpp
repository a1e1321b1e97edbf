#include "ScalarFunctions.h"

namespace pumice::graph {
namespace {

template <typename T>
std::vector<T> applyToFloats(Function function, const std::vector<T> &a, const std::vector<T> &b) {
  switch (function) {
  case Function::Sqrt:
    return each([](T x) { return std::sqrt(x); }, a);
  case Function::Exp:
    return each([](T x) { return std::exp(x); }, a);
  case Function::Log:
    return each([](T x) { return std::log(x); }, a);
  case Function::Erf:
    return each([](T x) { return std::erf(x); }, a);
  case Function::Tanh:
    return each([](T x) { return std::tanh(x); }, a);
  case Function::Sin:
    return each([](T x) { return std::sin(x); }, a);
  case Function::Cos:
    return each([](T x) { return std::cos(x); }, a);
  case Function::Floor:
    return each([](T x) { return std::floor(x); }, a);
  case Function::Round:
    return each([](T x) { return std::nearbyint(x); }, a);
  case Function::Pow:
    return each([](T x, T y) { return std::pow(x, y); }, a, b);
  default:
    // The only other function is Div.
    return each(std::divides(), a, b);
  }
}

template <typename T>
Integers applyToIntegers(Function function, const Integers &a, const Integers &b) {
  switch (function) {
  case Function::BitAnd:
    return each(std::bit_and(), a, b);
  case Function::BitOr:
    return each(std::bit_or(), a, b);
  case Function::BitXor:
    return each(std::bit_xor(), a, b);
  case Function::Dot:
  case Function::SignedDot:
    return each(
        [mask = function == Function::Dot ? 0xff : -1](int64_t x, int64_t y) {
          int64_t sum = 0;
          for (int shift : {0, 8, 16, 24})
            sum += (static_cast<int8_t>(x >> shift) & mask) * static_cast<int8_t>(y >> shift);
          return sum;
        },
        a, b);
  case Function::ShiftLeft:
    return each([](uint64_t x, uint64_t y) { return y < 64 ? x << y : 0; }, a, b);
  case Function::ShiftRight:
    // A shift by 64 or more leaves only copies of the sign bit, or 0 for an unsigned type.
    return each([](T x, uint64_t y) { return y < 64 ? x >> y : x >> 63 >> 1; }, a, b);
  default:
    // The only other function is Div. For the divisors 0 and -1, on which a CPU may trap, it
    // returns x * y, as kernels do.
    return each(
        [](T x, T y) {
          bool traps = y == 0 || (std::is_signed_v<T> && y == T(-1));
          return traps ? uint64_t(x) * y : uint64_t(x / y);
        },
        a, b);
  }
}

/// Applies `function` to the elements, interpreted as T.
template <typename T>
Column apply(Function function, const std::vector<Widened<T>> &a,
             const std::vector<Widened<T>> &b) {
  // Integers are computed as unsigned, so that they wrap around.
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  switch (function) {
  case Function::Neg:
    return each(std::negate<Wrapping>(), a);
  case Function::Abs:
    // Unlike -x, 0 - x turns both +0 and -0 into +0.
    return each([](T x) { return x <= 0 ? Wrapping(0) - Wrapping(x) : Wrapping(x); }, a);
  case Function::Add:
    return each(std::plus<Wrapping>(), a, b);
  case Function::Sub:
    return each(std::minus<Wrapping>(), a, b);
  case Function::Mul:
    return each(std::multiplies<Wrapping>(), a, b);
  case Function::Max:
    return each([](T x, T y) { return std::isnan(y) ? y : std::max(x, y); }, a, b);
  case Function::Min:
    return each([](T x, T y) { return std::isnan(y) ? y : std::min(x, y); }, a, b);
  case Function::Equal:
    return each(std::equal_to(), a, b);
  case Function::Less:
    return each(std::less<T>(), a, b);
  case Function::LessEqual:
    return each(std::less_equal<T>(), a, b);
  default:
    if constexpr (std::is_integral_v<T>)
      return applyToIntegers<T>(function, a, b);
    else
      return applyToFloats(function, a, b);
  }
}

} // namespace

Column convert(const Column &column, Type type) {
  return std::visit(
      [&](const auto &values) -> Column {
        if (type.isInteger(1))
          return each([](auto x) { return x != 0; }, values);
        return withStorageType(type, [&]<typename T>(T) -> Column {
          using Via = std::conditional_t<std::is_same_v<T, uint64_t>, T, Widened<T>>;
          return each([](auto x) -> Widened<T> { return static_cast<T>(Via(x)); }, values);
        });
      },
      column);
}

Column repeat(TypedAttr scalar, size_t count) {
  if (auto real = dyn_cast<FloatAttr>(scalar))
    return real.getType().isF64() ? Column(Doubles(count, real.getValueAsDouble()))
                                  : Floats(count, static_cast<float>(real.getValueAsDouble()));
  return convert(Integers(count, cast<IntegerAttr>(scalar).getValue().getSExtValue()),
                 scalar.getType());
}

Column apply(Function function, Type type, const Column &a, const Column &b) {
  if (type.isF64())
    return apply<double>(function, std::get<Doubles>(a), std::get<Doubles>(b));
  if (isa<FloatType>(type))
    return apply<float>(function, std::get<Floats>(a), std::get<Floats>(b));
  const auto &x = std::get<Integers>(a), &y = std::get<Integers>(b);
  return type.isUnsignedInteger() ? apply<uint64_t>(function, x, y)
                                  : apply<int64_t>(function, x, y);
}

Column bitcast(const Column &column, Type from, Type to) {
  Integers bits = withStorageType(from, [&]<typename T>(T) {
    return each(
        [](auto x) {
          auto element = static_cast<T>(x);
          int64_t word = 0;
          std::memcpy(&word, &element, sizeof(T));
          return word;
        },
        std::get<std::vector<Widened<T>>>(column));
  });
  return withStorageType(to, [&]<typename T>(T element) -> Column {
    return each(
        [&](int64_t word) -> Widened<T> {
          std::memcpy(static_cast<void *>(&element), &word, sizeof(T));
          return element;
        },
        bits);
  });
}

Column select(const Integers &conditions, const Column &a, const Column &b) {
  return std::visit(
      [&]<typename C>(const C &x) -> Column {
        return each([](int64_t condition, auto p, auto q) { return condition ? p : q; }, conditions,
                    x, std::get<C>(b));
      },
      a);
}

} // namespace pumice::graph
