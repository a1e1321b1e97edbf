// Operators that read or change a tensor's shape, split it or concatenate it.

#include "../DataSizes.h"
#include "../Formulas/Axes.h"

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

/// Returns a shape of Reshape that depends on data. Such an entry that is 0 or -1 is replaced by
/// the size that it stands for.
Extents readShape(const Node &n) {
  graph::Builder &g = n.g;
  DataSizes data(n);
  Extents own = n[0].extents();
  SmallVector<Tensor> entries = data.integersOf(1);
  Extents asked(entries.size(), 1);
  Shape unknown;
  Tensor product = g.integer(1);
  Extent knownProduct = 1;
  for (auto [axis, entry] : llvm::enumerate(entries)) {
    Interval range = data.rangeOf(entry);
    std::optional<Extent> known = data.known(entry);
    bool isSettled = known && (known->isFixed() || range.min >= 0);
    if (range.min <= 0 && range.max >= 0 && axis < own.size() && !n.flag("allowzero"))
      entry = select(equal(entry, 0.0), g.integer(own[axis]), entry);
    product = product * abs(entry);
    if (isSettled) {
      asked[axis] = *known;
      knownProduct = knownProduct * (*known == 0 ? *data.known(entry) : *known);
    } else {
      unknown.push_back(static_cast<int64_t>(axis));
    }
  }

  // A single unknown size follows from the others, so the device only has to check it.
  if (unknown.size() == 1 && knownProduct.range().min > 0) {
    Tensor entry = entries[unknown[0]], size = g.integer(floorDiv(own.count(), knownProduct));
    g.requireAll(max(equal(entry, size), equal(entry, -1.0)),
                 "the new shape does not hold the elements of " + shown(own));
    asked[unknown[0]] = -1;
    return asked;
  }
  Tensor inferred = g.integer(own.count()) / max(product, 1.0);
  SmallVector<Tensor> sizes = llvm::map_to_vector(unknown, [&](int64_t axis) {
    Tensor entry = entries[axis];
    return data.rangeOf(entry).min < 0 ? select(equal(entry, -1.0), inferred, entry) : entry;
  });
  for (auto [axis, size] : llvm::zip_equal(unknown, data.readSizes(sizes, own.count().bound())))
    asked[axis] = size;
  return asked;
}

Tensor reshape(const Node &n) {
  Extents asked = isKnownInput(n, 1) ? n.sizesInput(1) : readShape(n);
  Extents extents = asked, own = n[0].extents();
  std::string mismatch = "cannot give " + shown(own) + " the shape " + shown(asked);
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

Tensor expand(const Node &n) {
  if (isKnownInput(n, 1))
    return n.g.broadcast(n[0], n.sizesInput(1));
  DataSizes data(n);
  SmallVector<Tensor> sizes = data.integersOf(1);
  Extents own = n[0].extents();
  // An axis that is longer than 1 stays as it is, so the device only has to check its size.
  for (auto [size, extent] : llvm::zip(llvm::reverse(sizes), llvm::reverse(own))) {
    if (extent.range().min <= 1 || data.known(size))
      continue;
    n.g.requireAll(max(equal(size, 1.0), equal(size, n.g.integer(extent))),
                   "the new shape does not broadcast with " + shown(own));
    size = n.g.integer(1);
  }
  return n.g.broadcast(n[0], data.readSizes(sizes));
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

/// Returns Slice's starts, ends or steps. If only the device knows them, the host reads them back.
std::optional<Extents> slicePositions(const Node &n, StringRef name, size_t position) {
  if (isKnownInput(n, position))
    return n.sizes(name, position);
  DataSizes data(n);
  int64_t longest = std::max<int64_t>(*llvm::max_element(n.input(0, 1).extents().bounds()), 1);
  Extents positions;
  for (Tensor each : data.integersOf(position))
    positions.push_back(data.readClamped(each, {-longest - 1, longest}));
  return positions;
}

/// Returns end - start for each axis where that is known although both depend on data, as for a
/// window of a fixed width. A forward slice is never longer.
SmallVector<std::optional<Extent>> findWidths(const Node &n) {
  SmallVector<std::optional<Extent>> widths;
  if (isKnownInput(n, 1) || isKnownInput(n, 2))
    return widths;
  DataSizes data(n);
  for (auto [start, end] : llvm::zip(data.integersOf(1), data.integersOf(2))) {
    bool isOpen = graph::isConstant(start) || graph::isConstant(end);
    std::optional<Extent> width = isOpen ? std::nullopt : data.known(end - start);
    widths.push_back(width && width->range().min >= 0 ? width : std::nullopt);
  }
  return widths;
}

Tensor slice(const Node &n) {
  SmallVector<std::optional<Extent>> widths = findWidths(n);
  Extents firsts = required(slicePositions(n, "starts", 1), "starts");
  int64_t count = std::ssize(firsts);
  Extents ends = listOf(count, slicePositions(n, "ends", 2), "ends");
  Shape axes = listOf(count, n.integers("axes", 3).value_or(axesFrom(0, count)), "axes");
  Extents strides =
      listOf(count, slicePositions(n, "steps", 4).value_or(Extents(count, 1)), "steps");
  widths.resize(count);

  Extents extents = n[0].extents();
  Coordinates coordinates = n.g.axes(n[0].rank());
  for (auto [axis, first, end, stride, width] :
       llvm::zip(normalizeAxes(axes, n[0].rank()), firsts, ends, strides, widths)) {
    n.g.require(1 - isEqual(stride, 0), "a step is 0");
    Extent extent = extents[axis];
    if (extent == 0)
      continue;
    Extent step = min(max(stride, -extent.bound()), extent.bound()), isBack = isLess(step, 0);
    Extent start = clampPosition(first, extent, 0, extent - isBack);
    Extent span = clampPosition(end, extent, -isBack, extent - isBack) - start;
    if (width && isBack == 0)
      span = min(span, *width);
    // The outer min changes no value, but keeps the bound from growing.
    extents[axis] = min(max(ceilDiv(span * (1 - isBack * 2), max(step, -step)), 0), extent);
    coordinates[axis] = coordinates[axis] * step + start;
  }
  return n.g.view(n[0], extents, coordinates);
}

Tensor concat(const Node &n) {
  return n.g.concat(n.inputs(), normalizeAxis(n.integer("axis"), n[0].rank()));
}

Extents readParts(const Node &n, const Extent &total) {
  if (isKnownInput(n, 1))
    return n.sizes("split", 1).value_or(Extents());
  DataSizes data(n);
  Extents sizes;
  for (Tensor size : data.integersOf(1))
    sizes.push_back(
        data.readWithin(size, {0, total.bound()}, "a part must be from 0 to " + shown(total)));
  return sizes;
}

Outputs split(const Node &n) {
  int64_t axis = normalizeAxis(n.integer("axis", 0), n[0].rank());
  Extent total = n[0].extent(axis), start = 0;
  auto count = static_cast<int64_t>(n.outputCount());
  if (n.integer("num_outputs", count) != count)
    refuse("'num_outputs' is " + Twine(n.integer("num_outputs")) + ", but it has " + Twine(count));
  Extents sizes = readParts(n, total);
  if (sizes.empty())
    for (int64_t part : llvm::seq(count))
      sizes.push_back(min(max(total - part * ceilDiv(total, count), 0), ceilDiv(total, count)));
  for (const Extent &size : listOf(count, sizes, "split"))
    graph::checkExtents({size});
  n.g.require(isEqual(std::reduce(sizes.begin(), sizes.end()), total),
              "the parts " + shown(sizes) + " do not add up to " + shown(total));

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
      {"Expand", expand},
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
