#include "pumice/Graph/Constants/Calibration.h"

#include "Evaluation.h"
#include "pumice/Graph/Constants/Constants.h"
#include "pumice/Graph/IR/Quantization.h"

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
  /// The scales that a search has found. It is empty without one.
  Floats searched;
};

/// With 8 bits, a search would gain too little for its time.
bool searches(const Quantization &options) {
  return options.method != Quantization::Method::Nearest && options.bits == 4 &&
         options.isSymmetric;
}

/// Finds the scale of a group that gives the least error, with larger weights counting for more.
///
/// Each candidate maps the weight of the largest magnitude to somewhere near one of the outermost
/// levels, and rounds the group. Least squares then gives the best scale for those levels.
class ScaleSearch {
public:
  explicit ScaleSearch(const Quantization &options)
      : levels(options.method == Quantization::Method::Nonuniform
                   ? levelsFor(options)
                   : llvm::to_vector(llvm::seq<int64_t>(-8, 8))),
        nearest(levels) {
    for (float stretch : {1.14F, 1.09F, 1.045F, 1.0F, 0.955F, 0.91F, 0.86F, 0.81F})
      targets.push_back(stretch * static_cast<float>(levels.front()));
    for (float stretch : {1.11F, 1.055F, 1.0F, 0.945F})
      targets.push_back(stretch * static_cast<float>(levels.back()));
  }

  float run(ArrayRef<float> group, float peak) const {
    if (std::abs(peak) < std::numeric_limits<float>::min())
      return 0;
    // Dividing by the peak keeps the fourth powers below in range.
    SmallVector<float, 128> shares;
    float meanSquare = 0;
    for (float x : group) {
      shares.push_back(x / peak);
      meanSquare += shares.back() * shares.back() / static_cast<float>(group.size());
    }
    // The candidates are innermost, so that their sums are independent.
    std::array<float, kCandidates> products{}, squares{};
    for (float x : shares) {
      float importance = meanSquare + x * x;
      for (size_t i = 0; i < kCandidates; ++i) {
        float level = nearest.levelOf(x * targets[i]);
        products[i] += importance * level * x;
        squares[i] += importance * level * level;
      }
    }
    size_t best = std::ranges::max(std::views::iota(size_t{0}, kCandidates), {}, [&](size_t i) {
      return products[i] * products[i] / squares[i];
    });
    return products[best] / squares[best] * peak;
  }

private:
  static constexpr size_t kCandidates = 12;

  Shape levels;
  NearestLevel nearest;
  SmallVector<float, kCandidates> targets;
};

/// Returns the range of each group along `axis`, or nothing if an element is not finite.
std::optional<Ranges> measure(Value weight, int64_t axis, const Quantization &options) {
  int64_t groupSize = options.groupSize;
  Shape shape(shapeOf(weight));
  int64_t length = std::min(groupSize, shape[axis]);
  shape[axis] = ceilDiv(shape[axis], groupSize);
  int64_t count = product(shape), step = ceilDiv(kElementsPerTask, length);
  Ranges ranges{shape, Floats(count), Floats(count), Floats(searches(options) ? count : 0)};
  ScaleSearch search(options);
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
      if (!searches(options))
        continue;
      // The last group of a row may be short.
      int64_t own = std::min(length, shapeOf(weight)[axis] - starts.axes[axis][group]);
      ranges.searched[first + group] =
          search.run(ArrayRef(runs).slice(group * length, own), -least > most ? least : most);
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
  if (searches(options))
    scales = ranges.searched;

  Calibration parameters;
  bool inF16 = fitInF16(scales);
  for (float &scale : scales)
    scale = inF16 ? static_cast<float>(Half(clampMagnitude(scale, kLeastNormalHalf)))
                  : clampMagnitude(scale, std::numeric_limits<float>::min());
  parameters.scales = inF16 ? toElements(ranges.shape, b.getF16Type(),
                                         std::vector<Half>(scales.begin(), scales.end()))
                            : toElements(ranges.shape, b.getF32Type(), scales);

  std::vector<uint8_t> zeros = {static_cast<uint8_t>(levelsFor(options).empty() ? middle : 0)};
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

Shape levelsFor(const Quantization &options) {
  bool isNonuniform = options.method == Quantization::Method::Nonuniform && searches(options);
  return isNonuniform ? Shape(kNonuniformLevels.begin(), kNonuniformLevels.end()) : Shape();
}

Calibration calibrate(Value weight, int64_t axis, const Quantization &options) {
  std::optional<Ranges> ranges = measure(weight, axis, options);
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
