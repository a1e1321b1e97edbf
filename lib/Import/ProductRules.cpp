// Matrix products, and the sliding windows of convolution and pooling.

#include "Node.h"

namespace pumice::onnx {
namespace {

struct PaddedWindow : graph::Window {
  Shape after;
};

PaddedWindow readWindow(const Node &n, ArrayRef<int64_t> extents) {
  Extents space = n.input(0, 3).extents().part(2);
  size_t axes = space.size();
  Shape pads = n.integers("pads").value_or(Shape(2 * axes, 0));
  PaddedWindow window{{Shape(extents), n.integers("strides").value_or(Shape(axes, 1)),
                       n.integers("dilations").value_or(Shape(axes, 1))}};
  auto areSane = [](ArrayRef<int64_t> values, size_t count, int64_t least) {
    return values.size() == count &&
           llvm::all_of(values, [&](int64_t v) { return v >= least && v <= graph::kMaxElements; });
  };
  if (!areSane(extents, axes, 1) || !areSane(window.strides, axes, 1) ||
      !areSane(window.dilations, axes, 1) || !areSane(pads, 2 * axes, 0))
    refuse("its window, strides, dilations and pads do not suit an input of the shape " +
           n[0].extents().str());

  StringRef automatic = n.string("auto_pad", "NOTSET");
  for (auto [axis, size, stride] : llvm::enumerate(space, window.strides)) {
    int64_t span = (extents[axis] - 1) * window.dilations[axis] + 1;
    int64_t before = pads[axis], after = pads[axes + axis];
    if (automatic.starts_with("SAME")) {
      int64_t total =
          fixed(max((ceilDiv(size, stride) - 1) * stride + span - size, 0), "a padding");
      before = automatic == "SAME_LOWER" ? total - total / 2 : total / 2;
      after = total - before;
    }
    Extent room = before + size + after - span, count = floorDiv(room, stride) + 1;
    // Rounding up adds a window, unless that would start in the padding.
    if (n.integer("ceil_mode", 0) != 0)
      count = max(count, min(ceilDiv(room, stride) + 1, ceilDiv(before + size, stride)));
    n.g.require(isLess(0, count),
                "the window " + toString(extents) + " is larger than the input " + space.str());
    window.before.push_back(before);
    window.after.push_back(after);
    window.result.push_back(count);
  }
  return window;
}

PaddedWindow readPoolWindow(const Node &n) {
  return readWindow(n, n.integers("kernel_shape").value_or(Shape()));
}

Tensor conv(const Node &n) {
  Extents input = n.input(0, 3).extents();
  Shape filter = fixed(n.input(1, 3).extents(), "a filter");
  if (input[1] != filter[1] * n.integer("group", 1))
    refuse("the input " + input.str() + " does not have the channels that the filter " +
           toString(filter) + " takes");
  Tensor result = n.g.conv(n[0], n[1], readWindow(n, ArrayRef(filter).drop_front(2)));
  return n.hasInput(2) ? result + alongAxis(n[2], 1, result.rank()) : result;
}

Tensor averagePool(const Node &n) {
  PaddedWindow window = readPoolWindow(n);
  bool countsPadding = n.integer("count_include_pad", 0) != 0;
  Tensor sums = n.g.pool(Function::Add, n[0], window);

  // How many elements each window covers is a product over the axes.
  Tensor counts = n.g.scalar(n.g.i32, 1);
  for (auto [axis, size] : llvm::enumerate(n[0].extents().part(2))) {
    Index start = n.g.axes(1)[0] * window.strides[axis] - window.before[axis];
    auto termsUpTo = [&](const Extent &end) {
      int64_t dilation = window.dilations[axis];
      return n.g.index({window.result[axis]}, (dilation - 1 - start + end).floorDiv(dilation),
                       n.g.i32);
    };
    Tensor covered = min(termsUpTo(size + (countsPadding ? window.after[axis] : 0)),
                         static_cast<double>(window.extents[axis])) -
                     max(termsUpTo(countsPadding ? -window.before[axis] : 0), 0.0);
    if (graph::literalOf(covered))
      covered = n.g.slice(covered, 0, 0, 1);
    counts = counts * alongAxis(covered, static_cast<int64_t>(axis) + 2, sums.rank());
  }
  return sums / n.g.cast(counts, elementTypeOf(sums));
}

/// A vector is a matrix of one row on the left, and of one column on the right.
Tensor matMul(const Node &n) {
  Tensor lhs = n.input(0, 1), rhs = n.input(1, 1);
  bool isRow = rankOf(lhs) == 1, isColumn = rankOf(rhs) == 1;
  Tensor result = n.g.matmul(isRow ? n.g.reshape(lhs, {1, lhs.extent(0)}) : lhs,
                             isColumn ? n.g.reshape(rhs, {rhs.extent(0), 1}) : rhs);
  int64_t rank = rankOf(result);
  return n.g.reshape(
      result, withoutAxes(result.extents(), {isRow ? rank - 2 : -1, isColumn ? rank - 1 : -1}));
}

Tensor gemm(const Node &n) {
  auto matrix = [&](size_t position, StringRef transposed) {
    if (rankOf(n[position]) != 2)
      refuse("input " + Twine(position) + " must be a matrix");
    return n.integer(transposed, 0) != 0 ? n.g.transpose(n[position], {1, 0}) : n[position];
  };
  auto scaled = [&](Tensor x, StringRef factor) {
    return n.real(factor, 1) == 1 ? x : x * n.real(factor, 1);
  };
  Tensor result = scaled(n.g.matmul(matrix(0, "transA"), matrix(1, "transB")), "alpha");
  return n.hasInput(2) && n.real("beta", 1) != 0 ? result + scaled(n[2], "beta") : result;
}

const RuleTable table([]() -> Rules {
  return {
      {"AveragePool", averagePool},
      {"Conv", conv},
      {"Gemm", gemm},
      {"MatMul", matMul},
      {"MaxPool", [](const Node &n) { return n.g.pool(Function::Max, n[0], readPoolWindow(n)); }},
  };
});

} // namespace
} // namespace pumice::onnx
