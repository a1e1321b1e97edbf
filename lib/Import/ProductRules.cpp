// Matrix products, and the sliding windows of convolution and pooling.

#include "Node.h"

namespace pumice::onnx {
namespace {

struct PaddedWindow : graph::Window {
  Shape after;
};

PaddedWindow readWindow(const Node &n, ArrayRef<int64_t> extents) {
  ArrayRef<int64_t> space = shapeOf(n.input(0, 3)).drop_front(2);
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
           toString(shapeOf(n[0])));

  StringRef automatic = n.string("auto_pad", "NOTSET");
  for (auto [axis, size, stride] : llvm::enumerate(space, window.strides)) {
    int64_t span = (extents[axis] - 1) * window.dilations[axis] + 1;
    int64_t before = pads[axis], after = pads[axes + axis];
    if (automatic.starts_with("SAME")) {
      int64_t total = std::max<int64_t>((ceilDiv(size, stride) - 1) * stride + span - size, 0);
      before = automatic == "SAME_LOWER" ? total - total / 2 : total / 2;
      after = total - before;
    }
    int64_t room = before + size + after - span, count = floorDiv(room, stride) + 1;
    // Rounding up adds a window, unless that would start in the padding.
    if (n.integer("ceil_mode", 0) != 0 && room % stride != 0 && count * stride < before + size)
      ++count;
    if (count < 1)
      refuse("the window " + toString(extents) + " is larger than the input " + toString(space));
    window.before.push_back(before);
    window.after.push_back(after);
    window.result.push_back(count);
  }
  return window;
}

PaddedWindow readPoolWindow(const Node &n) {
  return readWindow(n, n.integers("kernel_shape").value_or(Shape()));
}

/// A vector along the first of `axes` trailing axes.
Tensor alongFirstOf(Tensor vector, int64_t axes) {
  Shape shape(axes, 1);
  shape[0] = sizeOf(vector);
  return vector.getBuilder().reshape(vector, shape);
}

Tensor conv(const Node &n) {
  ArrayRef<int64_t> input = shapeOf(n.input(0, 3)), filter = shapeOf(n.input(1, 3));
  if (input[1] != filter[1] * n.integer("group", 1))
    refuse("the input " + toString(input) + " does not have the channels that the filter " +
           toString(filter) + " takes");
  Tensor result = n.g.conv(n[0], n[1], readWindow(n, filter.drop_front(2)));
  return n.hasInput(2) ? result + alongFirstOf(n[2], rankOf(result) - 1) : result;
}

Tensor averagePool(const Node &n) {
  PaddedWindow window = readPoolWindow(n);
  bool countsPadding = n.integer("count_include_pad", 0) != 0;
  Tensor sums = n.g.pool(Function::Add, n[0], window);

  // How many elements each window covers is a product over the axes.
  Tensor counts = n.g.integers(1);
  for (auto [axis, size] : llvm::enumerate(shapeOf(n[0]).drop_front(2))) {
    int64_t first = countsPadding ? -window.before[axis] : 0;
    int64_t end = size + (countsPadding ? window.after[axis] : 0);
    int64_t dilation = window.dilations[axis];
    Shape covered = llvm::map_to_vector(llvm::seq(window.result[axis]), [&](int64_t position) {
      int64_t start = position * window.strides[axis] - window.before[axis];
      return std::min(ceilDiv(end - start, dilation), window.extents[axis]) -
             std::max<int64_t>(ceilDiv(first - start, dilation), 0);
    });
    if (llvm::all_equal(covered))
      covered.resize(1);
    counts = counts * alongFirstOf(n.g.integers(covered), std::ssize(window.result) - axis);
  }
  return sums / n.g.cast(counts, elementTypeOf(sums));
}

/// A vector is a matrix of one row on the left, and of one column on the right.
Tensor matMul(const Node &n) {
  Tensor lhs = n.input(0, 1), rhs = n.input(1, 1);
  bool isRow = rankOf(lhs) == 1, isColumn = rankOf(rhs) == 1;
  Tensor result = n.g.matmul(isRow ? n.g.reshape(lhs, {1, sizeOf(lhs)}) : lhs,
                             isColumn ? n.g.reshape(rhs, {sizeOf(rhs), 1}) : rhs);
  int64_t rank = rankOf(result);
  return n.g.reshape(
      result, withoutAxes(shapeOf(result), {isRow ? rank - 2 : -1, isColumn ? rank - 1 : -1}));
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

} // namespace

Rules productRules() {
  return {
      {"AveragePool", averagePool},
      {"Conv", conv},
      {"Gemm", gemm},
      {"MatMul", matMul},
      {"MaxPool", [](const Node &n) { return n.g.pool(Function::Max, n[0], readPoolWindow(n)); }},
  };
}

} // namespace pumice::onnx
