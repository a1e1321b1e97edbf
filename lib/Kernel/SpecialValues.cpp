// arith.maximumf %x, %c  ->  select(isNaN(x), x, maxnumf(x, c))
// arith.subf %x, %x      ->  select(isFinite(x), 0, NaN)
//
// SPIR-V's extremes pass over a NaN, and a driver may take x - x and x * 0 for 0, and x / x for 1.
// Unless the target has SpecialFloats, its driver may also assume that no float is NaN or infinite.
// Tests for those, and selections of them, then work on the floats' bits, of which it can assume
// nothing.
//
// For Workaround::ScalarMinMax, the minimum and the maximum of vectors are taken component by
// component.

#include "pumice/Kernel/Passes.h"
#include "pumice/Kernel/Val.h"
#include "pumice/Target/Workarounds.h"

namespace pumice {
namespace {

using namespace kernel;

constexpr int32_t kInfinityBits = 0x7f800000, kNaNBits = 0x7fc00000;

Val bitsOf(Val x) { return x.convert<arith::BitcastOp>(x.getBuilder().i32); }
Val floatOf(Val bits) { return bits.convert<arith::BitcastOp>(bits.getBuilder().f32); }
Val magnitudeOf(Val x) { return bitsOf(x) & INT32_MAX; }
Val isFinite(Val x) { return less(magnitudeOf(x), kInfinityBits); }

std::optional<double> numberOf(Value value) {
  APFloat number(0.0F);
  if (!matchPattern(value, m_ConstantFloat(&number)))
    return std::nullopt;
  return number.convertToDouble();
}

/// A scalar beside a vector gets a broadcast for each use.
Value beforeBroadcast(Value value) {
  auto broadcast = value.getDefiningOp<vector::BroadcastOp>();
  return broadcast ? broadcast.getSource() : value;
}

bool hasOneOperandTwice(Operation *op) {
  return beforeBroadcast(op->getOperand(0)) == beforeBroadcast(op->getOperand(1));
}

/// A value, and whether it is negated.
std::pair<Value, bool> beforeNegations(Value value, bool isNegated) {
  value = beforeBroadcast(value);
  if (auto negation = value.getDefiningOp<arith::NegFOp>())
    return beforeNegations(negation.getOperand(), !isNegated);
  if (auto product = value.getDefiningOp<arith::MulFOp>();
      product && numberOf(product.getRhs()) == -1.0)
    return beforeNegations(product.getLhs(), !isNegated);
  return {value, isNegated};
}

/// Whether a sum or a difference is x - x, however that is spelled.
bool cancels(Operation *op) {
  return beforeNegations(op->getOperand(0), false) ==
         beforeNegations(op->getOperand(1), isa<arith::AddFOp>(op));
}

/// Whether the value is a boolean as a number. Mesa turns a product with one into a selection.
bool isIndicator(Value value) {
  Operation *op = value.getDefiningOp();
  if (isa_and_present<vector::BroadcastOp, arith::SIToFPOp, arith::UIToFPOp>(op))
    return isIndicator(op->getOperand(0));
  return isa_and_present<arith::SelectOp>(op) && matchPattern(op->getOperand(1), m_Constant()) &&
         matchPattern(op->getOperand(2), m_Constant());
}

bool isExtreme(Operation *op) { return isa_and_present<arith::MaximumFOp, arith::MinimumFOp>(op); }

/// The x of an extreme of x and a constant other than NaN, or else null.
Value boundedBy(Operation *op) {
  for (unsigned side = 0; isExtreme(op) && side < 2; ++side)
    if (std::optional<double> bound = numberOf(op->getOperand(side)); bound && !std::isnan(*bound))
      return op->getOperand(1 - side);
  return {};
}

class Rewriter {
public:
  Rewriter(Operation *op, bool byBits)
      : op(op), builder(op), k(builder, op->getLoc()), byBits(byBits) {}

  /// Null if the op can stay.
  Value run() {
    return TypeSwitch<Operation *, Val>(op)
        .Case<arith::MaximumFOp, arith::MinimumFOp>([&](auto) { return extreme(); })
        .Case<arith::AddFOp, arith::SubFOp>(
            [&](auto) { return cancels(op) ? zeroIfFinite(operand(0), 0) : Val(); })
        .Case([&](arith::DivFOp) { return hasOneOperandTwice(op) ? ratioToItself() : quotient(); })
        .Case([&](arith::MulFOp) { return product(); })
        .Case([&](arith::CmpFOp compare) {
          return byBits ? comparison(compare.getPredicate()) : Val();
        })
        .Case([&](arith::SelectOp) { return byBits ? selection() : Val(); })
        .Default(Val());
  }

private:
  Val operand(unsigned number) { return k.wrap(op->getOperand(number)); }

  Val isNaN(Val x) const { return byBits ? less(kInfinityBits, magnitudeOf(x)) : notEqual(x, x); }

  Val zeroIfFinite(Val x, Operand zeroBits) {
    return floatOf(select(isFinite(x), zeroBits, k.constant(x.typeWith(k.i32), kNaNBits)));
  }

  Val ratioToItself() {
    Val x = operand(0);
    return zeroIfFinite(select(equal(x, 0), floatOf(bitsOf(x) | kNaNBits), x), 0) + 1;
  }

