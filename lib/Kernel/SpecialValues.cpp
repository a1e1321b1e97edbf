// Preserves IEEE behaviour for NaN and infinities where SPIR-V or a driver would lose it:
//
//   arith.maximumf %x, %c  ->  select(isNaN(x), x, maxnumf(x, c))
//   arith.subf %x, %x      ->  select(isFinite(x), 0, NaN)
//
// SPIR-V's NMin and NMax ignore a NaN operand, and a driver may fold x - x and x * 0 to 0, and
// x / x to 1. Unless the target has SpecialFloats, its driver may also assume that no float is NaN
// or infinite. Tests for those values, and selects of them, then work on the integer bits, about
// which the driver can assume nothing.
//
// For Workaround::ScalarMinMax, this pass also splits the min and max of vectors into components.

#include "pumice/Kernel/Narrow.h"
#include "pumice/Kernel/Passes.h"
#include "pumice/Target/Workarounds.h"

namespace pumice {
namespace {

using namespace kernel;

constexpr int32_t kInfinityBits = 0x7f800000, kNaNBits = 0x7fc00000;

Val magnitudeOf(Val x) { return bitsOf(x) & INT32_MAX; }
Val isFinite(Val x) { return less(magnitudeOf(x), kInfinityBits); }

std::optional<double> constantValueOf(Value value) {
  APFloat number(0.0F);
  if (!matchPattern(value, m_ConstantFloat(&number)))
    return std::nullopt;
  return number.convertToDouble();
}

/// Looks through a broadcast. Each use of a scalar with a vector gets a broadcast of its own, which
/// would hide that two operands are the same.
Value stripBroadcast(Value value) {
  auto broadcast = value.getDefiningOp<vector::BroadcastOp>();
  return broadcast ? broadcast.getSource() : value;
}

bool hasOneOperandTwice(Operation *op) {
  return stripBroadcast(op->getOperand(0)) == stripBroadcast(op->getOperand(1));
}

/// Looks through negations. Returns the underlying value, and `isNegated` flipped once for each.
std::pair<Value, bool> stripNegations(Value value, bool isNegated) {
  value = stripBroadcast(value);
  if (auto negation = value.getDefiningOp<arith::NegFOp>())
    return stripNegations(negation.getOperand(), !isNegated);
  if (auto product = value.getDefiningOp<arith::MulFOp>();
      product && constantValueOf(product.getRhs()) == -1.0)
    return stripNegations(product.getLhs(), !isNegated);
  return {value, isNegated};
}

/// Returns whether an addition or subtraction computes x - x in any form, such as x + -x.
bool cancels(Operation *op) {
  return stripNegations(op->getOperand(0), false) ==
         stripNegations(op->getOperand(1), isa<arith::AddFOp>(op));
}

/// Returns whether `value` is a boolean converted to a number. Mesa turns a multiplication by such
/// a value into a select, which loses the NaN of infinity * 0.
bool isIndicator(Value value) {
  Operation *op = value.getDefiningOp();
  if (isa_and_present<vector::BroadcastOp, arith::SIToFPOp, arith::UIToFPOp>(op))
    return isIndicator(op->getOperand(0));
  return isa_and_present<arith::SelectOp>(op) && matchPattern(op->getOperand(1), m_Constant()) &&
         matchPattern(op->getOperand(2), m_Constant());
}

bool isMinOrMax(Operation *op) { return isa_and_present<arith::MaximumFOp, arith::MinimumFOp>(op); }

/// If `op` is the min or max of some x and a constant other than NaN, returns x. Otherwise returns
/// null.
Value clampedOperand(Operation *op) {
  for (unsigned side = 0; isMinOrMax(op) && side < 2; ++side)
    if (std::optional<double> bound = constantValueOf(op->getOperand(side));
        bound && !std::isnan(*bound))
      return op->getOperand(1 - side);
  return {};
}

/// Returns whether the op's result is only converted to integers, perhaps after it is rounded or
/// given an upper bound.
bool becomesInteger(Operation *op) {
  return llvm::all_of(op->getUsers(), [](Operation *user) {
    return isa<arith::FPToSIOp, arith::FPToUIOp>(user) ||
           (isa<math::RoundEvenOp, arith::MinNumFOp>(user) && becomesInteger(user));
  });
}

class SpecialValueRewriter {
public:
  SpecialValueRewriter(Operation *op, bool byBits)
      : op(op), builder(op), k(builder, op->getLoc()), byBits(byBits) {}

