// Evaluates constant expressions by interpreting their Definitions. Evaluation is demand-driven: to
// compute an op at a chunk of points, valueAt() maps those points through each access, evaluates
// the operands there, and applies the scalar function. No intermediate tensor is ever stored whole.

#include "Evaluation.h"

namespace pumice::graph {
namespace {

/// Applies an index operation whose right operand is a constant. This is the common case, and it
/// updates the column in place.
Integers applyConstant(AffineExprKind kind, Integers column, int64_t number) {
  auto update = [&](auto fn) {
    for (int64_t &x : column)
      x = fn(x);
    return std::move(column);
  };
  if (kind == AffineExprKind::Add)
    return update([=](int64_t x) { return x + number; });
  if (kind == AffineExprKind::Mul)
    return update([=](int64_t x) { return x * number; });
  if (!llvm::isPowerOf2_64(number))
    return update([=](int64_t x) {
      return kind == AffineExprKind::Mod ? llvm::mod(x, number) : floorDiv(x, number);
    });
  if (kind == AffineExprKind::Mod)
    return update([=](int64_t x) { return x & (number - 1); });
  return update([shift = llvm::Log2_64(number)](int64_t x) { return x >> shift; });
}

Integers indexAt(Index index, const Points &points) {
  if (std::optional<int64_t> value = constantOf(index))
    return Integers(points.count, *value);
  if (auto axis = dyn_cast<AffineDimExpr>(index))
    return points.axes[axis.getPosition()];
  auto binary = cast<AffineBinaryOpExpr>(index);
  Integers a = indexAt(binary.getLHS(), points);
  if (std::optional<int64_t> number = constantOf(binary.getRHS()))
    return applyConstant(index.getKind(), std::move(a), *number);
  Integers b = indexAt(binary.getRHS(), points);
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

Column constantAt(ConstantOp constant, const Points &points) {
  if (TypedAttr literal = literalOf(constant))
    return repeat(literal, points.count);
  Integers offsets(points.count);
  for (auto [column, extent] : llvm::zip_equal(points.axes, shapeOf(constant)))
    for (size_t i = 0; i < points.count; ++i)
      offsets[i] = offsets[i] * extent + column[i];

  auto dense = dyn_cast<DenseElementsAttr>(constant.getValue());
  if (dense && dense.getElementType().isInteger(1))
    return each([&](int64_t offset) -> bool { return dense.getValues<bool>()[offset]; }, offsets);
  return withStorageType(elementTypeOf(constant), [&]<typename T>(T) -> Column {
    const T *elements = reinterpret_cast<const T *>(bytesOf(constant));
    return each([&](int64_t offset) -> Widened<T> { return elements[offset]; }, offsets);
  });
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
    arguments.push_back(accessAt(access, points));
  if (definition.body == Function::Select)
    return select(std::get<Integers>(arguments[0]), arguments[1], arguments[2]);
  Column result = std::move(arguments[0]);
  Type from = elementTypeOf(definition.accesses[0].source);
  if (definition.body == Function::Bitcast)
    return bitcast(result, from, type);
  // A column holds all integers as int64, so `convert` would treat a uint64 of 2^63 or more as
  // negative.
  if (from.isUnsignedInteger(64) && type.isF32())
    return each([](uint64_t x) { return static_cast<float>(x); }, std::get<Integers>(result));
  if (from.isUnsignedInteger(64) && isa<FloatType>(type))
    return each([](uint64_t x) { return static_cast<double>(x); }, std::get<Integers>(result));
  if (definition.body != Function::Cast && arityOf(definition.body) == 1)
    return apply(definition.body, from, result, result);
  for (const Column &argument : llvm::drop_begin(arguments))
    result = apply(definition.body, from, result, argument);
  return result;
}

/// Evaluates a concatenation. Each input is evaluated only at the points that fall inside it.
Column concatAt(ConcatOp concat, const Points &points) {
  Column result = repeat(scalarAttr(elementTypeOf(concat), 0), points.count);
  size_t axis = concat.getAxis();
  int64_t start = 0;
  for (Value input : concat.getInputs()) {
    int64_t end = start + shapeOf(input)[axis];
    Integers own;
    for (auto [number, at] : llvm::enumerate(points.axes[axis]))
      if (at >= start && at < end)
        own.push_back(static_cast<int64_t>(number));
    Points within{own.size()};
    for (const Integers &column : points.axes)
      within.axes.push_back(each([&](int64_t number) { return column[number]; }, own));
    within.axes[axis] = applyConstant(AffineExprKind::Add, std::move(within.axes[axis]), -start);
    start = end;
    if (own.empty())
      continue;
    std::visit(
        [&]<typename C>(const C &values) {
          for (auto [number, value] : llvm::zip_equal(own, values))
            std::get<C>(result)[number] = value;
        },
        valueAt(input, within));
  }
  return result;
}

/// Reduces the steps from `first` to `end`. A long range is halved, since a sum that grows term by
/// term would lose digits.
Column reductionAt(const Definition &definition, Type type, const Points &points, int64_t first,
                   int64_t end) {
  constexpr int64_t kMaxRun = 256;
  if (int64_t middle = (first + end) / 2; end - first > kMaxRun)
    return apply(definition.combiner, type, reductionAt(definition, type, points, first, middle),
                 reductionAt(definition, type, points, middle, end));
  Shape reduction = definition.reduction.bounds();
  Column result = repeat(identityOf(definition.combiner, type), points.count);
  for (int64_t step : llvm::seq(first, end)) {
    Points inner = points;
    for (const Integers &column : pointsOf(reduction, step, 1).axes)
      inner.axes.emplace_back(points.count, column[0]);
    result = apply(definition.combiner, type, result, bodyAt(definition, type, inner));
  }
  return result;
}

/// Evaluates an op, without rounding or wrapping the results to its element type.
Column computationAt(Computation op, const Points &points) {
  if (auto dequantize = dyn_cast<DequantizeOp>(*op))
    return valuesAt(dequantize, points);
  Definition definition = op.define();
  Value result = op->getResult(0);
  if (!definition.indices.empty())
    return indicesAt(definition.indices, shapeOf(result), points);
  return definition.reduction.empty() ? bodyAt(definition, elementTypeOf(result), points)
                                      : reductionAt(definition, elementTypeOf(result), points, 0,
                                                    definition.reduction.count().bound());
}

} // namespace

Points mapPoints(ArrayRef<Index> map, const Points &points) {
  return {points.count,
          llvm::map_to_vector(map, [&](Index index) { return indexAt(index, points); })};
}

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

Column accessAt(const Access &access, const Points &points) {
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
      if (column[i] < 0 || column[i] >= extent) {
        inside[i] = 0;
        column[i] = 0;
      }
  Column values = valueAt(access.source, source);
  return access.fill ? select(inside, values, repeat(access.fill, points.count)) : values;
}

Column valueAt(Value value, const Points &points) {
  if (auto constant = value.getDefiningOp<ConstantOp>())
    return constantAt(constant, points);
  if (auto weight = value.getDefiningOp<WeightOp>())
    return valueAt(weight.getRoot(), points);
  if (auto concat = value.getDefiningOp<ConcatOp>())
    return concatAt(concat, points);
  if (auto quantize = value.getDefiningOp<QuantizeOp>())
    return wordsAt(quantize, points);

  Column result = computationAt(value.getDefiningOp<Computation>(), points);
  Type type = elementTypeOf(value);
  if (isView(value.getDefiningOp()) || (type.isF32() && std::holds_alternative<Floats>(result)))
    return result;
  return convert(result, type);
}

const char *bytesOf(ConstantOp constant) {
  auto dense = dyn_cast<DenseElementsAttr>(constant.getValue());
  return dense ? dense.getRawData().data()
               : cast<DenseResourceElementsAttr>(constant.getValue()).getData().data();
}

} // namespace pumice::graph
