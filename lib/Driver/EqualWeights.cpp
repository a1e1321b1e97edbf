#include "EqualWeights.h"

#include "pumice/Graph/Constants/Constants.h"

namespace pumice {
namespace {

using namespace graph;

/// How many texels are hashed to find candidates, and how many one thread compares at a time.
constexpr int64_t kHashedTexels = 64, kComparedTexels = 1 << 14;

/// A copy of a weight whose packed bytes are its elements row by row, or those of its transpose.
OwningOpRef<WeightOp> inRows(WeightOp weight, bool transposes) {
  OwningOpRef<WeightOp> copy = weight.clone();
  Type element = elementTypeOf(weight);
  Layout rows = rankOf(weight) == 2
                    ? Layout::packedAlong(shapeOf(weight), element, transposes ? 0 : 1)
                    : Layout::dense(shapeOf(weight), element);
  rows.applyTo(*copy);
  return copy;
}

std::string packSome(WeightOp weight, int64_t firstTexel, int64_t texels) {
  Layout layout = Layout::of(weight);
  texels = std::min(texels, layout.getTexelCount() - firstTexel);
  std::string bytes(texels * kComponents * layout.getElementBytes(), '\0');
  packWeight(weight, firstTexel, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

bool haveEqualBytes(WeightOp a, WeightOp b) {
  auto compare = [&](size_t piece) {
    int64_t first = static_cast<int64_t>(piece) * kComparedTexels;
    return success(packSome(a, first, kComparedTexels) == packSome(b, first, kComparedTexels));
  };
  int64_t pieces = ceilDiv(Layout::of(a).getTexelCount(), kComparedTexels);
  return succeeded(failableParallelForEachN(a.getContext(), 0, pieces, compare));
}

} // namespace

LayoutAttr EqualWeights::Match::convert(LayoutAttr layout) const {
  if (!isTransposed)
    return layout;
  if (!layout.getPacked())
    return nullptr;
  Shape order =
      llvm::map_to_vector(layout.getOrder().asArrayRef(), [](int64_t axis) { return 1 - axis; });
  MLIRContext *context = layout.getContext();
  return LayoutAttr::get(context, layout.getScope(), DenseI64ArrayAttr::get(context, order),
                         1 - *layout.getPacked(), layout.getStorage(), layout.getBlock());
}

EqualWeights::Match EqualWeights::find(WeightOp weight) {
  Attribute identity = identityOf(weight);
  if (auto known = matches.find(identity); known != matches.end())
    return known->second;
  bool mayBeTied = rankOf(weight) == 2 && sizeOf(weight) > kSmallConstant;
  Match match = (comparesAll && sizeOf(weight) > 0) || mayBeTied ? compareElements(weight)
                                                                 : Match{matches.size(), false};
  matches[identity] = match;
  return match;
}

EqualWeights::Match EqualWeights::compareElements(WeightOp weight) {
  auto hashOf = [](WeightOp rows, ArrayRef<int64_t> shape) -> size_t {
    return llvm::hash_combine(elementTypeOf(rows), shape, packSome(rows, 0, kHashedTexels));
  };
  for (bool transposes : {false, true}) {
    if (transposes && rankOf(weight) != 2)
      break;
    Shape shape(shapeOf(weight));
    if (transposes)
      std::ranges::reverse(shape);
    OwningOpRef<WeightOp> rows = inRows(weight, transposes);
    auto [begin, end] = representatives.equal_range(hashOf(*rows, shape));
    for (const auto &[hash, other] : llvm::make_range(begin, end))
      if (elementTypeOf(*other.weight) == elementTypeOf(weight) &&
          shapeOf(*other.weight).equals(shape) && haveEqualBytes(*other.weight, *rows))
        return {other.number, transposes};
  }
  OwningOpRef<WeightOp> rows = inRows(weight, false);
  size_t hash = hashOf(*rows, shapeOf(weight));
  representatives.emplace(hash, Representative{matches.size(), std::move(rows)});
  return {matches.size(), false};
}

} // namespace pumice
