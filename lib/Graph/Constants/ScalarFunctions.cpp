#include "ScalarFunctions.h"

namespace pumice::graph {
namespace {

/// Makes an integer unsigned, so that arithmetic on it wraps around. A float stays as it is.
template <typename T>
auto wrapping(T x) {
  return static_cast<std::conditional_t<std::is_integral_v<T>, uint64_t, T>>(x);
}

template <typename T>
auto divide(T a, T b) {
  bool traps = std::is_integral_v<T> && (b == 0 || (std::is_signed_v<T> && b == T(-1)));
  return traps ? wrapping(a) * wrapping(b) : wrapping(a / b);
}

/// Sums the products of the four bytes of `a`, each read as a Byte, with the signed bytes of `b`.
template <typename Byte>
int64_t dot(int64_t a, int64_t b) {
  int64_t sum = 0;
  for (int shift : {0, 8, 16, 24})
    sum += static_cast<Byte>(a >> shift) * static_cast<int8_t>(b >> shift);
  return sum;
}

/// Applies `function` to the elements, interpreted as T.
template <typename T>
Column apply(Function function, const std::vector<Widened<T>> &first,
             const std::vector<Widened<T>> &second) {
  constexpr auto kOtherKind = std::is_integral_v<T> ? OperandKind::Floats : OperandKind::Integers;
#define FUNCTION(name, spelling, arity, kind, value, ...)                                          \
  if constexpr (OperandKind::kind != kOtherKind)                                                   \
    if (function == Function::name)                                                                \
      return each([](T a, [[maybe_unused]] T b) { return value; }, first, second);
#include "pumice/Graph/IR/Functions.def"
  llvm_unreachable("the verifier has checked the operands' type");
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
