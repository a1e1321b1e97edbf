#include "Columns.h"
#include "pumice/Graph/Constants.h"

#include <cmath>

namespace pumice::graph {
namespace {

/// Columns of this length stay in the processor's cache.
constexpr int64_t kChunk = 2048;

/// Some points of an iteration space.
struct Points {
  size_t count;
  SmallVector<Integers> axes;
};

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
