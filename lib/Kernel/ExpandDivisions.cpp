// Divides small indices by constants with one multiplication and a shift:
//
//   %x / 7, for %x below 500  ->  %x * 293 >> 11
//
// A driver does not know the range of %x, so it takes the upper half of a 64-bit product. An Adreno
// multiplies only 16 bits at a time, and needs a dozen instructions for that.

#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Kernel/Builder.h"
#include "pumice/Kernel/Passes.h"
#include "pumice/Target/Workarounds.h"

namespace pumice {
namespace {

using namespace kernel;

/// Finds the intervals of index values. It is empty for a value that may not fit 31 bits.
class IndexRanges {
public:
  using Range = std::optional<Interval>;

  explicit IndexRanges(kernel::Builder &k) : k(k) {}

  Range of(Value value) {
    if (auto found = known.find(value); found != known.end())
      return found->second;
    Range range = infer(value);
    bool fits = range && std::max(-range->min, range->max) < graph::kMaxElements;
    return known[value] = fits ? range : std::nullopt;
  }

private:
  Range infer(Value value) {
    Operation *op = value.getDefiningOp();
    if (!isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::DivUIOp,
                         arith::RemUIOp>(op))
      return k.space.range(k.variable(value));
    Range a = of(op->getOperand(0)), b = of(op->getOperand(1));
    if (isa<arith::RemUIOp>(op))
      return b && b->min > 0 ? Range({0, b->max - 1}) : std::nullopt;
    if (!a || !b)
      return std::nullopt;
    if (isa<arith::AddIOp>(op))
      return Interval{a->min + b->min, a->max + b->max};
    if (isa<arith::SubIOp>(op))
      return Interval{a->min - b->max, a->max - b->min};
    if (isa<arith::DivUIOp>(op))
      return a->min >= 0 && b->min > 0 ? Range({0, a->max / b->min}) : std::nullopt;
    auto [min, max] =
        std::minmax({a->min * b->min, a->min * b->max, a->max * b->min, a->max * b->max});
    return Interval{min, max};
  }

  kernel::Builder &k;
  DenseMap<Value, Range> known;
};

/// Stands for x * multiplier >> shift.
struct Reciprocal {
  int64_t multiplier;
  int shift;
};

/// Returns the smallest reciprocal that is exact from 0 to `largest`, if its products fit 31 bits.
/// Rounding it up adds x * excess / 2^shift to the dividend, which must stay below 1.
std::optional<Reciprocal> findReciprocal(int64_t divisor, int64_t largest) {
  for (int shift : llvm::seq(31)) {
    int64_t power = int64_t{1} << shift, multiplier = ceilDiv(power, divisor);
    if (largest * multiplier > INT32_MAX)
      break;
    if (int64_t excess = multiplier * divisor - power; largest * excess < power)
      return Reciprocal{multiplier, shift};
  }
  return std::nullopt;
}

} // namespace

LogicalResult expandDivisions(func::FuncOp function, const CompileOptions &options) {
  if (!needsWorkaround(options.target, Workaround::ShortDivisions))
    return success();
  OpBuilder builder(function);
  kernel::Builder k(builder, function);
  IndexRanges ranges(k);
  SmallVector<std::tuple<Operation *, int64_t, Reciprocal>> divisions;
  function.walk([&](Operation *op) {
    if (!isa<arith::DivUIOp, arith::RemUIOp>(op) || !op->getResult(0).getType().isIndex())
      return;
    int64_t divisor = getConstantIntValue(op->getOperand(1)).value_or(0);
    if (divisor <= 0 || llvm::isPowerOf2_64(divisor))
      return;
    if (IndexRanges::Range range = ranges.of(op->getOperand(0)); range && range->min >= 0)
      if (std::optional<Reciprocal> reciprocal = findReciprocal(divisor, range->max))
        divisions.emplace_back(op, divisor, *reciprocal);
  });
  for (auto [op, divisor, reciprocal] : divisions) {
    builder.setInsertionPoint(op);
    Val x = k.wrap(op->getOperand(0));
    Val quotient = shiftUnsigned(x * static_cast<double>(reciprocal.multiplier), reciprocal.shift);
    op->getResult(0).replaceAllUsesWith(
        isa<arith::DivUIOp>(op) ? quotient : x - quotient * static_cast<double>(divisor));
    op->erase();
  }
  return success();
}

} // namespace pumice
