#include "pumice/Graph/Constants/Calibration.h"

#include "Evaluation.h"
#include "pumice/Graph/Constants/Constants.h"

namespace pumice::graph {
namespace {

/// The approximate number of elements in one parallel task.
constexpr int64_t kElementsPerTask = 16 * kChunk;

template <typename T>
ElementsAttr toElements(ArrayRef<int64_t> shape, Type type, const std::vector<T> &elements) {
  auto tensor = RankedTensorType::get(shape, type);
  if (std::ssize(elements) <= kSmallConstant)
    return constantFromBytes(tensor, std::as_bytes(std::span(elements)));
  return DenseResourceElementsAttr::get(
      tensor, "groups", HeapAsmResourceBlob::allocateAndCopyInferAlign(ArrayRef(elements)));
}

/// The minimum and maximum of each quantization group, widened to include 0.
struct Ranges {
  Shape shape;
  Floats least, most;
};

/// Returns the range of each group of `groupSize` elements along `axis`, or nothing if an element
/// is not finite.
std::optional<Ranges> measure(Value weight, int64_t axis, int64_t groupSize) {
  Shape shape(shapeOf(weight));
  int64_t length = std::min(groupSize, shape[axis]);
  shape[axis] = ceilDiv(shape[axis], groupSize);
  int64_t count = product(shape), step = ceilDiv(kElementsPerTask, length);
  Ranges ranges{shape, Floats(count), Floats(count)};
  auto measureSome = [&](size_t task) {
    int64_t first = static_cast<int64_t>(task) * step;
    Points starts = pointsOf(shape, first, std::min(step, count - first));
    for (int64_t &start : starts.axes[axis])
      start *= groupSize;
    Floats runs = runsAt(weight, starts, axis, length);
    for (size_t group : llvm::seq(starts.count)) {
      float least = 0, most = 0;
      for (float x : ArrayRef(runs).slice(group * length, length)) {
        least = std::min(least, x);
        most = std::max(most, x);
      }
      ranges.least[first + group] = least;
      ranges.most[first + group] = most;
    }
    return success(llvm::all_of(runs, [](float x) { return std::isfinite(x); }));
  };
  if (failed(failableParallelForEachN(weight.getContext(), 0, ceilDiv(count, step), measureSome)))
    return std::nullopt;
  return ranges;
}

/// Raises the magnitude of `scale` to at least `least`. Scales must be normal numbers, because
/// devices may flush subnormals to zero.
float clampMagnitude(float scale, float least) {
  return std::copysign(std::max(std::abs(scale), least), scale);
}

/// Returns whether the scales can be stored in f16: none overflows, and raising the subnormal ones
/// adds at most 5% to the squared quantization error.
bool fitInF16(const Floats &scales) {
  double exact = 0, raised = 0;
  for (float scale : scales) {
    if (std::abs(scale) > kLargestHalf)
      return false;
    exact += std::pow(scale, 2);
    raised += std::pow(clampMagnitude(scale, kLeastNormalHalf), 2);
  }
  return raised <= 1.05 * exact;
}

/// Chooses each group's scale and zero point. A symmetric group maps its element of largest
/// magnitude to the quantized value 0, whatever its sign, so the scale may be negative. With 4
/// bits, that uses all of -8..7, where a positive scale of max / 7 would waste a level.
Calibration chooseParameters(const Ranges &ranges, const Quantization &options,
                             MLIRContext *context) {
  mlir::Builder b(context);
  auto top = static_cast<float>((1 << options.bits) - 1), middle = (top + 1) / 2;
  Floats scales = each(
      [&](float least, float most) {
        return options.isSymmetric ? (-least > most ? least : most) / -middle
                                   : most / top - least / top;
      },
      ranges.least, ranges.most);

  Calibration parameters;
  bool inF16 = fitInF16(scales);
  for (float &scale : scales)
    scale = inF16
                ? static_cast<float>(static_cast<_Float16>(clampMagnitude(scale, kLeastNormalHalf)))
                : clampMagnitude(scale, std::numeric_limits<float>::min());
  parameters.scales = inF16 ? toElements(ranges.shape, b.getF16Type(),
                                         std::vector<_Float16>(scales.begin(), scales.end()))
                            : toElements(ranges.shape, b.getF32Type(), scales);

  std::vector<uint8_t> zeros = {static_cast<uint8_t>(middle)};
  if (!options.isSymmetric) {
    zeros.resize(scales.size());
    for (auto [zero, least, scale] : llvm::zip_equal(zeros, ranges.least, scales))
      zero = static_cast<uint8_t>(std::min(std::nearbyint(-least / scale), top));
  }
  parameters.zeros = toElements(options.isSymmetric ? Shape() : ranges.shape,
                                b.getIntegerType(8, /*isSigned=*/false), zeros);
  return parameters;
}

} // namespace

Calibration calibrate(Value weight, int64_t axis, const Quantization &options) {
  std::optional<Ranges> ranges = measure(weight, axis, options.groupSize);
  return ranges ? chooseParameters(*ranges, options, weight.getContext()) : Calibration();
}

bool haveEqualElements(Value a, Value b) {
  int64_t rows = shapeOf(a)[0], length = shapeOf(a)[1];
  int64_t step = ceilDiv(kElementsPerTask, length);
  auto compare = [&](size_t task) {
    int64_t first = static_cast<int64_t>(task) * step;
    Points starts = pointsOf({rows, 1}, first, std::min(step, rows - first));
    return success(runsAt(a, starts, 1, length) == runsAt(b, starts, 1, length));
  };
  return succeeded(failableParallelForEachN(a.getContext(), 0, ceilDiv(rows, step), compare));
}

} // namespace pumice::graph
