#include "SizeRanges.h"

#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/SortScan/SortScan.h"

namespace pumice::onnx {
namespace {

using graph::ElementRange;
using graph::Function;
using graph::mapOf;
using graph::MapOp;

ElementRange ofSum(ElementRange term, Interval count) {
  return graph::rangeOfFunction(
      Function::Mul, {term, {static_cast<double>(count.min), static_cast<double>(count.max)}},
      /*isFloat=*/true);
}

/// Returns b if `map` is the remainder a - a / b * b, and otherwise null.
Value divisorOf(MapOp map) {
  if (map.getFunction() != Function::Sub || graph::isFloat(map))
    return {};
  MapOp product = mapOf(map.getOperand(1), Function::Mul);
  MapOp quotient = product ? mapOf(product.getOperand(0), Function::Div) : nullptr;
  bool matches = quotient && quotient.getOperand(0) == map.getOperand(0) &&
                 quotient.getOperand(1) == product.getOperand(1);
  return matches ? quotient.getOperand(1) : Value();
}

bool isLiteralNaN(Value value) {
  auto real = dyn_cast_if_present<FloatAttr>(graph::literalOf(value));
  return real && real.getValue().isNaN();
}

} // namespace

ElementRange SizeRanges::fit(ElementRange range, Type type) const {
  if (type.isF32())
    return {static_cast<float>(range.min), static_cast<float>(range.max)};
  if (isa<FloatType>(type) || type.getIntOrFloatBitWidth() <= 8)
    return Ranges::fit(range, type);
  if (type.isUnsignedInteger() && range.min < 0)
    return {0, HUGE_VAL};
  return {std::floor(range.min), std::ceil(range.max)};
}

ElementRange SizeRanges::compute(Value tensor, int depth) {
  Operation *op = tensor.getDefiningOp();
  if (auto map = dyn_cast<MapOp>(op))
    return ofMap(map, depth);
  if (auto scan = dyn_cast<sort_scan::ScanOp>(op); scan && scan.getCombiner() != Function::Mul) {
    ElementRange term = find(scan.getInput(), depth);
    return scan.getCombiner() == Function::Add ? ofSum(term, {1, shapeOf(tensor)[1]}) : term;
  }
  if (auto sort = dyn_cast<sort_scan::SortOp>(op); sort && tensor == sort.getKeys())
    return find(sort.getInput(), depth);
  // Positions in the rows of the input, and counts of their elements.
  if (isa<sort_scan::SortOp, sort_scan::SearchOp>(op))
    return {0, static_cast<double>(shapeOf(op->getOperand(0))[1])};
  if (isa<graph::ReduceOp, graph::PoolOp, graph::MatMulOp, graph::ConvOp>(op)) {
    graph::Definition definition = cast<graph::Computation>(op).define();
    if (definition.combiner == Function::Add) {
      auto factors = llvm::map_to_vector(definition.accesses, [&](const graph::Access &access) {
        return find(access.source, depth);
      });
      Interval count = definition.reduction.count().range();
      return ofSum(graph::rangeOfFunction(definition.body, factors, /*isFloat=*/true),
                   {definition.accesses[0].fill ? 0 : count.min, count.max});
    }
    if (definition.combiner == Function::Mul) {
      ElementRange factor = find(op->getOperand(0), depth);
      double most = std::pow(std::max(factor.peak(), 1.0), definition.reduction.count().bound());
      return {factor.min < 0 ? -most : 0, most};
    }
    // The identity of a maximum is no size, and the run that meets it fails.
    if (graph::isExtreme(definition.combiner))
      return find(op->getOperand(0), depth);
  }
  return Ranges::compute(tensor, depth);
}

ElementRange SizeRanges::ofMap(MapOp map, int depth) {
  if (map.getFunction() == Function::Select)
    return ofChoice(map, depth);
  if (Value divisor = divisorOf(map)) {
    double most = find(divisor, depth).peak() - 1;
    ElementRange dividend = find(map.getOperand(0), depth);
    return {std::max(-most, std::min(dividend.min, 0.0)),
            std::min(most, std::max(dividend.max, 0.0))};
  }
  auto arguments =
      llvm::map_to_vector(map.getInputs(), [&](Value input) { return find(input, depth); });
  if (map.getFunction() == Function::Cast && elementTypeOf(map).isInteger(1))
    return {0, 1};
  if (map.getFunction() == Function::BitAnd)
    for (ElementRange mask : arguments)
      if (mask.min >= 0 && std::isfinite(mask.max))
        return {0, mask.max};
  return graph::rangeOfFunction(map.getFunction(), arguments, graph::isFloat(map));
}

// A selection is often a clamp, as in Where(x > 64, 64, x), or the NaN case of a Min.
ElementRange SizeRanges::ofChoice(MapOp select, int depth) {
  auto test = select.getOperand(0).getDefiningOp<MapOp>();
  bool isOrder =
      test && llvm::is_contained({Function::Less, Function::LessEqual}, test.getFunction());
  ElementRange whole{HUGE_VAL, -HUGE_VAL};
  for (int arm : {0, 1}) {
    Value chosen = select.getOperand(1 + arm);
    if (isLiteralNaN(chosen))
      continue;
    ElementRange range = find(chosen, depth);
    // In the first arm, the test's first operand is the lesser. In the other arm, its second is.
    if (isOrder && chosen == test.getOperand(arm))
      range.max = std::min(range.max, find(test.getOperand(1 - arm), depth).max);
    if (isOrder && chosen == test.getOperand(1 - arm))
      range.min = std::max(range.min, find(test.getOperand(arm), depth).min);
    if (range.min <= range.max)
      whole = {std::min(whole.min, range.min), std::max(whole.max, range.max)};
  }
  return whole.min <= whole.max ? whole : ElementRange{-HUGE_VAL, HUGE_VAL};
}

} // namespace pumice::onnx
