// Operators that read or change a tensor's shape, split it or concatenate it.

#include "../Formulas/Axes.h"
#include "../Node.h"
#include "pumice/Graph/Constants/Constants.h"

namespace pumice::onnx {
namespace {

/// Converts a negative position, which counts from the end, and clamps it to [lowest, highest].
Extent clampPosition(Extent position, const Extent &extent, const Extent &lowest,
                     const Extent &highest) {
  // Clamp first. Exporters write open ends as the limits of int64, which would overflow.
  position = min(max(position, -extent.bound() - 1), extent.bound());
  return max(min(position + isLess(position, 0) * extent, highest), lowest);
}

/// Returns the size that Reshape's -1 stands for, given the input's extents and the other sizes.
/// Sizes that are on both sides cancel first, so that [0, 3, 4] with [0, -1] gives 12.
Extent inferSize(graph::Builder &g, Extents own, const Extents &others, const Twine &mismatch) {
  Extent divisor = 1;
  for (const Extent &extent : others) {
    if (Extent *same = llvm::find(own, extent); same != own.end())
      own.erase(same);
    else
      divisor = divisor * extent;
  }
  Extent size = floorDiv(own.count(), divisor);
  // A quotient that simplifies, as 4 * n / n does, also holds when the divisor is 0.
  if (divisor == 0 || size * divisor != own.count())
    g.require(min(divisor, 1), mismatch + ": beside a size of 0, -1 could stand for any size");
  g.require(isEqual(size * divisor, own.count()), mismatch);
  return size;
}

Tensor reshape(const Node &n) {
  Extents asked = n.sizesInput(1), extents = asked, own = n[0].extents();
  std::string mismatch = "cannot give " + own.str() + " the shape " + asked.str();
  for (auto [extent, old] : llvm::zip(extents, own))
    if (extent == 0 && !n.flag("allowzero"))
      extent = old;
  Extent *inferred = llvm::find(extents, Extent(-1));
  if (inferred != extents.end())
    *inferred = 1;
  graph::checkExtents(extents);
  if (inferred != extents.end())
    *inferred = inferSize(n.g, own, extents, mismatch);
  else
    n.g.require(isEqual(own.count(), extents.count()), mismatch);
  return n.g.reshape(n[0], extents);
}

Tensor flatten(const Node &n) {
  Extents extents = n[0].extents();
  int64_t axis = n.integer("axis", 1);
  if (axis != n[0].rank())
    axis = normalizeAxis(axis, n[0].rank());
  return n.g.reshape(n[0], {extents.part(0, axis).count(), extents.part(axis).count()});
}

Tensor squeeze(const Node &n) {
  Extents extents = n[0].extents();
  if (std::optional<Shape> axes = n.integers("axes", 1))
    extents = withoutAxes(extents, normalizeAxes(*axes, n[0].rank()));
  else
    llvm::erase_if(extents,
                   [](const Extent &extent) { return fixed(isEqual(extent, 1), "a rank") == 1; });
  return n.g.reshape(n[0], extents);
}

Tensor unsqueeze(const Node &n) {
  Extents extents = n[0].extents();
  Shape axes = required(n.integers("axes", 1), "axes");
  axes = normalizeAxes(axes, std::ssize(extents) + std::ssize(axes));
  llvm::sort(axes);
  for (int64_t axis : axes)
    extents.insert(extents.begin() + axis, 1);
  return n.g.reshape(n[0], extents);
}

Tensor transpose(const Node &n) {
  int64_t rank = n[0].rank();
  Shape order = n.integers("perm").value_or(llvm::to_vector(llvm::reverse(llvm::seq(rank))));
  return n.g.transpose(n[0], normalizeAxes(listOf(rank, order, "perm"), rank));
}

/// Returns Slice's starts or ends. If only the device knows them, the host reads them back.
Extents slicePositions(const Node &n, StringRef name, size_t position) {
  if (!n.hasInput(position) || n.isConstant(position) || graph::sizesOf(n[position]))
    return required(n.sizes(name, position), name);
  Tensor list = n.input(position, 1);
  int64_t longest = *llvm::max_element(n.input(0, 1).extents().bounds());
  Extents positions;
  for (int64_t each : llvm::seq(fixed(list.extent(0), "a number of axes")))
    positions.push_back(n.g.readSize(sliceAt(list, 0, each), {-longest - 1, longest}));
  return positions;
}

Tensor slice(const Node &n) {
  Extents firsts = slicePositions(n, "starts", 1);
  int64_t count = std::ssize(firsts);
  Extents ends = listOf(count, slicePositions(n, "ends", 2), "ends");
  Shape axes = listOf(count, n.integers("axes", 3).value_or(axesFrom(0, count)), "axes");
  Shape strides = listOf(count, n.integers("steps", 4).value_or(Shape(count, 1)), "steps");

  Extents extents = n[0].extents();
  Coordinates coordinates = n.g.axes(n[0].rank());
  for (auto [axis, first, end, stride] :
       llvm::zip(normalizeAxes(axes, n[0].rank()), firsts, ends, strides)) {
    Extent extent = extents[axis], last = stride > 0 ? extent : extent - 1;
    if (stride == 0)
      refuse("a step is 0");
    if (extent == 0)
      continue;
    int64_t step = std::clamp(stride, -extent.bound(), extent.bound());
    Extent start = clampPosition(first, extent, 0, last);
    Extent span = clampPosition(end, extent, stride > 0 ? 0 : -1, last) - start;
    // The outer min changes no value, but keeps the bound from growing.
    extents[axis] = min(max(ceilDiv(step > 0 ? span : -span, std::abs(step)), 0), extent);
    coordinates[axis] = coordinates[axis] * step + start;
  }
  return n.g.view(n[0], extents, coordinates);
}

Tensor concat(const Node &n) {
  return n.g.concat(n.inputs(), normalizeAxis(n.integer("axis"), n[0].rank()));
}

Outputs split(const Node &n) {
  int64_t axis = normalizeAxis(n.integer("axis", 0), n[0].rank());
  Extent total = n[0].extent(axis), start = 0;
  auto count = static_cast<int64_t>(n.outputCount());
  if (n.integer("num_outputs", count) != count)
    refuse("'num_outputs' is " + Twine(n.integer("num_outputs")) + ", but it has " + Twine(count));
  Extents sizes = n.sizes("split", 1).value_or(Extents());
  if (sizes.empty())
    for (int64_t part : llvm::seq(count))
      sizes.push_back(min(max(total - part * ceilDiv(total, count), 0), ceilDiv(total, count)));
  for (const Extent &size : listOf(count, sizes, "split"))
    graph::checkExtents({size});
  n.g.require(isEqual(std::reduce(sizes.begin(), sizes.end()), total),
              "the parts " + sizes.str() + " do not add up to " + total.str());

  Outputs parts;
  for (const Extent &size : sizes) {
    parts.push_back(n.g.slice(n[0], axis, start, size));
    start = start + size;
  }
  return parts;
}

Tensor shape(const Node &n) {
  int64_t rank = n[0].rank();
  int64_t start = clampPosition(n.integer("start", 0), rank, 0, rank).bound();
  int64_t end = clampPosition(n.integer("end", rank), rank, start, rank).bound();
  return n.g.integers(n[0].extents().part(start, end));
}

Rules rules() {
  return {
      {"Concat", concat},
      // ONNX Runtime still runs this forerunner of Slice.
      {"DynamicSlice", slice},
      {"Expand", [](const Node &n) { return n.g.broadcast(n[0], n.sizesInput(1)); }},
      {"Flatten", flatten},
      {"Identity", [](const Node &n) { return Outputs{n.operand(0)}; }},
      {"Reshape", reshape},
      {"Shape", shape},
      {"Size", [](const Node &n) { return n.g.integer(n[0].extents().count()); }},
      {"Slice", slice},
      {"Split", split},
      {"Squeeze", squeeze},
      {"Transpose", transpose},
      {"Unsqueeze", unsqueeze},
  };
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
