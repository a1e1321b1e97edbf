// Conv, ConvTranspose and Col2Im. The last two scatter each input element over a window. They are
// imported as gathers instead: each output collects the inputs that reach it, and does no work for
// the gaps that a stride leaves.

#include "../Formulas/Activation.h"
#include "../Formulas/Reductions.h"
#include "../Formulas/Window.h"
#include "../Node.h"

namespace pumice::onnx {
namespace {

/// The polyphase decomposition of a transposed convolution along one axis. Filter tap k of input i
/// reaches output i * stride + k * dilation. The taps that reach the same output form a phase:
/// every `period`th tap, applied to inputs that are `spacing` apart. With stride 2 and 3 taps:
///
///   y[2i]     = w[0] x[i] + w[2] x[i - 1]    phase 0
///   y[2i + 1] = w[1] x[i]                    phase 1
///
/// So each phase is an ordinary convolution with a stride of 1, and the output interleaves them.
class Phases {
public:
  Phases(const PaddedWindow &window, int64_t axis)
      : common(std::gcd(window.strides[axis], window.dilations[axis])),
        period(window.strides[axis] / common), spacing(window.dilations[axis] / common),
        count(std::min(period, window.extents[axis])), taps(ceilDiv(window.extents[axis], period)),
        longPhases(window.extents[axis] - (taps - 1) * period) {}

  /// Splits the phases into those that have `taps` taps, and any that have one fewer.
  SmallVector<Phases, 2> splitByLength() const {
    if (longPhases == count)
      return {*this};
    Phases longer = *this, shorter = *this;
    longer.count = shorter.first = longPhases;
    shorter.count -= longPhases;
    shorter.taps -= 1;
    return {longer, shorter};
  }

  /// The inputs that reach one output. For each `tap`, filter tap first + phase + tap * period
  /// applies to input element - tap * spacing. `misses` is positive if none of these phases reaches
  /// the output, and 0 otherwise.
  struct Source {
    Index phase, element, misses;
  };
  Source sourceOf(Index target) const {
    Index step = target.floorDiv(common), phase = step * inverseSpacing() % period;
    Index element =
        spacing == 1 ? step.floorDiv(period) : (step - phase * spacing).floorDiv(period);
    if (first > 0)
      phase = (step * inverseSpacing() - first) % period;
    return {phase, element, target % common + phase.floorDiv(count)};
  }

  int64_t common, period, spacing, count, taps;
  /// This object covers `count` phases, starting at `first`.
  int64_t first = 0;

private:
  /// Returns the inverse of `spacing` modulo `period`.
  int64_t inverseSpacing() const {
    int64_t inverse = 1;
    while ((inverse * spacing - 1) % period != 0)
      ++inverse;
    return inverse;
  }

