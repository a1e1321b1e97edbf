#include "Reductions.h"

#include "Axes.h"
#include "Elements.h"
#include "Positions.h"
#include "pumice/Graph/Analysis/Experts.h"
#include "pumice/Graph/Analysis/ResolveAccess.h"

namespace pumice::onnx {
namespace {

/// This gives each of 128 threads four vec4s, which it can keep in registers.
constexpr int64_t kPartLength = 2048;
/// A row longer than kLongRow takes one workgroup as long as a second dispatch would. More than
/// kFewRows rows already fill a GPU.
constexpr int64_t kLongRow = 4 * kPartLength, kFewRows = 128;

/// Returns the smallest label, or with `last` the largest, among the elements that equal the
/// maximum or minimum along `axis`.
Tensor labelOf(Function combiner, Tensor x, Tensor labels, int64_t axis, bool last) {
  Tensor best = x.getBuilder().reduce(combiner, x, axis);
  Tensor isBeaten = losesTo(combiner, x, best);
  return last ? largest(select(isBeaten, 0.0, labels), axis)
              : smallest(select(isBeaten, double{graph::kMaxElements}, labels), axis);
}

Tensor euclideanNorm(Tensor x, ArrayRef<int64_t> axes) {
  if (x.isFloat())
    return inF32(x, [&](Tensor wide) { return sqrt(sum(wide * wide, axes)); });
  // For integers, one step of Newton's method brings the estimate to the truncated root, or one
  // above it.
  graph::Builder &g = x.getBuilder();
  g.keepFp32();
  Tensor wide = g.cast(x, g.i64), square = sum(wide * wide, axes);
  Tensor root = g.cast(sqrt(toF32(square)), g.i64) + 1.0;
  root = (root + square / root) / 2.0;
  return g.cast(select(less(square, root * root), root - 1.0, root), x.element());
}

} // namespace

Tensor losesTo(Function combiner, Tensor x, Tensor best) {
  if (combiner == Function::Min)
    return x.isFloat() ? logicalNot(max(lessEqual(x, best), isNaN(x))) : less(best, x);
  // If `best` is NaN, the comparison fails for every element, so only the NaNs do not lose.
  return x.isFloat() ? logicalNot(max(lessEqual(best, x), isNaN(x))) : less(x, best);
}

Tensor mean(Tensor x, ArrayRef<int64_t> axes) {
  graph::Builder &g = x.getBuilder();
  // Widen first, since both the count and the sum may overflow a narrow type.
  Type type = x.element(), wide = type.getIntOrFloatBitWidth() == 64 ? type
                                  : x.isFloat()                      ? g.f32
                                                                     : g.i64;
  Extent count = 1;
  for (int64_t axis : axes)
    count = count * x.extent(axis);
  return g.cast(sum(g.cast(x, wide), axes) / g.cast(g.integer(count), wide), type);
}

Tensor norm(Tensor x, ArrayRef<int64_t> axes, int64_t p) {
  if (p == 1)
    return sum(abs(x), axes);
  if (p == 2)
    return euclideanNorm(x, axes);
  auto exponent = static_cast<double>(p);
  return inF32(x,
               [&](Tensor wide) { return pow(sum(pow(abs(wide), exponent), axes), 1 / exponent); });
}

Tensor softmax(Tensor x, ArrayRef<int64_t> axes) {
  Tensor powers = exp(x - largest(x, axes));
  return powers / sum(powers, axes);
}

Tensor positionOfExtreme(Function combiner, Tensor x, int64_t axis, bool last) {
  graph::Builder &g = x.getBuilder();
  int64_t length = x.extent(axis).bound(), size = x.extents().count().bound();
  if (!x.extent(axis).isFixed() || length <= kLongRow || size > kFewRows * length ||
      size > graph::kMaxElements / 2)
    return labelOf(combiner, x, positionsAlong(x, axis), axis, last);

  // A few long rows would leave the GPU idle. So first find the best position in each part of a
  // row, and then the best of those.
  Extents listed = x.extents(), none(x.rank(), 0), spare = none;
  listed[axis] = ceilDiv(length, kPartLength);
  spare[axis] = listed[axis] * kPartLength - length;
  Extents cut = listed;
  cut.insert(cut.begin() + axis + 1, kPartLength);
  Tensor parts = g.reshape(g.pad(x, none, spare, graph::identityOf(combiner, x.element())), cut);
  Coordinates at = g.axes(parts.rank());
  Tensor places = min(g.index(cut, at[axis] * kPartLength + at[axis + 1], g.i32),
                      static_cast<double>(length - 1));
  Tensor winners = g.reshape(labelOf(combiner, parts, places, axis + 1, last), listed);
  return labelOf(combiner, gatherAlong(x, listed, axis, winners), winners, axis, last);
}

Tensor reduceLast(Function combiner, Tensor x, int64_t count) {
  graph::Builder &g = x.getBuilder();
  int64_t kept = x.rank() - count;
  return g.reshape(g.reduce(combiner, x, axesFrom(kept, x.rank())), x.extents().part(0, kept));
}

Tensor multiplyMatrices(Tensor lhs, Tensor rhs) {
  graph::Builder &g = lhs.getBuilder();
  bool isRow = lhs.rank() == 1, isColumn = rhs.rank() == 1;
  lhs = isRow ? g.reshape(lhs, {1, lhs.extent(0)}) : lhs;
  rhs = isColumn ? g.reshape(rhs, {rhs.extent(0), 1}) : rhs;
  // The kernels for a matrix and a vector take the matrix on the right. A column has the same
  // elements as its transpose, so this costs nothing.
  bool swaps =
      rhs.extent(-1) == 1 && graph::picksMatrices(graph::resolveSource(lhs).getDefiningOp());
  auto flip = [&](Tensor x) {
    Extents extents = x.extents();
    std::swap(extents.end()[-2], extents.back());
    return extents.back() == 1 || extents.end()[-2] == 1 ? g.reshape(x, extents)
                                                         : swapWithLast(x, x.rank() - 2);
  };
  Tensor result = swaps ? flip(g.matmul(flip(rhs), flip(lhs))) : g.matmul(lhs, rhs);
  int64_t rank = result.rank();
  return g.reshape(
      result, withoutAxes(result.extents(), {isRow ? rank - 2 : -1, isColumn ? rank - 1 : -1}));
}

} // namespace pumice::onnx
