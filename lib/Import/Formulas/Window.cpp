#include "Window.h"

#include "Axes.h"
#include "Positions.h"

namespace pumice::onnx {
namespace {

/// Returns, for each window along `axis`, how many of its taps fall in [first, end).
Tensor countCovered(graph::Builder &g, const PaddedWindow &window, int64_t axis,
                    const Extent &first, const Extent &end) {
  Index start = g.axes(1)[0] * window.strides[axis] - window.padsBefore[axis];
  int64_t dilation = window.dilations[axis];
  auto placesBefore = [&](const Extent &limit) {
    Index places = (-start + limit + (dilation - 1)).floorDiv(dilation);
    return clampInto(g.index({window.result[axis]}, places, g.i32), window.extents[axis] + 1);
  };
  return placesBefore(end) - placesBefore(first);
}

} // namespace

Tensor PaddedWindow::pad(Tensor input, TypedAttr fill) const {
  if (padsBefore.areFixed())
    return input;
  Extents rest(2, 0);
  for (auto [all, fixedPart] : llvm::zip_equal(padsBefore, before))
    rest.push_back(all - fixedPart);
  return input.getBuilder().pad(input, rest, Extents(rest.size(), 0), fill);
}

AutoPad readAutoPad(const Node &n) {
  using enum AutoPad;
  if (n.string("auto_pad", "").empty())
    return None;
  return n.choice<AutoPad>(
      "auto_pad",
      {{"NOTSET", None}, {"VALID", Valid}, {"SAME_UPPER", SameUpper}, {"SAME_LOWER", SameLower}});
}

PaddedWindow readWindowAttributes(const Node &n, size_t axes, ArrayRef<int64_t> extents) {
  auto checked = [](const Shape &values, size_t count, int64_t least, StringRef name) {
    if (values.size() != count ||
        llvm::any_of(values, [&](int64_t v) { return v < least || v > graph::kMaxElements; }))
      refuse("'" + name + "' is " + toString(values) + ", but needs " + Twine(count) +
             " entries from " + Twine(least) + " to " + Twine(graph::kMaxElements));
    return values;
  };
  auto list = [&](StringRef name, size_t count, int64_t least) {
    return checked(n.integers(name).value_or(Shape(count, least)), count, least, name);
  };
  if (std::optional<Shape> stated = n.integers("kernel_shape");
      stated && !stated->empty() && !extents.equals(*stated))
    refuse("'kernel_shape' is " + toString(*stated) + ", but the filter's is " + toString(extents));
  PaddedWindow window{{checked(Shape(extents), axes, 1, "kernel_shape"), list("strides", axes, 1),
                       list("dilations", axes, 1)}};
  Extents pads = readAutoPad(n) == AutoPad::None ? list("pads", 2 * axes, 0) : Shape(2 * axes, 0);
  window.padsBefore = pads.part(0, axes);
  window.padsAfter = pads.part(axes);
  for (int64_t axis : llvm::seq(std::ssize(extents)))
    graph::checkExtents({window.span(axis)});
  return window;
}

PaddedWindow readWindow(const Node &n, const Extents &space, ArrayRef<int64_t> extents) {
  PaddedWindow window = readWindowAttributes(n, space.size(), extents);
  AutoPad automatic = readAutoPad(n);
  for (int64_t axis : llvm::seq(std::ssize(space))) {
    Extent &before = window.padsBefore[axis], &after = window.padsAfter[axis];
    Extent size = space[axis], count;
    int64_t stride = window.strides[axis], span = window.span(axis);
    if (automatic == AutoPad::SameUpper || automatic == AutoPad::SameLower) {
      count = ceilDiv(size, stride);
      Extent total = max(span - 1 - (size - 1) % stride, 0);
      before = automatic == AutoPad::SameLower ? ceilDiv(total, 2) : floorDiv(total, 2);
      after = total - before;
    } else {
      Extent room = before + size + after - span;
      count = floorDiv(room, stride) + 1;
      // Rounding up adds a window, unless that would start in the trailing padding.
      if (n.flag("ceil_mode"))
        count = max(count, min(ceilDiv(room, stride) + 1, ceilDiv(before + size, stride)));
      n.g.require(isLess(0, count),
                  "the window " + toString(extents) + " is larger than the input " + shown(space));
    }
    window.before.push_back(before.isFixed() ? before.bound() : 0);
    window.result.push_back(count);
  }
  return window;
}

PaddedWindow readFilterWindow(const Node &n, Tensor input, Tensor filter) {
  std::string misfit = "the input " + shown(input.extents()) + " does not suit the filter " +
                       shown(filter.extents());
  int64_t groups = n.integer("group", 1);
  if (input.rank() < 3 || filter.rank() != input.rank())
    refuse(misfit);
  Shape shape = fixed(filter.extents(), "a filter's shape");
  if (groups < 1 || groups > graph::kMaxElements || shape[0] % groups != 0 ||
      fixed(input.extent(1), "a number of channels") != shape[1] * groups)
    refuse(misfit + " with " + Twine(groups) + " groups of channels");
  return readWindow(n, input.extents().part(2), ArrayRef(shape).drop_front(2));
}

Tensor convolve(const Node &n, Tensor input, Tensor filter) {
  PaddedWindow window = readFilterWindow(n, input, filter);
  return n.g.conv(window.pad(input, graph::scalarAttr(input.element(), 0)), filter, window);
}

Tensor withBias(const Node &n, Tensor result, size_t position) {
  if (!n.hasInput(position))
    return result;
  return result + alongAxis(n.inputOfExtents(position, {result.extent(1)}), 1, result.rank());
}

PaddedWindow readPoolWindow(const Node &n) {
  return readWindow(n, n.input(0, 3).extents().part(2),
                    n.integers("kernel_shape").value_or(Shape()));
}

Tensor pool(Function combiner, Tensor x, const PaddedWindow &window) {
  return x.getBuilder().pool(combiner, window.pad(x, graph::identityOf(combiner, x.element())),
                             window);
}

Tensor averagePool(const Node &n, Tensor x) {
  PaddedWindow window = readPoolWindow(n);
  bool countsPadding = n.flag("count_include_pad");
  Tensor counts = n.g.scalar(n.g.i32, 1);
  for (int64_t axis : llvm::seq(x.rank() - 2)) {
    Extent before = window.padsBefore[axis], after = window.padsAfter[axis],
           size = x.extent(2 + axis);
    bool isWhole = !n.flag("ceil_mode") && (countsPadding || (before == 0 && after == 0));
    if (isWhole) {
      counts = counts * static_cast<double>(window.extents[axis]);
      continue;
    }
    Tensor covered = countsPadding ? countCovered(n.g, window, axis, -before, size + after)
                                   : countCovered(n.g, window, axis, 0, size);
    if (graph::literalOf(covered))
      covered = sliceAt(covered, 0, 0);
    counts = counts * alongAxis(covered, 2 + axis, x.rank());
  }
  Tensor sums = n.g.cast(pool(Function::Add, x, window), n.g.f32);
  return n.g.cast(sums / n.g.cast(counts, n.g.f32), x.element());
}

} // namespace pumice::onnx
