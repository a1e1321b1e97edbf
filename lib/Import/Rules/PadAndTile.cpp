// Operators that pad or repeat a tensor, or move blocks between its channel and spatial axes.

#include "../DataSizes.h"
#include "../Formulas/Axes.h"
#include "../Formulas/Elements.h"
#include "../Formulas/Positions.h"

namespace pumice::onnx {
namespace {

enum class Padding { Constant, Edge, Reflect, Wrap };

Tensor padWithValue(const Node &n, const Extents &before, const Extents &after) {
  Tensor x = n[0];
  if (!n.hasInput(2) || n[2].extents().count() == 0)
    return n.g.pad(x, before, after, graph::scalarAttr(x.element(), n.real("value", 0)));
  Tensor fill = n.scalarInput(2);
  if (TypedAttr literal = graph::literalOf(fill))
    return n.g.pad(x, before, after, literal);
  Tensor isInside =
      n.g.pad(filled(n.g, x.extents(), n.g.i1, 1), before, after, graph::scalarAttr(n.g.i1, 0));
  return select(isInside, n.g.pad(x, before, after, graph::scalarAttr(x.element(), 0)), fill);
}

/// Pads in edge, reflect or wrap mode. Negative amounts crop first, and the padding is taken from
/// what remains.
Tensor padWithElements(Tensor x, Padding mode, const Extents &before, const Extents &after) {
  graph::Builder &g = x.getBuilder();
  Extents extents = x.extents();
  Coordinates wrapped = g.axes(x.rank());
  SmallVector<std::pair<int64_t, Tensor>> positions;
  for (int64_t axis : llvm::seq(x.rank())) {
    if (before[axis] == 0 && after[axis] == 0)
      continue;
    Extent cut = max(-before[axis], 0), added = max(before[axis], 0);
    Extent kept = extents[axis] - cut - max(-after[axis], 0);
    extents[axis] = extents[axis] + before[axis] + after[axis];
    g.require(max(isLess(0, kept), isEqual(extents[axis], 0)),
              "axis " + Twine(axis) + " has no elements to pad it with");
    if (mode == Padding::Wrap) {
      wrapped[axis] = (wrapped[axis] - added) % max(kept, 1) + cut;
      continue;
    }
    Tensor position = g.index({extents[axis]}, g.axes(1)[0] - added, g.i32);
    position = mode == Padding::Edge ? clampInto(position, kept)
                                     : reflectInto(position, kept, /*repeatsEnds=*/false);
    positions.emplace_back(axis, position + sizeAs(g, cut, g.i32));
  }
  return mode == Padding::Wrap ? g.view(x, extents, wrapped) : takeAlongAxes(x, positions);
}

/// Returns `size`, but refuses one so large that arithmetic on it might overflow.
Extent checkedSize(const Extent &size, StringRef name) {
  if (size.isFixed() && (size.bound() > graph::kMaxElements || size.bound() < -graph::kMaxElements))
    refuse("'" + name + "' holds " + size.str() + ", which is out of range");
  return size;
}

/// Returns Pad's amounts. Where they depend on data, it is the padded length that is bounded.
Extents readPads(const Node &n, ArrayRef<int64_t> axes) {
  size_t count = axes.size();
  if (isKnownInput(n, 1))
    return listOf(2 * count, n.sizes("pads", 1), "pads");
  DataSizes data(n);
  SmallVector<Tensor> pads = listOf(2 * count, data.integersOf(1), "pads"), lengths;
  for (auto [i, axis] : llvm::enumerate(axes))
    lengths.push_back(pads[i] + pads[count + i] + n.g.integer(n[0].extent(axis)));
  Extents sizes = data.readSizes(lengths), amounts(2 * count);
  for (auto [i, axis] : llvm::enumerate(axes)) {
    Extent own = n[0].extent(axis), growth = sizes[i] - own;
    int64_t far = own.bound() + sizes[i].bound();
    std::optional<Extent> before = data.known(pads[i]), after = data.known(pads[count + i]);
    if (!before)
      before = after ? growth - *after
                     : data.readWithin(pads[i], {-far, far},
                                       "a padding must be at most " + Twine(far) + " either way");
    amounts[i] = *before;
    amounts[count + i] = growth - *before;
  }
  return amounts;
}

Tensor pad(const Node &n) {
  int64_t rank = n[0].rank();
  Shape axes = normalizeAxes(n.integers("axes", 3).value_or(axesFrom(0, rank)), rank);
  Extents amounts = readPads(n, axes);
  Extents before(rank), after(rank);
  for (auto [position, axis] : llvm::enumerate(axes)) {
    before[axis] = checkedSize(amounts[position], "pads");
    after[axis] = checkedSize(amounts[position + axes.size()], "pads");
  }
  using enum Padding;
  auto mode = n.choice<Padding>(
      "mode", {{"constant", Constant}, {"edge", Edge}, {"reflect", Reflect}, {"wrap", Wrap}});
  return mode == Constant ? padWithValue(n, before, after)
                          : padWithElements(n[0], mode, before, after);
}

Tensor centerCropPad(const Node &n) {
  Tensor x = n[0];
  Shape axes = normalizeAxes(n.integers("axes").value_or(axesFrom(0, x.rank())), x.rank());
  Extents extents = x.extents(), sizes = listOf(axes.size(), n.sizes("shape", 1), "shape");
  Coordinates at = n.g.axes(x.rank());
  for (auto [axis, size] : llvm::zip_equal(axes, sizes)) {
    Extent growth = checkedSize(size, "shape") - extents[axis];
    at[axis] = at[axis] + (floorDiv(max(-growth, 0), 2) - floorDiv(max(growth, 0), 2));
    extents[axis] = size;
  }
  return n.g.view(x, extents, at, graph::scalarAttr(x.element(), 0));
}

/// Returns the extents of Tile's result.
Extents readTiledExtents(const Node &n) {
  Extents extents = n[0].extents();
  if (isKnownInput(n, 1)) {
    Extents repeats = listOf(extents.size(), n.sizes("repeats", 1), "repeats");
    for (auto [extent, count] : llvm::zip_equal(extents, repeats))
      extent = extent * checkedSize(count, "repeats");
    return extents;
  }
  DataSizes data(n);
  SmallVector<Tensor> lengths = listOf(extents.size(), data.integersOf(1), "repeats");
  // The clamp keeps the product from wrapping around.
  for (auto [length, extent] : llvm::zip_equal(lengths, extents))
    length = clamp(length, -1, graph::kMaxElements) * n.g.integer(extent);
  return data.readSizes(lengths);
}

Tensor tile(const Node &n) {
  Extents extents = readTiledExtents(n);
  Coordinates at = n.g.axes(n[0].rank());
  for (auto [coordinate, own, extent] : llvm::zip_equal(at, n[0].extents(), extents))
    if (extent != own)
      coordinate = coordinate % max(own, 1);
  return n.g.view(n[0], extents, at);
}

int64_t blockSize(const Node &n) {
  int64_t size = n.integer("blocksize");
  if (size < 1 || size > graph::kMaxElements / size)
    refuse("'blocksize' is " + Twine(size) + ", which is out of range");
  return size;
}

/// Returns whether the mode is DCR, in which the position within a block is the outer part of the
/// channel index.
bool isDepthFirst(const Node &n) { return n.choice<bool>("mode", {{"DCR", true}, {"CRD", false}}); }

Tensor depthToSpace(const Node &n) {
  Extents from = n.inputOfRank(0, 4).extents();
  int64_t size = blockSize(n), area = size * size;
  n.g.require(isEqual(from[1] % area, 0), "the channels do not divide into blocks");
  Extents to = {from[0], floorDiv(from[1], area), from[2] * size, from[3] * size};
  Coordinates at = n.g.axes(4);
  Index place = at[2] % size * size + at[3] % size;
  return n.g.view(n[0], to,
                  {at[0], isDepthFirst(n) ? place * to[1] + at[1] : at[1] * area + place,
                   at[2].floorDiv(size), at[3].floorDiv(size)});
}

Tensor spaceToDepth(const Node &n) {
  Extents from = n.inputOfRank(0, 4).extents();
  int64_t size = blockSize(n);
  n.g.require(isEqual(from[2] % size + from[3] % size, 0),
              "the height and the width do not divide into blocks");
  Coordinates at = n.g.axes(4);
  Extent channels = max(from[1], 1);
  bool depthFirst = isDepthFirst(n);
  Index place = depthFirst ? floorDiv(at[1], channels) : at[1] % (size * size);
  Index channel = depthFirst ? at[1] % channels : at[1].floorDiv(size * size);
  return n.g.view(
      n[0], {from[0], from[1] * size * size, floorDiv(from[2], size), floorDiv(from[3], size)},
      {at[0], channel, at[2] * size + place.floorDiv(size), at[3] * size + place % size});
}

Rules rules() {
  return {
      {"CenterCropPad", centerCropPad},
      {"DepthToSpace", depthToSpace},
      {"Pad", pad},
      {"SpaceToDepth", spaceToDepth},
      {"Tile", tile},
  };
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
