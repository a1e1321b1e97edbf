// Rewrites wide 3 x 3 convolutions with Winograd's F(2x2, 3x3), which computes 2 x 2 results from a
// 4 x 4 patch of the input with 16 multiplications instead of 36:
//
//   conv(x, w)  ->  transformOutput(matmul(transformInput(x), transformFilter(w)))
//
// 1. The filter is transformed at compile time.
// 2. The input transform adds and subtracts the elements of each patch, giving 16 points.
// 3. Each point has a matrix product of [patch, channel] by [channel, output].
// 4. The output transform adds and subtracts the 16 products of each patch.
//
// With a dilation of d, a patch takes every d-th element. So along an axis, d patches interleave to
// cover a run of 2d results.
//
// The transforms rely on terms that cancel, which infinities do not: a result that should be
// infinite would be NaN. So the input transform fails a run in which it meets an infinity. NaN
// needs no check, since it reaches the same results as in a direct convolution.

#include "pumice/Graph/Constants/Constants.h"
#include "pumice/Graph/IR/AttributeNames.h"
#include "pumice/Graph/IR/Builder.h"
#include "pumice/Graph/Passes.h"
#include "pumice/Target/Preferences.h"

#include <cfloat>

namespace pumice {
namespace {

using namespace graph;

constexpr int64_t kWindow = 3, kPatch = 4, kPoints = kPatch * kPatch;

/// In the time that a phone takes to move one element, it does this many multiply-adds.
constexpr double kWorkPerElement = 40;
/// Starting the two extra dispatches takes as long as this many.
constexpr double kWorkOfDispatches = 12e6;
/// The products are shorter than the convolution's, and so spend more on addresses and stores.
constexpr double kProductOverhead = 1.15;
/// The filter grows by 16/9. With fewer patches than this, reading it takes longer than the
/// multiplications.
constexpr int64_t kLeastPatches = 32;
/// The transformed input and the products are in the arena together, which may be limited to 1 GiB.
constexpr int64_t kMostElements = 1 << 27;

Shape patchesOf(ConvOp conv) {
  return Shape(llvm::map_range(llvm::seq(2), [&](int axis) {
    int64_t length = shapeOf(conv)[2 + axis], dilation = conv.getDilations()[axis];
    return length / (2 * dilation) * dilation + std::min(length % (2 * dilation), dilation);
  }));
}

/// Whether the products that are saved outweigh the transforms, each of which moves the
/// convolution's own tensor and one of 16 points for each patch.
bool savesTime(ConvOp conv) {
  auto real = [](int64_t number) { return static_cast<double>(number); };
  double outputs = real(shapeOf(conv)[1]), channels = real(shapeOf(conv.getFilter())[1]);
  double pixels = real(product(shapeOf(conv).drop_front(2)));
  double points = real(kPoints * product(patchesOf(conv)));
  return real(kWindow * kWindow) * pixels * channels * outputs >
         kProductOverhead * points * channels * outputs +
             kWorkPerElement * (pixels + points) * (channels + outputs) + kWorkOfDispatches;
}

bool isProfitable(ConvOp conv) {
  ArrayRef<int64_t> filter = shapeOf(conv.getFilter());
  bool isPlain = filter.drop_front(2).equals({kWindow, kWindow}) &&
                 filter[1] == shapeOf(conv.getInput())[1] && conv.getStrides().equals({1, 1});
  bool onlyBatchVaries =
      extentsOf(conv).part(1).areFixed() && extentsOf(conv.getInput()).part(1).areFixed();
  return (elementTypeOf(conv).isF32() || elementTypeOf(conv).isF16()) &&
         isConstant(conv.getFilter()) && !isConstant(conv.getInput()) && isPlain &&
         onlyBatchVaries && savesTime(conv) && product(patchesOf(conv)) >= kLeastPatches &&
         shapeOf(conv)[0] * product(patchesOf(conv)) <=
             kMostElements / kPoints / (filter[0] + filter[1]);
}

/// Transforms three taps along one axis. The third point has the opposite of its usual sign, both
/// here and in transformInput, so their product is the usual one.
std::array<float, kPatch> transformTaps(float a, float b, float c) {
  return {a, (a + b + c) / 2, (b - a - c) / 2, c};
}

/// Turns [output, channel, 3, 3] into [16, output, channel].
void transformWindows(const DenseElementsAttr &filter, MutableArrayRef<float> result) {
  auto taps = filter.value_begin<float>();
  size_t count = result.size() / kPoints;
  for (size_t window : llvm::seq(count)) {
    std::array<std::array<float, kPatch>, kWindow> rows;
    for (auto &row : rows) {
      row = transformTaps(*taps, *(taps + 1), *(taps + 2));
      taps += kWindow;
    }
    for (int64_t x : llvm::seq(kPatch))
      for (auto [y, value] : llvm::enumerate(transformTaps(rows[0][x], rows[1][x], rows[2][x])))
        result[(y * kPatch + x) * count + window] = value;
  }
}

/// Returns the right operand of the products, or null if its type cannot hold an element. It is
/// evaluated at once, because a lazy weight would read each of the filter's elements 16 times.
Tensor transformFilter(Tensor filter) {
  graph::Builder &g = filter.getBuilder();
  auto type = RankedTensorType::get({kPoints, shapeOf(filter)[0], shapeOf(filter)[1]}, g.f32);
  AsmResourceBlob blob =
      HeapAsmResourceBlob::allocate(type.getNumElements() * sizeof(float), alignof(float));
  MutableArrayRef elements(reinterpret_cast<float *>(blob.getMutableData().data()),
                           static_cast<size_t>(type.getNumElements()));
  transformWindows(evaluateConstant(g.cast(filter, g.f32)), elements);
  double largest = filter.element().isF16() ? kLargestHalf : FLT_MAX;
  if (!llvm::all_of(elements, [&](float element) { return std::abs(element) <= largest; }))
    return {};
  Tensor points = g.constant(DenseResourceElementsAttr::get(type, "winograd", std::move(blob)));
  return g.cast(g.transpose(points, {0, 2, 1}), filter.element());
}

/// Returns `a + b` where `subtracts` is 0, and `a - b` where it is 1.
Tensor addOrSubtract(Tensor a, Tensor b, Index subtracts) {
  graph::Builder &g = a.getBuilder();
  return a + select(equal(g.index(a.extents(), subtracts, g.i32), 0.0), b, -b);
}

Tensor failIfInfinite(Tensor x) {
  x.getDefiningOp()->setAttr(
      kIfInfinite,
      StringAttr::get(x.getContext(),
                      "its input has an infinite or huge value, which Winograd's algorithm would "
                      "turn into NaN\n  clip the input in the model, or compile for a target that "
                      "convolves directly: a desktop GPU's own, a Mali or llvm"));
  return x;
}

/// Turns the input into [batch, 16, patch, channel]. Along each axis, a patch d becomes
/// d0 - d2, d1 + d2, d1 - d2, d1 - d3. The sums along both axes are checked, because two infinities
/// that the first axis has left may cancel to NaN along the second.
Tensor transformInput(graph::Builder &g, ConvOp conv) {
  Tensor x = g.wrap(conv.getInput());
  Shape patches = patchesOf(conv);
  Coordinates at = g.axes(4);
  Index point[] = {at[1].floorDiv(kPatch), at[1] % kPatch};
  Index patch[] = {at[2].floorDiv(patches[1]), at[2] % patches[1]};
  // For the points 0 to 3, the first term is element 0, 1, 1, 1 and the second 2, 2, 2, 3.
  auto place = [&](int axis, bool isSecond) {
    Index within = isSecond ? point[axis].floorDiv(3) + 2 : (point[axis] + 2).floorDiv(3);
    int64_t dilation = conv.getDilations()[axis];
    return (patch[axis].floorDiv(dilation) * 2 + within) * dilation + patch[axis] % dilation -
           conv.getBefore()[axis];
  };
  // Every point but the second is a difference.
  auto subtracts = [&](int axis) { return 1 - ((point[axis] + 2) % kPatch).floorDiv(3); };
  auto read = [&](bool secondRow, bool secondColumn) {
    return g.view(x, {x.extent(0), kPoints, product(patches), x.extent(1)},
                  {at[0], at[3], place(0, secondRow), place(1, secondColumn)},
                  scalarAttr(x.element(), 0));
  };
  auto row = [&](bool second) {
    Tensor left = read(second, false);
    return failIfInfinite(addOrSubtract(left, read(second, true), subtracts(1)));
  };
  Tensor top = row(false);
  return failIfInfinite(addOrSubtract(top, row(true), subtracts(0)));
}

/// Turns [batch, 16, patch, output] into the result. Along each axis, m becomes
/// m0 + (m1 + m2), m1 - (m2 + m3).
Tensor transformOutput(Tensor products, ConvOp conv) {
  graph::Builder &g = products.getBuilder();
  Coordinates at = g.axes(4);
  auto patchAlong = [&](int axis) {
    int64_t dilation = conv.getDilations()[axis];
    return at[2 + axis].floorDiv(2 * dilation) * dilation + at[2 + axis] % dilation;
  };
  Index patch = patchAlong(0) * patchesOf(conv)[1] + patchAlong(1);
  auto combine = [&](int axis, function_ref<Tensor(Index)> term) {
    Index odd = at[2 + axis].floorDiv(conv.getDilations()[axis]) % 2;
    Tensor first = term(odd), second = term(odd + 1), third = term(odd + 2);
    return addOrSubtract(first, second + third, odd);
  };
  return combine(0, [&](Index row) {
    return combine(1, [&](Index column) {
      return g.view(products, extentsOf(conv), {at[0], row * kPatch + column, patch, at[1]});
    });
  });
}

/// Returns null if the convolution should stay as it is.
Value convolveByPatches(graph::Builder &g, ConvOp conv) {
  Tensor filter = isProfitable(conv) ? transformFilter(g.wrap(conv.getFilter())) : Tensor();
  if (!filter)
    return {};
  Tensor products = g.matmul(transformInput(g, conv), filter);
  // A float16 model's stores are otherwise unchecked, and these are not the model's own.
  if (products.element().isF16())
    failIfInfinite(products);
  return transformOutput(products, conv);
}

} // namespace

void applyWinograd(func::FuncOp function, const CompileOptions &options) {
  if (preferencesOf(options.target).wantsWinograd)
    rewriteEach<ConvOp>(function, convolveByPatches);
}

} // namespace pumice
