// Nodes that move elements about, and those that make constants.

#include "Node.h"

namespace pumice::onnx {
namespace {

Shape required(std::optional<Shape> list, StringRef name) {
  if (!list)
    refuse("'" + name + "' is missing");
  return *list;
}

void requireLength(ArrayRef<int64_t> list, size_t length, StringRef name) {
  if (list.size() != length)
    refuse("'" + name + "' is " + toString(list) + ", but needs " + Twine(length) + " entries");
}

/// Counts a negative position from the end, and clamps it.
int64_t clampPosition(int64_t position, int64_t extent, int64_t lowest, int64_t highest) {
  return std::max(std::min(position < 0 ? position + extent : position, highest), lowest);
}

Tensor reshape(const Node &n) {
  Shape asked = n.integerInput(1), shape = asked;
  for (auto [extent, old] : llvm::zip(shape, shapeOf(n[0])))
    if (extent == 0 && n.integer("allowzero", 0) == 0)
      extent = old;
  int64_t *open = llvm::find(shape, -1);
  if (open != shape.end())
    *open = 1;
  graph::checkShape(shape);
  if (open != shape.end())
    *open = sizeOf(n[0]) / std::max<int64_t>(product(shape), 1);
  if (product(shape) != sizeOf(n[0]))
    refuse("cannot give " + toString(shapeOf(n[0])) + " the shape " + toString(asked));
  return n.g.reshape(n[0], shape);
}

Tensor flatten(const Node &n) {
  ArrayRef<int64_t> shape = shapeOf(n[0]);
  int64_t axis = n.integer("axis", 1);
  if (axis != rankOf(n[0]))
    axis = normalizeAxis(axis, rankOf(n[0]));
  return n.g.reshape(n[0], {product(shape.take_front(axis)), product(shape.drop_front(axis))});
}

Tensor squeeze(const Node &n) {
  Shape shape(shapeOf(n[0]));
  if (std::optional<Shape> axes = n.integers("axes", 1))
    shape = withoutAxes(shape, normalizeAxes(*axes, rankOf(n[0])));
  else
    llvm::erase(shape, 1);
  return n.g.reshape(n[0], shape);
}

Tensor unsqueeze(const Node &n) {
  Shape shape(shapeOf(n[0])), axes = required(n.integers("axes", 1), "axes");
  axes = normalizeAxes(axes, std::ssize(shape) + std::ssize(axes));
  llvm::sort(axes);
  for (int64_t axis : axes)
    shape.insert(shape.begin() + axis, 1);
  return n.g.reshape(n[0], shape);
}

Tensor transpose(const Node &n) {
  int64_t rank = rankOf(n[0]);
  Shape order = n.integers("perm").value_or(llvm::to_vector(llvm::reverse(llvm::seq(rank))));
  requireLength(order, rank, "perm");
  return n.g.transpose(n[0], normalizeAxes(order, rank));
}

Tensor slice(const Node &n) {
  Shape firsts = required(n.integers("starts", 1), "starts");
  Shape ends = required(n.integers("ends", 2), "ends");
  Shape axes = n.integers("axes", 3).value_or(axesFrom(0, std::ssize(firsts)));
  Shape strides = n.integers("steps", 4).value_or(Shape(firsts.size(), 1));
  for (auto [list, name] : {std::pair(&ends, "ends"), {&axes, "axes"}, {&strides, "steps"}})
    requireLength(*list, firsts.size(), name);

  Shape shape(shapeOf(n[0])), starts(shape.size(), 0), steps(shape.size(), 1);
  for (auto [axis, first, end, stride] :
       llvm::zip(normalizeAxes(axes, rankOf(n[0])), firsts, ends, strides)) {
    int64_t extent = shape[axis], last = stride > 0 ? extent : extent - 1;
    if (stride == 0)
      refuse("a step is 0");
    if (extent == 0)
      continue;
    starts[axis] = clampPosition(first, extent, 0, last);
    steps[axis] = std::clamp(stride, -extent, extent);
    int64_t length = clampPosition(end, extent, stride > 0 ? 0 : -1, last) - starts[axis];
    shape[axis] = std::max<int64_t>(ceilDiv(length, steps[axis]), 0);
  }
  return n.g.slice(n[0], starts, steps, shape);
}

Outputs split(const Node &n) {
  Shape shape(shapeOf(n[0])), starts(shape.size(), 0);
  int64_t axis = normalizeAxis(n.integer("axis", 0), rankOf(n[0])), total = shape[axis];
  auto count = static_cast<int64_t>(n.outputCount());
  Shape sizes = n.integers("split", 1).value_or(Shape());
  if (sizes.empty())
    for (int64_t part : llvm::seq(count))
      sizes.push_back(
          std::clamp<int64_t>(total - part * ceilDiv(total, count), 0, ceilDiv(total, count)));
  requireLength(sizes, count, "split");

  Outputs parts;
  for (int64_t size : sizes) {
    shape[axis] = size;
    graph::checkShape(shape);
    if (starts[axis] + size > total)
      break;
    parts.push_back(n.g.slice(n[0], starts, Shape(shape.size(), 1), shape));
    starts[axis] += size;
  }
  if (parts.size() != sizes.size() || starts[axis] != total)
    refuse("the parts " + toString(sizes) + " do not add up to " + Twine(total));
  return parts;
}

Tensor pad(const Node &n) {
  if (StringRef mode = n.string("mode", "constant"); mode != "constant")
    unsupported("in the mode '" + mode + "'");
  int64_t rank = rankOf(n[0]);
  Shape axes = normalizeAxes(n.integers("axes", 3).value_or(axesFrom(0, rank)), rank);
  Shape amounts = required(n.integers("pads", 1), "pads"), before(rank, 0), after(rank, 0);
  requireLength(amounts, 2 * axes.size(), "pads");
  for (auto [position, axis] : llvm::enumerate(axes)) {
    before[axis] = amounts[position];
    after[axis] = amounts[position + axes.size()];
  }
  TypedAttr fill = graph::scalarAttr(elementTypeOf(n[0]), n.real("value", 0));
  if (n.hasInput(2) && sizeOf(n[2]) > 0)
    fill = cast<TypedAttr>(n.constantInput(2).getValues<Attribute>()[0]);
  return n.g.pad(n[0], before, after, fill);
}

Tensor shape(const Node &n) {
  int64_t rank = rankOf(n[0]);
  int64_t start = clampPosition(n.integer("start", 0), rank, 0, rank);
  int64_t end = clampPosition(n.integer("end", rank), rank, start, rank);
  return n.g.integers(shapeOf(n[0]).slice(start, end - start));
}

Tensor constant(const Node &n) {
  Type f32 = Float32Type::get(n.g.getContext());
  if (auto value = n.attribute<ElementsAttr>("value"))
    return n.g.constant(value);
  if (n.attribute<IntegerAttr>("value_int"))
    return n.g.reshape(n.g.integers(n.integer("value_int")), {});
  if (std::optional<Shape> values = n.integers("value_ints"))
    return n.g.integers(*values);
  if (n.attribute<FloatAttr>("value_float"))
    return n.g.scalar(f32, n.real("value_float", 0));
  if (auto values = n.attribute<DenseF32ArrayAttr>("value_floats"))
    return n.g.constant(
        DenseElementsAttr::get(RankedTensorType::get({values.size()}, f32), values.asArrayRef()));
  unsupported("of strings or of a sparse tensor");
}

Tensor constantOfShape(const Node &n) {
  auto value = n.attribute<ElementsAttr>("value");
  Tensor scalar = value ? n.g.reshape(n.g.constant(value), {})
                        : n.g.scalar(Float32Type::get(n.g.getContext()), 0);
  return n.g.broadcast(scalar, n.integerInput(0));
}

Tensor range(const Node &n) {
  auto number = [&](size_t position) {
    if (sizeOf(n[position]) != 1)
      refuse("input " + Twine(position) + " must be a scalar");
    auto value = n.constantInput(position).getSplatValue<Attribute>();
    auto real = dyn_cast<FloatAttr>(value);
    return real ? real.getValueAsDouble() : static_cast<long double>(n.integerInput(position)[0]);
  };
  long double count = std::ceil((number(1) - number(0)) / number(2));
  if (!(count <= graph::kMaxElements))
    refuse("it has no end, or too many elements");
  Tensor steps = n.g.integers(axesFrom(0, static_cast<int64_t>(std::max(count, 0.0L))));
  return n.g.cast(steps, elementTypeOf(n[0])) * n[2] + n[0];
}

} // namespace

Rules shapeRules() {
  return {
      {"Concat",
       [](const Node &n) {
         for (size_t position : llvm::seq(n.inputCount()))
           n.input(position, rankOf(n[0]));
         return n.g.concat(n.inputs(), normalizeAxis(n.integer("axis"), rankOf(n[0])));
       }},
      {"Constant", constant},
      {"ConstantOfShape", constantOfShape},
      {"Expand", [](const Node &n) { return n.g.broadcast(n[0], n.integerInput(1)); }},
      {"Flatten", flatten},
      {"Gather",
       [](const Node &n) {
         return n.g.gather(n[0], n[1], normalizeAxis(n.integer("axis", 0), rankOf(n[0])));
       }},
      {"Pad", pad},
      {"Range", range},
      {"Reshape", reshape},
      {"Shape", shape},
      {"Size", [](const Node &n) { return n.g.reshape(n.g.integers(sizeOf(n[0])), {}); }},
      {"Slice", slice},
      {"Split", split},
      {"Squeeze", squeeze},
      {"Transpose", transpose},
      {"Unsqueeze", unsqueeze},
  };
}

} // namespace pumice::onnx