  /// NVIDIA's driver takes x * c / c for x, even where the product overflows.
  Val quotient() {
    Val dividend = operand(0), divisor = operand(1);
    std::optional<double> number = numberOf(divisor);
    auto scaled = dividend.getDefiningOp<arith::MulFOp>();
    if (!byBits || !scaled || !number || !std::isnormal(*number) ||
        numberOf(scaled.getRhs()) != number)
      return {};
    Val special = bitsOf(dividend) ^ (*number < 0 ? INT32_MIN : 0);
    return floatOf(select(isFinite(dividend), bitsOf(dividend / divisor), special));
  }

  Val product() {
    for (unsigned side : {0, 1}) {
      Val x = operand(1 - side), factor = operand(side);
      if (numberOf(factor) == 0.0)
        return zeroIfFinite(x, (bitsOf(x) ^ bitsOf(factor)) & INT32_MIN);
      if (byBits && op->hasAttr(kExact) && isIndicator(factor) && !numberOf(x))
        return floatOf(
            select(isFinite(x) | notEqual(factor, 0), bitsOf(exactly(x * factor)), kNaNBits));
    }
    return {};
  }

  /// An extreme that passes over a NaN. If it is one of a chain of bounds, as in Clip, so do those
  /// before it, and `source` becomes what the first one bounds.
  Val withoutNaN(Operation *extreme, Val &source) {
    Vals both = {k.wrap(extreme->getOperand(0)), k.wrap(extreme->getOperand(1))};
    if (Value bounded = boundedBy(extreme)) {
      source = k.wrap(bounded);
      if (Operation *inner = bounded.getDefiningOp(); boundedBy(inner))
        both[both[0] == bounded ? 0 : 1] = withoutNaN(inner, source);
    }
    return isa<arith::MaximumFOp>(extreme) ? max(both[0], both[1]) : min(both[0], both[1]);
  }

  Val extreme() {
    Val source, number = withoutNaN(op, source);
    // No integer stands for NaN, so quantization need not carry it.
    if (llvm::all_of(op->getUsers(), llvm::IsaPred<arith::FPToSIOp, arith::FPToUIOp>))
      return number;
    if (!source) {
      Val isLost = isNaN(operand(0)) | isNaN(operand(1));
      return floatOf(select(isLost, kNaNBits, bitsOf(number)));
    }
    // For ReLU, one comparison does: as signed integers, only the negative numbers are at or below
    // minus infinity.
    bool isRelu = isa<arith::MaximumFOp>(op) && source == boundedBy(op) &&
                  llvm::any_of(op->getOperands(), [](Value each) { return numberOf(each) == 0.0; });
    if (isRelu)
      return select(lessEqual(bitsOf(source), INT32_MIN | kInfinityBits), 0, source);
    return select(isNaN(source), source, number);
  }

  /// Of a float with itself, or with an infinity.
  Val comparison(arith::CmpFPredicate predicate) {
    using enum arith::CmpFPredicate;
    auto isInfinite = [](Value each) { return std::isinf(numberOf(each).value_or(0)); };
    bool isTwice = hasOneOperandTwice(op);
    if (!llvm::is_contained({OEQ, UNE, OLT, OLE}, predicate) ||
        (!isTwice && llvm::none_of(op->getOperands(), isInfinite)))
      return {};
    Val a = operand(0), b = operand(1), x = isInfinite(a) ? b : a;
    Val isNumber = lessEqual(magnitudeOf(x), kInfinityBits);
    Val isSame = isTwice ? isNumber : equal(bitsOf(a), bitsOf(b));
    if (predicate == OEQ || predicate == UNE)
      return predicate == OEQ ? isSame : isSame ^ 1;
    // Unless they are the same, any number is in order with an infinity on its own side.
    if (isTwice || (numberOf(a) != -HUGE_VAL && numberOf(b) != HUGE_VAL))
      return predicate == OLE ? isSame : k.constant(isSame.getType(), 0);
    return predicate == OLE ? isNumber : isNumber ^ isSame;
  }

  /// Of a mask, for instance. A driver that takes floats for finite could drop it.
  Val selection() {
    auto isSpecial = [](Value each) { return !std::isfinite(numberOf(each).value_or(0)); };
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

LogicalResult keepSpecialValues(ModuleOp module, const CompileOptions &options) {
  bool byBits = !hasFeature(options.target, schema::Feature::SpecialFloats);
  bool splitsComponents = needsWorkaround(options.target, Workaround::ScalarMinMax);
  return forEachKernel(module, [&](func::FuncOp function) {
    SmallVector<Operation *> ops;
    function.walk([&](Operation *op) {
      if (isExtreme(op) || isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp,
                               arith::CmpFOp, arith::SelectOp>(op))
        ops.push_back(op);
    });
    // The last bound of a chain has to find those before it as they were.
    for (Operation *op : llvm::reverse(ops)) {
      if (Value replacement = Rewriter(op, byBits).run()) {
        op->getResult(0).replaceAllUsesWith(replacement);
        op->erase();
      }
    }
    if (splitsComponents)
      function.walk([](Operation *op) {
        TypeSwitch<Operation *>(op).Case<arith::MaxNumFOp, arith::MinNumFOp>(
            [](auto extreme) { splitComponents(extreme); });
      });
    return success();
  });
}

} // namespace pumice