  /// Returns the replacement for the op's result, or null if the op can stay.
  Value run() {
    return TypeSwitch<Operation *, Val>(op)
        .Case<arith::MaximumFOp, arith::MinimumFOp>([&](auto) { return rewriteMinOrMax(); })
        .Case<arith::AddFOp, arith::SubFOp>(
            [&](auto) { return cancels(op) ? zeroIfFinite(operand(0), 0) : Val(); })
        .Case([&](arith::DivFOp) {
          return hasOneOperandTwice(op) ? rewriteSelfDivision() : rewriteDivision();
        })
        .Case([&](arith::MulFOp) { return rewriteMultiplication(); })
        .Case([&](arith::CmpFOp compare) {
          return byBits ? rewriteComparison(compare.getPredicate()) : Val();
        })
        .Case([&](arith::SelectOp) { return byBits ? rewriteSelect() : Val(); })
        .Default(Val());
  }

private:
  Val operand(unsigned number) { return k.wrap(op->getOperand(number)); }

  Val isNaN(Val x) const { return byBits ? less(kInfinityBits, magnitudeOf(x)) : notEqual(x, x); }

  Val zeroIfFinite(Val x, Operand zeroBits) {
    return floatOf(select(isFinite(x), zeroBits, k.constant(x.typeWith(k.i32), kNaNBits)));
  }

  Val rewriteSelfDivision() {
    Val x = operand(0);
    return zeroIfFinite(select(equal(x, 0), floatOf(bitsOf(x) | kNaNBits), x), 0) + 1;
  }

  /// Rewrites x * c / c, which NVIDIA's driver folds to x even where x * c overflows.
  Val rewriteDivision() {
    Val dividend = operand(0), divisor = operand(1);
    std::optional<double> number = constantValueOf(divisor);
    auto scaled = dividend.getDefiningOp<arith::MulFOp>();
    if (!byBits || !scaled || !number || !std::isnormal(*number) ||
        constantValueOf(scaled.getRhs()) != number)
      return {};
    Val special = bitsOf(dividend) ^ (*number < 0 ? INT32_MIN : 0);
    return floatOf(select(isFinite(dividend), bitsOf(dividend / divisor), special));
  }

  Val rewriteMultiplication() {
    for (unsigned side : {0, 1}) {
      Val x = operand(1 - side), factor = operand(side);
      if (constantValueOf(factor) == 0.0)
        return zeroIfFinite(x, (bitsOf(x) ^ bitsOf(factor)) & INT32_MIN);
      if (byBits && op->hasAttr(kExact) && isIndicator(factor) && !constantValueOf(x))
        return floatOf(
            select(isFinite(x) | notEqual(factor, 0), bitsOf(exactly(x * factor)), kNaNBits));
    }
    return {};
  }

  /// Rebuilds a min or max in the form that ignores NaN. For a chain of constant bounds, as in
  /// Clip, it rebuilds the whole chain, and sets `source` to the chain's input so that one NaN test
  /// is enough.
  Val withoutNaN(Operation *extreme, Val &source) {
    Vals both = {k.wrap(extreme->getOperand(0)), k.wrap(extreme->getOperand(1))};
    if (Value bounded = clampedOperand(extreme)) {
      source = k.wrap(bounded);
      if (Operation *inner = bounded.getDefiningOp(); clampedOperand(inner))
        both[both[0] == bounded ? 0 : 1] = withoutNaN(inner, source);
    }
    return isa<arith::MaximumFOp>(extreme) ? max(both[0], both[1]) : min(both[0], both[1]);
  }

