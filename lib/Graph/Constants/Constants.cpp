// Operations on whole constants: creating them from bytes, evaluating them, measuring their ranges,
// and packing weights into their layouts.

#include "pumice/Graph/Constants/Constants.h"

#include "Evaluation.h"
#include "pumice/Graph/IR/StructuralHash.h"

#include "mlir/IR/BuiltinDialect.h"

namespace pumice::graph {
namespace {

/// Visits all points of a shape in chunks. The callback's `done` is the number of points in the
/// earlier chunks.
void forEachChunk(ArrayRef<int64_t> shape,
                  function_ref<void(const Points &points, int64_t done)> visit) {
  for (int64_t done = 0, count = product(shape); done < count; done += kChunk)
    visit(pointsOf(shape, done, std::min(kChunk, count - done)), done);
}

void forEachFloat(Value value, auto visit) {
  forEachChunk(shapeOf(value), [&](const Points &points, int64_t) {
    llvm::for_each(std::get<Floats>(valueAt(value, points)), visit);
  });
}

void write(const Column &column, Type storage, std::byte *out) {
  withStorageType(storage, [&]<typename T>(T) {
    T *element = reinterpret_cast<T *>(out);
    for (auto x : std::get<std::vector<Widened<T>>>(column))
      *element++ = static_cast<T>(x);
  });
}

DenseElementsAttr copyBytes(RankedTensorType type, std::span<const std::byte> bytes) {
  if (type.getElementType().isInteger(1))
    return DenseElementsAttr::get(
        type, llvm::map_to_vector(bytes, [](std::byte byte) { return byte != std::byte(); }));
  return DenseElementsAttr::getFromRawBuffer(
      type, {reinterpret_cast<const char *>(bytes.data()), bytes.size()});
}

/// Returns the resource that borrows `data`, which is created if there is none. A weight is known
/// by the name of its resource, so tensors that share their bytes must get the same one.
DenseResourceElementsHandle borrowBytes(ArrayRef<char> data, MLIRContext *context) {
  auto &resources = DenseResourceElementsHandle::getManagerInterface(context);
  StringRef known;
  size_t count = 0;
  resources.getBlobManager().getBlobMap([&](const auto &all) {
    count = all.size();
    for (const auto &[name, entry] : all)
      if (const AsmResourceBlob *blob = entry.getBlob();
          blob && blob->getData().data() == data.data() && blob->getData().size() == data.size())
        known = name;
  });
  if (!known.empty())
    return {resources.getBlobManager().lookup(known), cast<BuiltinDialect>(resources.getDialect())};
  // The count makes the name unique. MLIR would otherwise try one suffix after another.
  return resources.insert("weight" + std::to_string(count),
                          UnmanagedAsmResourceBlob::allocateWithAlign(data, /*align=*/1));
}

} // namespace

ElementsAttr constantFromBytes(RankedTensorType type, std::span<const std::byte> bytes) {
  if (type.getNumElements() <= kSmallConstant)
    return copyBytes(type, bytes);
  ArrayRef<char> data(reinterpret_cast<const char *>(bytes.data()), bytes.size());
  return DenseResourceElementsAttr::get(type, borrowBytes(data, type.getContext()));
}

Attribute identityOf(WeightOp weight) {
  StructuralHash hash;
  hash.add(*weight.getBody());
  return hash.toAttr(weight.getContext());
}

DenseElementsAttr evaluateConstant(Value value) {
  Type type = elementTypeOf(value);
  int64_t width = elementBytes(type);
  std::vector<std::byte> bytes(sizeOf(value) * width);
  forEachChunk(shapeOf(value), [&](const Points &points, int64_t done) {
    write(valueAt(value, points), type, &bytes[done * width]);
  });
  return copyBytes(RankedTensorType::get(shapeOf(value), type), bytes);
}

Shape evaluateIntegers(Value value) {
  Shape elements;
  forEachChunk(shapeOf(value), [&](const Points &points, int64_t) {
    llvm::append_range(elements, std::get<Integers>(valueAt(value, points)));
  });
  return elements;
}

std::pair<double, double> extremesOf(ConstantOp constant) {
  if (elementTypeOf(constant).isInteger(1))
    return {0, 1};
  int64_t count = literalOf(constant) ? 1 : sizeOf(constant);
  return withStorageType(elementTypeOf(constant), [&]<typename T>(T) {
    using Number = std::conditional_t<std::is_integral_v<T>, T, float>;
    // Keep 16 independent minima and maxima, so that the compiler can vectorize the loop.
    constexpr int64_t kWidth = 16;
    std::array<Number, kWidth> least, most;
    least.fill(std::numeric_limits<Number>::max());
    most.fill(std::numeric_limits<Number>::lowest());
    const T *elements = reinterpret_cast<const T *>(bytesOf(constant));
    auto visit = [&](int64_t first, int64_t length) {
      for (int64_t i = 0; i < length; ++i) {
        least[i] = std::min<Number>(least[i], elements[first + i]);
        most[i] = std::max<Number>(most[i], elements[first + i]);
      }
    };
    for (int64_t first = 0; first + kWidth <= count; first += kWidth)
      visit(first, kWidth);
    visit(count - count % kWidth, count % kWidth);
    return std::pair<double, double>(std::ranges::min(least), std::ranges::max(most));
  });
}

double typicalSizeOf(Value value) {
  // The stride is a prime, so the samples fall in different rows and columns.
  constexpr int64_t kSamples = 512, kStride = 2'654'435'761;
  int64_t size = sizeOf(value), count = size <= kSmallConstant ? size : kSamples;
  Points points{static_cast<size_t>(count), SmallVector<Integers>(rankOf(value))};
  for (int64_t sample : llvm::seq(count)) {
    int64_t position = sample * kStride % size;
    for (int64_t axis : llvm::reverse(llvm::seq(rankOf(value)))) {
      points.axes[axis].push_back(position % shapeOf(value)[axis]);
      position /= shapeOf(value)[axis];
    }
  }
  double sum = 0;
  Column samples = valueAt(value, points);
  for (double x : std::get<Floats>(samples))
    sum += std::isfinite(x) ? x * x : 0;
  return std::sqrt(sum / static_cast<double>(std::max<int64_t>(count, 1)));
}

bool overflowsHalf(Value value) {
  bool overflows = false;
  forEachFloat(value,
               [&](float x) { overflows |= std::isfinite(x) && std::abs(x) > kLargestHalf; });
  return overflows;
}

bool underflowsHalf(Value value) {
  double all = 0, lost = 0;
  forEachFloat(value, [&](double x) {
    all += x * x;
    lost += std::abs(x) < kLeastNormalHalf ? x * x : 0;
  });
  // Compare with rounding to 8 bits, which changes a tensor by about 2^-8 of its norm.
  return lost > 0x1p-16 * all;
}

void packWeight(WeightOp weight, int64_t firstTexel, std::span<std::byte> out) {
  Layout layout = Layout::of(weight);
  MLIRContext *context = weight.getContext();
  Type type = elementTypeOf(weight);

  // Describe the stored order as a view of the weight, with zeros in the padding components.
  Shape stored = layout.getStoredShape();
  Access access{weight.getRoot(), Coordinates(rankOf(weight), getAffineConstantExpr(0, context))};
  for (auto [position, axis] : llvm::enumerate(layout.getOrder()))
    access.coordinates[axis] = getAffineDimExpr(position, context);
  int64_t axis = layout.getContiguousAxis(), run = layout.getBlock() * kComponents;
  if (!layout.isDense()) {
    stored.truncate(layout.getOrder().size());
    access.coordinates[axis] =
        access.coordinates[axis] * run + getAffineDimExpr(stored.size(), context);
    stored.push_back(run);
    if (shapeOf(weight)[axis] % run != 0)
      access.fill = scalarAttr(type, 0);
  }

  int64_t bytes = layout.getElementBytes(), first = firstTexel * kComponents;
  int64_t count = std::min<int64_t>(std::ssize(out) / bytes, product(stored) - first);
  // Most weights are floats in whole runs, and then only each run's start needs coordinates.
  bool hasRuns = !layout.isDense() && !access.fill && isa<FloatType>(type) &&
                 std::gcd(first, count) % run == 0;
  int64_t perPoint = hasRuns ? std::exchange(stored.back(), 1) : 1;
  int64_t step = hasRuns ? roundUp(kComponents * kChunk, run) : kChunk;
  for (int64_t done = 0; done < count; done += step) {
    Points points =
        pointsOf(stored, (first + done) / perPoint, std::min(step, count - done) / perPoint);
    write(hasRuns ? runsAt(access.source, mapPoints(access.coordinates, points), axis, run)
                  : accessAt(access, points),
          layout.getStorage(), &out[done * bytes]);
  }
  std::ranges::fill(out.subspan(count * bytes), std::byte());
}

} // namespace pumice::graph
