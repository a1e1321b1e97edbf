// Splits long reductions into two stages. One workgroup reduces each row, so a few long rows would
// leave most of the GPU idle:
//
//   reduce(x [n])  ->  reduce(reduce(x [parts, n / parts]))

#include "pumice/Graph/IR/Builder.h"
#include "pumice/Graph/IR/Layout.h"
#include "pumice/Graph/Passes.h"
#include "pumice/Target/Preferences.h"

namespace pumice {
namespace {

using namespace graph;

/// The vec4s in one part. Each of 128 threads then has four loads in flight at once.
constexpr int64_t kPartVectors = 512;
/// Keeps the second reduction short.
constexpr int64_t kMaxParts = 512;
/// Splitting turns a norm or softmax into four or five dispatches, so its rows must be this many
/// times longer to gain from it.
constexpr int64_t kNormFactor = 8;
/// A single thread reduces a row of 64-bit integers, so such a row counts as this many times
/// longer.
constexpr int64_t kInt64Factor = 32;
/// The search depth of isBroadcastBack(). A norm seldom has more ops between a statistic and its
/// use.
constexpr int kMaxSteps = 8;
/// Leaves room to pad a tensor to a whole number of parts without exceeding kMaxElements.
constexpr int64_t kMaxSplitElements = kMaxElements / 4;

/// Returns whether element-wise ops broadcast `value` back to the extents `rows`, as a norm does
/// with its mean.
bool isBroadcastBack(Value value, const Extents &rows, int steps = kMaxSteps) {
  return steps > 0 && llvm::any_of(value.getUsers(), [&](Operation *user) {
           return isa<MapOp>(user) && (extentsOf(user->getResult(0)) == rows ||
                                       isBroadcastBack(user->getResult(0), rows, steps - 1));
         });
}

/// Returns the number of parts to split each row into, or 1 to leave the reduction alone.
int64_t countParts(ReduceOp op, const Preferences &preferences) {
  Value input = op.getInput();
  Extents extents = extentsOf(input);
  if (sizeOf(input) > kMaxSplitElements ||
      !llvm::all_of(op.getAxes(), [&](int64_t axis) { return extents[axis].isFixed(); }))
    return 1;
  // Count in vec4s. Layouts are not assigned yet, so guess the packed axis: usually the last axis,
  // but the channels of a feature map.
  int64_t rows = sizeOf(op), length = rows > 0 ? sizeOf(input) / rows : 0;
  bool reducesComponents =
      rows == 1 || (op.getAxes().size() == 1 && op.getAxes()[0] == innermostAxis(shapeOf(input)));
  if (reducesComponents)
    length = ceilDiv(length, kComponents);
  else
    rows = ceilDiv(rows, kComponents);
  if (elementTypeOf(op).isInteger(64))
    length *= kInt64Factor;
  int64_t longest = preferences.longestRow * (isBroadcastBack(op, extents) ? kNormFactor : 1);
  return length > longest && rows < preferences.busyRows
             ? std::min(ceilDiv(length, kPartVectors), kMaxParts)
             : 1;
}

/// Builds the two reductions. It splits the longest reduced axis, or the outermost of equally long
/// ones.
Value split(graph::Builder &g, ReduceOp op, int64_t parts) {
  Tensor input = g.wrap(op.getInput());
  ArrayRef<int64_t> shape = shapeOf(input), axes = op.getAxes();
  int64_t cut = *std::ranges::max_element(axes, {}, [&](int64_t a) { return shape[a]; });
  int64_t length = ceilDiv(shape[cut], parts);
  if (cut == innermostAxis(shape))
    length = roundUp(length, 2 * kComponents);
  Shape within = llvm::map_to_vector(axes, [&](int64_t a) { return a < cut ? a : a + 1; });

  // A maximum or minimum may be compared with the row's elements, so it must not be rounded to
  // fp16.
  Function combiner = op.getCombiner();
  if (isExtreme(combiner) && isBroadcastBack(op, input.extents()))
    g.keepFp32();
  Tensor pieces = g.splitAxis(input, cut, length, identityOf(combiner, input.element()));
  Tensor partial = g.reduce(combiner, input.isFloat() ? g.cast(pieces, g.f32) : pieces, within);
  Extents listed = extentsOf(op).with(cut, pieces.extent(cut));
  return g.cast(g.reduce(combiner, g.reshape(partial, listed), cut), input.element());
}

} // namespace

void splitRows(func::FuncOp function, const CompileOptions &options) {
  rewriteEach<ReduceOp>(function, [&](graph::Builder &g, ReduceOp op) {
    int64_t parts = countParts(op, preferencesOf(options.target));
    return parts == 1 ? Value() : split(g, op, parts);
  });
}

} // namespace pumice