  Val rewriteMinOrMax() {
    Val source, number = withoutNaN(op, source);
    // Integers have no NaN, so a clamp before quantization need not propagate it.
    if (becomesInteger(op))
      return number;
    if (!source) {
      Val a = operand(0), b = operand(1);
      Val isAnyNaN =
          byBits ? less(kInfinityBits, max(magnitudeOf(a), magnitudeOf(b))) : isNaN(a) | isNaN(b);
      return floatOf(select(isAnyNaN, kNaNBits, bitsOf(number)));
    }
    // ReLU needs just one comparison. As signed integers, the bits of the negative floats other
    // than NaN are exactly those at or below the bits of minus infinity.
    bool isRelu =
        isa<arith::MaximumFOp>(op) && source == clampedOperand(op) &&
        llvm::any_of(op->getOperands(), [](Value each) { return constantValueOf(each) == 0.0; });
    if (isRelu)
      return select(lessEqual(bitsOf(source), INT32_MIN | kInfinityBits), 0, source);
    return select(isNaN(source), source, number);
  }

  /// Rewrites a comparison of a float with itself or with an infinity.
  Val rewriteComparison(arith::CmpFPredicate predicate) {
    using enum arith::CmpFPredicate;
    auto isInfinite = [](Value each) { return std::isinf(constantValueOf(each).value_or(0)); };
    bool isTwice = hasOneOperandTwice(op);
    if (!llvm::is_contained({OEQ, UNE, OLT, OLE}, predicate) ||
        (!isTwice && llvm::none_of(op->getOperands(), isInfinite)))
      return {};
    Val a = operand(0), b = operand(1), x = isInfinite(a) ? b : a;
    Val isNumber = lessEqual(magnitudeOf(x), kInfinityBits);
    Val isSame = isTwice ? isNumber : equal(bitsOf(a), bitsOf(b));
    if (predicate == OEQ || predicate == UNE)
      return predicate == OEQ ? isSame : isSame ^ 1;
    // Every other number x satisfies -inf < x and x < inf. The reverse comparisons can hold only
    // if the operands are equal.
    if (isTwice || (constantValueOf(a) != -HUGE_VAL && constantValueOf(b) != HUGE_VAL))
      return predicate == OLE ? isSame : k.constant(isSame.getType(), 0);
    return predicate == OLE ? isNumber : isNumber ^ isSame;
  }

  /// Rewrites a select of an infinity or NaN, such as an attention mask. A driver that assumes
  /// finite floats could drop the select.
  Val rewriteSelect() {
    auto isSpecial = [](Value each) { return !std::isfinite(constantValueOf(each).value_or(0)); };
    if (llvm::none_of(op->getOperands(), isSpecial))
      return {};
    return floatOf(select(operand(0), bitsOf(operand(1)), bitsOf(operand(2))));
  }

  Operation *op;
  OpBuilder builder;
  ValBuilder k;
  bool byBits;
};

template <typename Op>
void splitComponents(Op op) {
  if (!isa<VectorType>(op.getType()))
    return;
  OpBuilder builder(op);
  ValBuilder k(builder, op.getLoc());
  Val a = k.wrap(op.getLhs()), b = k.wrap(op.getRhs());
  op.replaceAllUsesWith(Value(k.vector(
      sizeOf(a), [&](int64_t component) { return binary<Op>(a[component], b[component]); })));
  op.erase();
}

} // namespace

LogicalResult keepSpecialValues(func::FuncOp function, const CompileOptions &options) {
  bool byBits = !hasFeature(options.target, schema::Feature::SpecialFloats);
  SmallVector<Operation *> ops;
  function.walk([&](Operation *op) { ops.push_back(op); });
  // Go in reverse, so that the last bound of a chain finds the earlier ones unchanged.
  for (Operation *op : llvm::reverse(ops)) {
    if (Value replacement = SpecialValueRewriter(op, byBits).run()) {
      op->getResult(0).replaceAllUsesWith(replacement);
      op->erase();
    }
  }
  if (needsWorkaround(options.target, Workaround::ScalarMinMax))
    function.walk([](Operation *op) {
      TypeSwitch<Operation *>(op).Case<arith::MaxNumFOp, arith::MinNumFOp>(
          [](auto extreme) { splitComponents(extreme); });
    });
  return success();
}

} // namespace pumice
