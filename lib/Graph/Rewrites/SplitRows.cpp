// One workgroup reduces a row, so a few long rows leave most of a GPU idle. They are cut in parts:
//
//   reduce(x [n])  ->  reduce(reduce(x [parts, n / parts]))

#include "pumice/Graph/IR/Builder.h"
#include "pumice/Graph/IR/Layout.h"
#include "pumice/Graph/Passes.h"
#include "pumice/Target/Preferences.h"

namespace pumice {
namespace {

using namespace graph;

/// Four for each member of a team of 128, which has them in flight together.
constexpr int64_t kPartTexels = 512;
/// The second reduction stays short.
constexpr int64_t kMaxParts = 512;
/// A norm or a softmax becomes four or five dispatches, so its rows have to be this much longer.
constexpr int64_t kSpreadFactor = 8;
/// One thread reduces a row of 64-bit integers, so these count as this much longer.
constexpr int64_t kWideFactor = 32;
/// From a statistic to its rows there are seldom more ops than this.
constexpr int kMaxSteps = 8;
/// This leaves a tensor room to be padded to whole parts.
constexpr int64_t kMaxSplitElements = kMaxElements / 4;

/// Whether element-wise ops apply the value to rows of these extents.
bool isSpread(Value value, const Extents &rows, int steps = kMaxSteps) {
  return steps > 0 && llvm::any_of(value.getUsers(), [&](Operation *user) {
           return isa<MapOp>(user) && (extentsOf(user->getResult(0)) == rows ||
                                       isSpread(user->getResult(0), rows, steps - 1));
         });
}

/// Into how many parts the rows are best cut.
int64_t countParts(ReduceOp op, const Preferences &preferences) {
  Value input = op.getInput();
  Extents extents = extentsOf(input);
  if (sizeOf(input) > kMaxSplitElements ||
      !llvm::all_of(op.getAxes(), [&](int64_t axis) { return extents[axis].isFixed(); }))
    return 1;
  // There are no layouts yet. Texels most likely run along the last axis, but a feature map's run
  // along its channels.
  int64_t rows = sizeOf(op), length = rows > 0 ? sizeOf(input) / rows : 0;
  bool reducesComponents =
      rows == 1 || (op.getAxes().size() == 1 && op.getAxes()[0] == innermostAxis(shapeOf(input)));
  if (reducesComponents)
    length = ceilDiv(length, kComponents);
  else
    rows = ceilDiv(rows, kComponents);
  if (elementTypeOf(op).isInteger(64))
    length *= kWideFactor;
  int64_t longest = preferences.longestRow * (isSpread(op, extents) ? kSpreadFactor : 1);
  return length > longest && rows < preferences.busyRows
             ? std::min(ceilDiv(length, kPartTexels), kMaxParts)
             : 1;
}

/// The longest of the reduced axes is cut, or the outermost of those.
Value split(graph::Builder &g, ReduceOp op, int64_t parts) {
  Tensor input = g.wrap(op.getInput());
  ArrayRef<int64_t> shape = shapeOf(input), axes = op.getAxes();
  int64_t cut = *std::ranges::max_element(axes, {}, [&](int64_t a) { return shape[a]; });
  int64_t length = ceilDiv(shape[cut], parts);
  if (cut == innermostAxis(shape))
    length = roundUp(length, 2 * kComponents);

  Extents extents = input.extents();
  extents[cut] = length;
  extents.insert(extents.begin() + cut, ceilDiv(shape[cut], length));
  Coordinates at = g.axes(std::ssize(extents));
  at[cut + 1] = at[cut] * length + at[cut + 1];
  at.erase(at.begin() + cut);
  Shape within = llvm::map_to_vector(axes, [&](int64_t a) { return a < cut ? a : a + 1; });

  // An extreme may be compared with its row, which rounding would spoil.
  Function combiner = op.getCombiner();
  if (isExtreme(combiner) && isSpread(op, input.extents()))
    g.keepFp32();
  Tensor pieces = g.view(input, extents, at, identityOf(combiner, input.element()));
  Tensor partial = g.reduce(combiner, input.isFloat() ? g.cast(pieces, g.f32) : pieces, within);
  Extents listed = extentsOf(op);
  listed[cut] = extents[cut];
  return g.cast(g.reduce(combiner, g.reshape(partial, listed), cut), input.element());
}

} // namespace

LogicalResult splitRows(ModuleOp module, const CompileOptions &options) {
  IRRewriter rewriter(module.getContext());
  for (func::FuncOp function : graphsOf(module)) {
    for (ReduceOp op : llvm::to_vector(function.getOps<ReduceOp>())) {
      int64_t parts = countParts(op, preferencesOf(options.target));
      if (parts == 1)
        continue;
      rewriter.setInsertionPoint(op);
      graph::Builder g(rewriter, op.getLoc());
      rewriter.replaceOp(op, split(g, op, parts));
    }
  }
  return success();
}

} // namespace pumice
