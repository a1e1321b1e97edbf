#include "pumice/Graph/Constants.h"

#include <bit>
#include <cmath>

namespace pumice::graph {
namespace {

// A column holds one coordinate, or one element, for each point of a chunk.
using Integers = std::vector<int64_t>;
using Floats = std::vector<float>;
using Column = std::variant<Integers, Floats>;

/// Columns of this length stay in the processor's cache.
constexpr int64_t kChunk = 2048;

/// The upper half of a float.
struct Bfloat {
  uint16_t bits = 0;

  Bfloat() = default;
  /// Rounds to the nearest, and at a tie to the even one.
  explicit Bfloat(float x) {
    auto word = std::bit_cast<uint32_t>(x);
    bits = std::isnan(x) ? 0x7fc0 : (word + 0x7fff + (word >> 16 & 1)) >> 16;
  }
  operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

/// Some points of an iteration space.
struct Points {
  size_t count;
  SmallVector<Integers> axes;
};

template <typename Fn, typename T, typename... Ts>
auto each(Fn fn, const std::vector<T> &first, const std::vector<Ts> &...rest) {
  using Result = decltype(fn(T(), Ts()...));
  std::vector<std::conditional_t<std::is_floating_point_v<Result>, float, int64_t>> result(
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

template <typename T>
using Widened = std::conditional_t<std::is_integral_v<T>, int64_t, float>;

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
    return Floats(count, static_cast<float>(real.getValueAsDouble()));
  return convert(Integers(count, cast<IntegerAttr>(scalar).getValue().getSExtValue()),
                 scalar.getType());
}

Floats applyReal(Function function, const Floats &a, const Floats &b) {
  switch (function) {
  case Function::Sqrt:
    return each(::sqrtf, a);
  case Function::Exp:
    return each(::expf, a);
  case Function::Log:
    return each(::logf, a);
  case Function::Erf:
    return each(::erff, a);
  case Function::Tanh:
    return each(::tanhf, a);
  case Function::Sin:
    return each(::sinf, a);
  case Function::Cos:
    return each(::cosf, a);
  case Function::Floor:
    return each(::floorf, a);
  case Function::Round:
    return each(::nearbyintf, a);
  case Function::Pow:
    return each(::powf, a, b);
  default:
    return each(std::divides(), a, b);
  }
}

template <typename T>
Integers applyWhole(Function function, const Integers &a, const Integers &b) {
  switch (function) {
  case Function::BitAnd:
    return each(std::bit_and(), a, b);
  case Function::BitOr:
    return each(std::bit_or(), a, b);
  case Function::BitXor:
    return each(std::bit_xor(), a, b);
  case Function::ShiftLeft:
    return each([](uint64_t x, uint64_t y) { return y < 64 ? x << y : 0; }, a, b);
  case Function::ShiftRight:
    return each([](T x, uint64_t y) { return y < 64 ? x >> y : x >> 63 >> 1; }, a, b);
  default:
    return each(
        [](T x, T y) {
          bool traps = y == 0 || (std::is_signed_v<T> && y == T(-1));
          return traps ? uint64_t(x) * y : uint64_t(x / y);
        },
        a, b);
  }
}

/// On elements taken as T. A function of one argument ignores `b`.
template <typename T>
Column apply(Function function, const std::vector<Widened<T>> &a,
             const std::vector<Widened<T>> &b) {
  // Integers wrap around.
  using Ring = std::conditional_t<std::is_integral_v<T>, uint64_t, float>;
  switch (function) {
  case Function::Neg:
    return each(std::negate<Ring>(), a);
  case Function::Abs:
    return each([](T x) { return x < 0 ? -Ring(x) : Ring(x); }, a);
  case Function::Add:
    return each(std::plus<Ring>(), a, b);
  case Function::Sub:
    return each(std::minus<Ring>(), a, b);
  case Function::Mul:
    return each(std::multiplies<Ring>(), a, b);
  case Function::Max:
    return each([](T x, T y) { return std::max(x, y); }, a, b);
  case Function::Min:
    return each([](T x, T y) { return std::min(x, y); }, a, b);
  case Function::Equal:
    return each(std::equal_to(), a, b);
  case Function::Less:
    return each(std::less<T>(), a, b);
  case Function::LessEqual:
    return each(std::less_equal<T>(), a, b);
  default:
    if constexpr (std::is_integral_v<T>)
      return applyWhole<T>(function, a, b);
    else
      return applyReal(function, a, b);
  }
}

Column apply(Function function, Type type, const Column &a, const Column &b) {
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

Integers indexAt(Index index, const Points &points) {
  if (std::optional<int64_t> value = constantOf(index))
    return Integers(points.count, *value);
  if (auto axis = dyn_cast<AffineDimExpr>(index))
    return points.axes[axis.getPosition()];
  auto binary = cast<AffineBinaryOpExpr>(index);
  Integers a = indexAt(binary.getLHS(), points), b = indexAt(binary.getRHS(), points);
  switch (index.getKind()) {
  case AffineExprKind::Add:
    return each(std::plus(), a, b);
  case AffineExprKind::Mul:
    return each(std::multiplies(), a, b);
  case AffineExprKind::Mod:
    return each([](int64_t x, int64_t y) { return llvm::mod(x, y); }, a, b);
  default:
    return each([](int64_t x, int64_t y) { return floorDiv(x, y); }, a, b);
  }
}

Points mapPoints(ArrayRef<Index> map, const Points &points) {
  return {points.count,
          llvm::map_to_vector(map, [&](Index index) { return indexAt(index, points); })};
}

/// The points from row-major position `first` on.
Points pointsOf(ArrayRef<int64_t> shape, int64_t first, int64_t count) {
  Points points{static_cast<size_t>(count), SmallVector<Integers>(shape.size(), Integers(count))};
  for (auto [axis, column] : llvm::enumerate(points.axes)) {
    int64_t run = product(shape.drop_front(axis + 1));
    int64_t coordinate = first / run % shape[axis], left = run - first % run;
    for (int64_t &slot : column) {
      slot = coordinate;
      if (--left == 0) {
        left = run;
        coordinate = coordinate + 1 == shape[axis] ? 0 : coordinate + 1;
      }
    }
  }
  return points;
}

Column read(ConstantOp constant, const Points &points) {
  if (TypedAttr literal = literalOf(constant))
    return repeat(literal, points.count);
  Integers offsets(points.count);
  for (auto [column, extent] : llvm::zip_equal(points.axes, shapeOf(constant)))
    for (size_t i = 0; i < points.count; ++i)
      offsets[i] = offsets[i] * extent + column[i];

  auto dense = dyn_cast<DenseElementsAttr>(constant.getValue());
  if (dense && dense.getElementType().isInteger(1))
    return each([&](int64_t offset) -> bool { return dense.getValues<bool>()[offset]; }, offsets);
  const char *bytes = dense ? dense.getRawData().data()
                            : cast<DenseResourceElementsAttr>(constant.getValue()).getData().data();
  return withStorageType(elementTypeOf(constant), [&]<typename T>(T) -> Column {
    const T *elements = reinterpret_cast<const T *>(bytes);
    return each([&](int64_t offset) -> Widened<T> { return elements[offset]; }, offsets);
  });
}

Column valueAt(Value value, const Points &points);

Column read(const Access &access, const Points &points) {
  Points source = mapPoints(access.coordinates, points);
  ArrayRef<int64_t> shape = shapeOf(access.source);
  for (const Access::Gather &gather : access.gathers) {
    auto wrap = [extent = shape[gather.axis]](int64_t index) {
      return std::min<uint64_t>(index < 0 ? index + extent : index, extent - 1);
    };
    Column indices = valueAt(gather.indices, mapPoints(gather.coordinates, points));
    source.axes[gather.axis] = each(wrap, std::get<Integers>(indices));
  }
  if (!access.fill && access.paddedAxes.empty())
    return valueAt(access.source, source);

  Integers inside(points.count, 1);
  for (auto [column, extent] : llvm::zip_equal(source.axes, shape))
    for (size_t i = 0; i < points.count; ++i)
      if (column[i] < 0 || column[i] >= extent)
        inside[i] = column[i] = 0;
  Column values = valueAt(access.source, source);
  return access.fill ? select(inside, values, repeat(access.fill, points.count)) : values;
}

Integers indicesAt(ArrayRef<Index> indices, ArrayRef<int64_t> shape, const Points &points) {
  if (indices.size() == 1)
    return indexAt(indices[0], points);
  IndexSpace space(indices[0].getContext(), shape);
  Index position = space.linearize(axisVariables(space.getContext(), std::ssize(shape)), shape);
  return each([&](int64_t at) { return *constantOf(indices[at]); }, indexAt(position, points));
}

Column bodyAt(const Definition &definition, Type type, const Points &points) {
  SmallVector<Column, 3> arguments;
  for (const Access &access : definition.accesses)
    arguments.push_back(read(access, points));
  if (definition.body == Function::Select)
    return select(std::get<Integers>(arguments[0]), arguments[1], arguments[2]);
  Column result = std::move(arguments[0]);
  Type from = elementTypeOf(definition.accesses[0].source);
  if (definition.body == Function::Bitcast)
    return bitcast(result, from, type);
  if (from.isUnsignedInteger(64) && isa<FloatType>(type))
    return each([](uint64_t x) { return static_cast<float>(x); }, std::get<Integers>(result));
  if (definition.body != Function::Cast && arityOf(definition.body) == 1)
    return apply(definition.body, from, result, result);
  for (const Column &argument : llvm::drop_begin(arguments))
    result = apply(definition.body, from, result, argument);
  return result;
}

Column valueAt(Value value, const Points &points) {
  if (auto constant = value.getDefiningOp<ConstantOp>())
    return read(constant, points);
  if (auto weight = value.getDefiningOp<WeightOp>())
    return valueAt(weight.getRoot(), points);

  Definition definition = value.getDefiningOp<Computation>().define();
  Type type = elementTypeOf(value);
  Column result;
  if (!definition.indices.empty()) {
    result = indicesAt(definition.indices, shapeOf(value), points);
  } else if (definition.reduction.empty()) {
    result = bodyAt(definition, type, points);
  } else {
    Shape reduction = definition.reduction.bounds();
    result = repeat(identityOf(definition.combiner, type), points.count);
    for (int64_t step : llvm::seq(product(reduction))) {
      Points inner = points;
      for (const Integers &column : pointsOf(reduction, step, 1).axes)
        inner.axes.emplace_back(points.count, column[0]);
      result = apply(definition.combiner, type, result, bodyAt(definition, type, inner));
    }
  }
  return type.isF32() && std::holds_alternative<Floats>(result) ? result : convert(result, type);
}

/// A finite value stays finite in fp16.
void write(const Column &column, Type storage, std::byte *out) {
  withStorageType(storage, [&]<typename T>(T) {
    T *element = reinterpret_cast<T *>(out);
    for (auto x : std::get<std::vector<Widened<T>>>(column)) {
      if constexpr (std::is_same_v<T, _Float16>)
        x = std::isfinite(x) ? std::clamp(x, -kLargestHalf, kLargestHalf) : x;
      *element++ = static_cast<T>(x);
    }
  });
}

DenseElementsAttr copyBytes(RankedTensorType type, std::span<const std::byte> bytes) {
  if (type.getElementType().isInteger(1))
    return DenseElementsAttr::get(
        type, llvm::map_to_vector(bytes, [](std::byte byte) { return byte != std::byte(); }));
  return DenseElementsAttr::getFromRawBuffer(
      type, {reinterpret_cast<const char *>(bytes.data()), bytes.size()});
}

} // namespace

ElementsAttr constantFromBytes(RankedTensorType type, std::span<const std::byte> bytes) {
  if (type.getNumElements() <= kSmallConstant)
    return copyBytes(type, bytes);
  ArrayRef<char> data(reinterpret_cast<const char *>(bytes.data()), bytes.size());
  return DenseResourceElementsAttr::get(
      type, "weight", UnmanagedAsmResourceBlob::allocateWithAlign(data, /*align=*/1));
}

DenseElementsAttr evaluateConstant(Value value) {
  Type type = elementTypeOf(value);
  std::vector<std::byte> bytes(sizeOf(value) * Layout::dense({}, type).getElementBytes());
  if (!bytes.empty())
    write(valueAt(value, pointsOf(shapeOf(value), 0, sizeOf(value))), type, bytes.data());
  return copyBytes(RankedTensorType::get(shapeOf(value), type), bytes);
}

bool overflowsHalf(Value value) {
  auto overflows = [](float x) { return std::isfinite(x) && std::abs(x) > kLargestHalf; };
  for (int64_t first = 0; first < sizeOf(value); first += kChunk) {
    Points points = pointsOf(shapeOf(value), first, std::min(kChunk, sizeOf(value) - first));
    if (llvm::any_of(std::get<Floats>(valueAt(value, points)), overflows))
      return true;
  }
  return false;
}

void packWeight(WeightOp weight, int64_t firstTexel, std::span<std::byte> out) {
  Layout layout = Layout::of(weight);
  MLIRContext *context = weight.getContext();
  Type type = elementTypeOf(weight);

  // The stored elements as a view of the weight, which is zero in the spare lanes.
  Shape stored = layout.getStoredShape();
  Access access{weight.getRoot(), Coordinates(rankOf(weight), getAffineConstantExpr(0, context))};
  for (auto [position, axis] : llvm::enumerate(layout.getOrder()))
    access.coordinates[axis] = getAffineDimExpr(position, context);
  if (!layout.isDense()) {
    int64_t axis = layout.getContiguousAxis();
    access.coordinates[axis] =
        access.coordinates[axis] * kLanes + getAffineDimExpr(stored.size(), context);
    stored.push_back(kLanes);
    if (shapeOf(weight)[axis] % kLanes != 0)
      access.fill = scalarAttr(type, 0);
  }

  int64_t bytes = layout.getElementBytes(), first = firstTexel * kLanes;
  int64_t count = std::min<int64_t>(std::ssize(out) / bytes, product(stored) - first);
  for (int64_t done = 0; done < count; done += kChunk)
    write(read(access, pointsOf(stored, first + done, std::min(kChunk, count - done))),
          layout.getStorage(), &out[done * bytes]);
  std::ranges::fill(out.subspan(count * bytes), std::byte());
}

} // namespace pumice::graph