  int64_t longPhases;
};

SmallVector<Phases> phasesOf(const PaddedWindow &window) {
  // sourceOf() multiplies an output's position by a number below the period, so limit the period.
  constexpr int64_t kMaxDilatedStride = 256;
  SmallVector<Phases> phases;
  for (int64_t axis : llvm::seq(std::ssize(window.extents))) {
    phases.emplace_back(window, axis);
    if (phases.back().spacing > 1 && phases.back().period > kMaxDilatedStride)
      unsupported("with both a dilation and a stride above " + Twine(kMaxDilatedStride));
  }
  return phases;
}

/// Reads the window of a ConvTranspose. Its `result` and `padsBefore` refer to the upsampled
/// output.
PaddedWindow readTransposedWindow(const Node &n, const Extents &space, ArrayRef<int64_t> extents) {
  size_t axes = space.size();
  PaddedWindow window = readWindowAttributes(n, axes, extents);
  Shape extra =
      listOf(axes, n.integers("output_padding").value_or(Shape(axes, 0)), "output_padding");
  std::optional<Shape> asked = n.integers("output_shape");
  // Some exporters list the batch and the channels too.
  if (asked && asked->size() == axes + 2)
    asked->erase(asked->begin(), asked->begin() + 2);
  graph::checkExtents(extra);
  if (asked)
    graph::checkExtents(listOf(axes, asked, "output_shape"));

  AutoPad automatic = readAutoPad(n);
  for (int64_t axis : llvm::seq(std::ssize(space))) {
    Extent &before = window.padsBefore[axis];
    Extent whole = (space[axis] - 1) * window.strides[axis] + window.span(axis) + extra[axis];
    Extent size = whole - before - window.padsAfter[axis];
    if (asked || automatic == AutoPad::SameUpper || automatic == AutoPad::SameLower) {
      // As in ONNX's shape inference, automatic padding only ever crops the output.
      size = asked ? Extent((*asked)[axis]) : min(space[axis] * window.strides[axis], whole);
      Extent total = max(whole - size, 0);
      before = automatic == AutoPad::SameUpper ? floorDiv(total, 2) : ceilDiv(total, 2);
    }
    n.g.require(isLess(0, size), "its pads leave no result");
    window.result.push_back(size);
  }
  return window;
}

/// Rearranges a filter [input, output of the group, window...] into that of an ordinary
/// convolution, whose output channels are ordered by group, then by phase, then by output of the
/// group.
Tensor filterByPhase(Tensor filter, int64_t groups, ArrayRef<Phases> phases) {
  graph::Builder &g = filter.getBuilder();
  Shape from = filter.extents().bounds(), outputs = {groups}, to = {0, from[0] / groups};
  for (const Phases &axis : phases) {
    outputs.push_back(axis.count);
    to.push_back(axis.taps);
  }
  outputs.push_back(from[1]);
  to[0] = product(outputs);

  Coordinates axes = g.axes(filter.rank());
  Coordinates output = IndexSpace(g.getContext(), to).delinearize(axes[0], outputs);
  Coordinates at = {output.front() * to[1] + axes[1], output.back()};
  for (auto [i, axis] : llvm::enumerate(phases))
    at.push_back(output[1 + i] + axis.first + (axis.taps - 1 - axes[2 + i]) * axis.period);
  return g.view(filter, to, at, graph::scalarAttr(filter.element(), 0));
}

/// Returns the outputs that belong to `phases`, and zeros elsewhere. One convolution with a stride
/// of 1 computes the phases as channels, and a view interleaves them.
Tensor convolvePhases(Tensor x, Tensor filter, int64_t groups, const PaddedWindow &window,
                      ArrayRef<Phases> phases) {
  graph::Builder &g = x.getBuilder();
  int64_t outputs = filter.extent(1).bound();
  graph::Window plain;
  Coordinates at = g.axes(x.rank());
  Index channel = at[1].floorDiv(outputs);
  for (auto [i, axis] : llvm::enumerate(phases)) {
    // Skip the outputs that the padding would crop.
    Extent before = window.padsBefore[i];
    int64_t stride = window.strides[i], reach = (axis.taps - 1) * axis.spacing;
    int64_t lag = (axis.first + axis.count - 1) * (axis.spacing - 1);
    int64_t first = std::clamp<int64_t>(before.range().min / stride - lag, 0, reach);
    plain.extents.push_back(axis.taps);
    plain.strides.push_back(1);
    plain.dilations.push_back(axis.spacing);
    plain.before.push_back(reach - first);
    plain.result.push_back(floorDiv(before + window.result[i] - 1, stride) + 1 - first);

    Phases::Source source = axis.sourceOf(at[2 + i] + before);
    at[0] = at[0] + source.misses * x.extent(0);
    channel = channel * axis.count + source.phase;
    at[2 + i] = source.element - first;
  }
  at[1] = channel * outputs + at[1] % outputs;

  Tensor y = g.conv(x, filterByPhase(filter, groups, phases), plain);
  Extents extents = joined({x.extent(0), outputs * groups}, window.result);
  if (IndexSpace(g.getContext(), extents.bounds()).simplify(at) != g.axes(x.rank()) ||
      extents != y.extents())
    y = g.view(y, extents, at, graph::scalarAttr(x.element(), 0));
  return y;
}

Tensor convTranspose(const Node &n) {
  Tensor x = n.input(0, 3), filter = n.inputOfRank(1, x.rank());
  Shape shape = fixed(filter.extents(), "a filter's shape");
  int64_t groups = n.integer("group", 1);
  if (fixed(x.extent(1), "a number of channels") != shape[0] || product(shape) == 0 || groups < 1 ||
      shape[0] % groups != 0)
    refuse("the input " + shown(x.extents()) + " does not suit the filter " + toString(shape) +
           " with " + Twine(groups) + " groups of channels");
  PaddedWindow window = readTransposedWindow(n, x.extents().part(2), ArrayRef(shape).drop_front(2));

  // Padding the shorter phases with zero taps would spread a NaN beyond its window. So each
  // combination of phase lengths gets a convolution of its own.
  SmallVector<SmallVector<Phases>> combinations(1);
  for (const Phases &axis : phasesOf(window)) {
    for (const SmallVector<Phases> &earlier : std::exchange(combinations, {}))
      for (const Phases &part : axis.splitByLength())
        combinations.emplace_back(earlier).push_back(part);
  }
  Tensor y;
  for (ArrayRef<Phases> phases : combinations) {
    Tensor part = convolvePhases(x, filter, groups, window, phases);
    y = y ? y + part : part;
  }
  return withBias(n, y, 2);
}

Tensor col2Im(const Node &n) {
  Extents from = n.inputOfRank(0, 3).extents(), image = n.sizesInput(1);
  graph::checkExtents(image);
  Shape block = n.integerInput(2);
  graph::checkExtents(block);
  PaddedWindow window = readWindow(n, image, block);
  Extent channels = floorDiv(from[1], product(block));
  Tensor x = n.inputOfExtents(0, {from[0], channels * product(block), window.result.count()});
  x = n.g.reshape(x, joined({from[0], channels}, Extents(block), window.result));

  // Build a view over [batch, channel, image..., tap...], and sum over the taps.
  int64_t axes = std::ssize(image);
  SmallVector<Phases> phases = phasesOf(window);
  Extents extents = joined({from[0], channels}, image);
  Coordinates variables = n.g.axes(x.rank()), at = variables;
  for (auto [i, axis] : llvm::enumerate(phases)) {
    Phases::Source source = axis.sourceOf(variables[2 + i] + window.padsBefore[i]);
    Index tap = variables[2 + axes + i];
    extents.push_back(axis.taps);
    at[0] = at[0] + source.misses * from[0];
    at[2 + i] = source.phase + tap * axis.period;
    at[2 + axes + i] = source.element - tap * axis.spacing;
  }
  return reduceLast(x.element() == n.g.i1 ? Function::Max : Function::Add,
                    n.g.view(x, extents, at, graph::scalarAttr(x.element(), 0)), axes);
}

/// Imports ONNX Runtime's FusedConv as a convolution, a residual addition and an activation. Fusion
/// joins them again.
Tensor fusedConv(const Node &n) {
  Tensor result = withBias(n, convolve(n, n.input(0, 3), n.input(1, 3)), 2);
  if (n.hasInput(3))
    result = result + shaped(n[3], result.extents(), "the residual");
  StringRef name = n.string("activation", "");
  if (name.empty())
    return result;
  Activation activation = Activation::named(name);
  SmallVector<double> parameters = n.reals("activation_params");
  ArrayRef<double> next = parameters;
  activation.set(0, next);
  activation.set(1, next);
  return activation(result);
}

Rules rules() {
  return {
      {"Col2Im", col2Im},
      {"Conv", [](const Node &n) { return withBias(n, convolve(n, n[0], n[1]), 2); }},
      {"ConvTranspose", convTranspose},
      {"com.microsoft.FusedConv", fusedConv},
  };
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
