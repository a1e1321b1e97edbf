// One pass in program order gives each tensor a size from those of its operands. A norm needs no
// pattern, because the sizes cancel: for x of size 500, x * x has 250,000, the root of its mean has
// 500, and x divided by that has 1.

#include "pumice/Graph/Analysis/Magnitudes.h"

#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/Constants/Constants.h"

#include <cfloat>

namespace pumice::graph {
namespace {

/// A block of a transformer has this many products between its norm and the residual stream.
constexpr int kTracedProducts = 2;

/// A sum of K products grows as K^0.5 if they are independent, and as K if they all agree. Trained
/// layers lie in between.
constexpr double kSumGrowth = 0.75;

/// Elements beyond this are markers, such as the -1e9 of a mask. No product is meant to meet them.
constexpr double kMarker = 1e8;

/// The range of wider integers, such as the sums of a quantized matmul, says nothing about their
/// typical size.
constexpr double kLargestTellingInteger = 1 << 16;

} // namespace

bool Magnitude::isTraced() const { return products <= kTracedProducts; }

Magnitudes::Magnitudes(func::FuncOp function) {
  for (Operation &op : function.front())
    visit(&op);
}

void Magnitudes::visit(Operation *op) {
  auto copy = [&](ValueRange from, ValueRange to) {
    for (auto [source, target] : llvm::zip_equal(from, to))
      known.try_emplace(target, of(source));
  };
  if (auto group = dyn_cast<GroupOp>(op)) {
    copy(group.getInputs(), group.getBody()->getArguments());
    for (Operation &inner : group.getBody()->without_terminator())
      visit(&inner);
    return copy(group.getRoots(), group.getResults());
  }
  for (Value result : op->getResults()) {
    Magnitude magnitude = estimate(op);
    if (isFloat(result) && isa<Computation>(op))
      magnitude.size = std::min({magnitude.size, ranges.of(result).peak(), double{FLT_MAX}});
    known[result] = magnitude;
  }
}

Magnitude Magnitudes::merge(ValueRange operands) const {
  Magnitude all{.size = 0, .isData = false};
  std::optional<int> statistic;
  for (Value operand : operands) {
    Magnitude one = of(operand);
    all.isData |= one.isData;
    if (!isFloat(operand))
      continue;
    all.size = std::max(all.size, one.size);
    all.products = std::max(all.products, one.products);
    all.isNormalized |= one.isNormalized;
    all.isQuadratic |= one.isQuadratic;
    if (one.isData)
      statistic = statistic.value_or(one.statistic) == one.statistic ? one.statistic : 0;
  }
  all.statistic = statistic.value_or(0);
  return all;
}

Magnitude Magnitudes::estimate(Operation *op) {
  Value result = op->getResult(0);
  if (isConstant(result))
    return {.size = isFloat(result) ? typicalSizeOf(result) : 1, .isData = false};
  if (!isa<Computation, DispatchOp, AppendOp>(op))
    return {};
  Magnitude all = merge(op->getOperands());
  if (!isFloat(result))
    return {.size = std::min(ranges.of(result).peak(), double{kMaxElements}), .isData = all.isData};
  if (auto map = dyn_cast<MapOp>(op))
    return ofFunction(map);
  if (isa<ConvOp, MatMulOp>(op))
    return ofProduct(cast<Computation>(op));
  if (auto packed = dyn_cast<DequantizeOp>(op)) {
    // Codes spread over about a quarter of their range.
    // Levels are bytes, and nested scales have about 5 bits.
    int64_t bits = (packed.getLevels() ? 8 : packed.getBits()) + (packed.getNested() ? 5 : 0);
    all.size = std::ldexp(all.size, static_cast<int>(bits) - 2);
  } else if (isa<ReduceOp, PoolOp>(op)) {
    Definition definition = cast<Computation>(op).define();
    if (definition.combiner == Function::Add)
      all.size *= static_cast<double>(definition.reduction.count().bound());
    all.statistic = isa<ReduceOp>(op) ? 1 : 0;
  } else if (auto view = dyn_cast<ViewOp>(op)) {
    if (auto fill = dyn_cast_if_present<FloatAttr>(view.getFillAttr());
        fill && fill.getValue().isFinite())
      all.size = std::max(all.size, std::abs(fill.getValueAsDouble()));
  }
  return all;
}

Magnitude Magnitudes::ofFunction(MapOp map) {
  using enum Function;
  Value right = map.getInputs().back();
  Magnitude result = merge(map.getInputs()), a = of(map.getOperand(0)), b = of(right);
  auto normalized = [](double size) {
    return Magnitude{.size = std::min(size, 1.0), .isNormalized = true};
  };
  switch (map.getFunction()) {
  case Cast:
    if (isFloat(right))
      return result;
    if (b.isData && b.size > kLargestTellingInteger)
      return {.products = kTracedProducts + 1};
    return {.size = b.size, .isData = b.isData};
  case Add:
  case Sub:
    result.size = std::hypot(a.size, b.size);
    return result;
  case Mul:
    if (a.isData && b.isData && a.statistic + b.statistic == -1)
      return normalized(a.size * b.size);
    result.size = a.size * b.size;
    return result;
  case Div:
    if (b.isData && b.statistic == 0) {
      // The 1 + exp(-x) of a sigmoid may be large, but is also often near its least value.
      b.size = std::min(b.size, std::max(ranges.of(right).min, 1.0));
    } else if (b.isData && a.isData && a.statistic == 0) {
      return normalized(b.size > 0 ? a.size / b.size : 1);
    } else if (b.isData) {
      result.statistic = a.isData ? a.statistic : -b.statistic;
    }
    result.size = b.size > 0 ? a.size / b.size : a.size;
    return result;
  case Sqrt:
    result.size = std::sqrt(a.size);
    return result;
  case Pow:
    if (TypedAttr literal = literalOf(right); literal && a.size > 0) {
      double exponent = cast<FloatAttr>(literal).getValueAsDouble();
      result.size = std::pow(a.size, exponent);
      result.statistic *= exponent < 0 ? -1 : 1;
    }
    return result;
  case Neg:
  case Abs:
  case Max:
  case Min:
  case Select:
  case Floor:
  case Round:
    return result;
  default:
    // Precision.cpp keeps exponentials in f32 whatever their size.
    result.size = 1;
    result.isQuadratic = false;
    return result;
  }
}

Magnitude Magnitudes::ofProduct(Computation product) const {
  Magnitude input = of(product->getOperand(0)), weight = of(product->getOperand(1));
  auto terms = static_cast<double>(product.define().reduction.count().bound());
  // Rows that add up to 1, as those of a softmax do, take an average of the other operand.
  if (input.isData && weight.isData && input.isNormalized && input.size * terms < 2)
    return weight;

  Magnitude result = merge(product->getOperands());
  result.products += 1;
  result.statistic = 0;
  result.isQuadratic = input.isData && weight.isData && !result.isNormalized;
  if (!input.isData)
    std::swap(input, weight);
  double x = input.size > kMarker ? 1 : input.size, w = weight.size > kMarker ? 1 : weight.size;
  double gain = std::pow(terms, kSumGrowth) * w;
  // Deep networks without norms have had batch norm folded in, so their sizes do not keep growing.
  result.size = result.isTraced()
                    ? x * gain
                    : std::max(x * std::min(std::sqrt(terms) * w, 1.0), std::min(x, 1.0) * gain);
  return result;
}

} // namespace pumice::graph
