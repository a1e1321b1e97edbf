// Winograd's F(2x2, 3x3) computes 2 x 2 results from a 4 x 4 patch with 16 products, and not 36:
//
//   conv(x, w)  ->  gather(matmul(spread(x), transformed(w)))
//
// The matrix product is a batch of 16, each [patch, channel] by [channel, output]. The filter is
// transformed at compile time, and the other two steps only add and subtract.

#include "pumice/Graph/Constants/Constants.h"
#include "pumice/Graph/IR/Builder.h"
#include "pumice/Graph/Passes.h"
#include "pumice/Target/Preferences.h"

namespace pumice {
namespace {

using namespace graph;

constexpr int64_t kWindow = 3, kPatch = 4, kPoints = kPatch * kPatch;

/// The two extra passes move tensors four times as large as the convolution's own. With fewer
/// channels than this, they cost about as much as the products that they save.
constexpr int64_t kLeastChannels = 128;
/// The filter grows by 16/9. With fewer patches than this, reading it takes the time.
constexpr int64_t kLeastPatches = 32;

Shape patchesOf(ConvOp conv) {
  return {ceilDiv(shapeOf(conv)[2], 2), ceilDiv(shapeOf(conv)[3], 2)};
}

bool wins(ConvOp conv) {
  ArrayRef<int64_t> filter = shapeOf(conv.getFilter());
  auto isOne = [](int64_t step) { return step == 1; };
  bool isPlain = filter.drop_front(2).equals({kWindow, kWindow}) &&
                 filter[1] == shapeOf(conv.getInput())[1] &&
                 llvm::all_of(conv.getStrides(), isOne) && llvm::all_of(conv.getDilations(), isOne);
  bool onlyBatchVaries =
      extentsOf(conv).part(1).areFixed() && extentsOf(conv.getInput()).part(1).areFixed();
  return (elementTypeOf(conv).isF32() || elementTypeOf(conv).isF16()) &&
         isConstant(conv.getFilter()) && isPlain && onlyBatchVaries &&
         std::min(filter[0], filter[1]) >= kLeastChannels &&
         product(patchesOf(conv)) >= kLeastPatches &&
         std::max(sizeOf(conv), sizeOf(conv.getInput())) <= kMaxElements / kPoints;
}

/// Along one axis. The third entry is the usual one negated, as is the third that `spread` gives.
std::array<float, kPatch> transform(float a, float b, float c) {
  return {a, (a + b + c) / 2, (b - a - c) / 2, c};
}

/// From [output, channel, 3, 3] to [16, output, channel].
void transformFilter(const DenseElementsAttr &filter, MutableArrayRef<float> result) {
  auto taps = filter.value_begin<float>();
  size_t count = result.size() / kPoints;
  for (size_t window : llvm::seq(count)) {
    std::array<std::array<float, kPatch>, kWindow> rows;
    for (auto &row : rows) {
      row = transform(*taps, *(taps + 1), *(taps + 2));
      taps += kWindow;
    }
    for (int64_t x : llvm::seq(kPatch))
      for (auto [y, value] : llvm::enumerate(transform(rows[0][x], rows[1][x], rows[2][x])))
        result[(y * kPatch + x) * count + window] = value;
  }
}

/// The right operand of the products. It is computed here and now: as a lazy expression, it would
/// read each of the filter's elements 16 times.
Tensor transformed(Tensor filter) {
  graph::Builder &g = filter.getBuilder();
  auto type = RankedTensorType::get({kPoints, shapeOf(filter)[0], shapeOf(filter)[1]}, g.f32);
  AsmResourceBlob blob =
      HeapAsmResourceBlob::allocate(type.getNumElements() * sizeof(float), alignof(float));
  transformFilter(evaluateConstant(g.cast(filter, g.f32)),
                  {reinterpret_cast<float *>(blob.getMutableData().data()),
                   static_cast<size_t>(type.getNumElements())});
  Tensor points = g.constant(DenseResourceElementsAttr::get(type, "winograd", std::move(blob)));
  return g.cast(g.transpose(points, {0, 2, 1}), filter.element());
}

/// `a + b` where the index is 0, and `a - b` where it is 1.
Tensor addOrSubtract(Tensor a, Tensor b, Index subtracts) {
  graph::Builder &g = a.getBuilder();
  return a + select(equal(g.index(a.extents(), subtracts, g.i32), 0.0), b, -b);
}

/// From the input to [batch, 16, patch, channel]. Along each axis, a patch d becomes
/// d0 - d2, d1 + d2, d1 - d2, d1 - d3.
Tensor spread(graph::Builder &g, ConvOp conv) {
  Tensor x = g.wrap(conv.getInput());
  Shape patches = patchesOf(conv);
  Coordinates at = g.axes(4);
  Index point[] = {at[1].floorDiv(kPatch), at[1] % kPatch};
  Index patch[] = {at[2].floorDiv(patches[1]), at[2] % patches[1]};
  // For the points 0 to 3, the first term is element 0, 1, 1, 1 and the second 2, 2, 2, 3.
  auto place = [&](int axis, bool isSecond) {
    Index within = isSecond ? point[axis].floorDiv(3) + 2 : (point[axis] + 2).floorDiv(3);
    return patch[axis] * 2 + within - conv.getBefore()[axis];
  };
  // 1, 0, 1, 1.
  auto subtracts = [&](int axis) { return 1 - ((point[axis] + 2) % kPatch).floorDiv(3); };
  auto read = [&](bool secondRow, bool secondColumn) {
    return g.view(x, {x.extent(0), kPoints, product(patches), x.extent(1)},
                  {at[0], at[3], place(0, secondRow), place(1, secondColumn)},
                  scalarAttr(x.element(), 0));
  };
  auto row = [&](bool second) {
    Tensor left = read(second, false);
    return addOrSubtract(left, read(second, true), subtracts(1));
  };
  Tensor top = row(false);
  return addOrSubtract(top, row(true), subtracts(0));
}

/// From [batch, 16, patch, output] to the result. Along each axis, m becomes
/// m0 + (m1 + m2), m1 - (m2 + m3).
Tensor gather(Tensor products, ConvOp conv) {
  graph::Builder &g = products.getBuilder();
  Coordinates at = g.axes(4);
  Index patch = at[2].floorDiv(2) * patchesOf(conv)[1] + at[3].floorDiv(2);
  auto combine = [](Index position, function_ref<Tensor(Index)> term) {
    Index odd = position % 2;
    Tensor first = term(odd), second = term(odd + 1), third = term(odd + 2);
    return addOrSubtract(first, second + third, odd);
  };
  return combine(at[2], [&](Index row) {
    return combine(at[3], [&](Index column) {
      return g.view(products, extentsOf(conv), {at[0], row * kPatch + column, patch, at[1]});
    });
  });
}

} // namespace

LogicalResult applyWinograd(ModuleOp module, const CompileOptions &options) {
  if (!preferencesOf(options.target).wantsWinograd)
    return success();
  IRRewriter rewriter(module.getContext());
  for (func::FuncOp function : graphsOf(module)) {
    for (ConvOp conv : llvm::filter_to_vector(function.getOps<ConvOp>(), wins)) {
      rewriter.setInsertionPoint(conv);
      graph::Builder g(rewriter, originOf(conv));
      Tensor filter = transformed(g.wrap(conv.getFilter()));
      rewriter.replaceOp(conv, gather(g.matmul(spread(g, conv), filter), conv));
    }
    eraseDeadOps(function);
  }
  return success();
}

} // namespace pumice
