// Lowers 64-bit integers to pairs of 32-bit words, because phone GPUs lack wider integers:
//
//   arith.addi %a, %b : i64  ->  low = a.low + b.low,  high = a.high + b.high + carry

#include "pumice/Kernel/Builder.h"
#include "pumice/Kernel/Passes.h"

namespace pumice {
namespace {

using namespace kernel;

constexpr double kWord = 4294967296.0;

bool isInt64(Type type) { return getElementTypeOrSelf(type).isInteger(64); }

struct WordPair {
  Val low, high;

  operator Vals() const { return {low, high}; }
};

Val asBit(Val condition) { return condition.convert<arith::ExtUIOp>(condition.getBuilder().i32); }
Val zeroLike(Val word) { return word.getBuilder().constant(word.getType(), 0); }

WordPair operator+(WordPair a, WordPair b) {
  Val low = a.low + b.low;
  return {low, a.high + b.high + asBit(lessUnsigned(low, a.low))};
}

WordPair operator-(WordPair a, WordPair b) {
  return {a.low - b.low, a.high - b.high - asBit(lessUnsigned(a.low, b.low))};
}

WordPair operator*(WordPair a, WordPair b) {
  ValBuilder &k = a.low.getBuilder();
  auto lows = k.create<arith::MulUIExtendedOp>(a.low, b.low);
  return {k.wrap(lows.getLow()), k.wrap(lows.getHigh()) + a.low * b.high + a.high * b.low};
}

WordPair select(Val condition, WordPair a, WordPair b) {
  return {select(condition, a.low, b.low), select(condition, a.high, b.high)};
}

WordPair negateIf(Val condition, WordPair a) {
  return select(condition, WordPair{zeroLike(a.low), zeroLike(a.low)} - a, a);
}

Val isNegative(WordPair a) { return less(a.high, 0); }
WordPair abs(WordPair a) { return negateIf(isNegative(a), a); }

/// Compares the high words by `predicate`. If they are equal, compares the low words as unsigned.
Val compare(arith::CmpIPredicate predicate, WordPair a, WordPair b) {
  using enum arith::CmpIPredicate;
  ValBuilder &k = a.low.getBuilder();
  arith::CmpIPredicate ofLows = predicate;
  for (auto [isSigned, isUnsigned] : {std::pair(slt, ult), {sle, ule}, {sgt, ugt}, {sge, uge}})
    if (predicate == isSigned)
      ofLows = isUnsigned;
  Val lows = k.make<arith::CmpIOp>(ofLows, a.low, b.low);
  Val highs = k.make<arith::CmpIOp>(predicate, a.high, b.high);
  return select(equal(a.high, b.high), lows, highs);
}

/// Performs long division, one bit per iteration.
WordPair divideUnsigned(kernel::Builder &k, WordPair dividend, WordPair divisor) {
  Val zero = zeroLike(dividend.low);
  auto shiftIn = [](WordPair x, Val bit) {
    return WordPair{x.low << 1 | bit, x.high << 1 | shiftUnsigned(x.low, 31)};
  };
  // The quotient's bits are shifted in as the dividend's bits are shifted out.
  Vals result = k.loop(64, {dividend.low, dividend.high, zero, zero}, [&](Index, Vals state) {
    WordPair rest = shiftIn({state[2], state[3]}, shiftUnsigned(state[1], 31));
    // If a set bit was shifted out of the remainder, the remainder exceeds any divisor.
    Val fits = compare(arith::CmpIPredicate::uge, rest, divisor) | less(state[3], 0);
    WordPair digits = shiftIn({state[0], state[1]}, asBit(fits));
    rest = select(fits, rest - divisor, rest);
    return Vals{digits.low, digits.high, rest.low, rest.high};
  });
  return {result[0], result[1]};
}

WordPair divide(kernel::Builder &k, WordPair a, WordPair b) {
  return negateIf(isNegative(a) ^ isNegative(b), divideUnsigned(k, abs(a), abs(b)));
}

// Shift amounts are below 64. The bits that cross between the words are shifted in two steps,
// because a shift by 32 is undefined.
WordPair shiftLeft(WordPair a, Val amount) {
  Val within = amount & 31, low = binary<arith::ShLIOp>(a.low, within);
  Val crossing = binary<arith::ShRUIOp>(shiftUnsigned(a.low, 1), 31 - within);
  return select(less(amount, 32), WordPair{low, binary<arith::ShLIOp>(a.high, within) | crossing},
                WordPair{zeroLike(low), low});
}

template <typename Op>
WordPair shiftRight(WordPair a, Val amount) {
  Val within = amount & 31, high = binary<Op>(a.high, within);
  Val crossing = binary<arith::ShLIOp>(a.high << 1, 31 - within);
  return select(less(amount, 32), WordPair{binary<arith::ShRUIOp>(a.low, within) | crossing, high},
                WordPair{high, binary<Op>(binary<Op>(a.high, 31), 1)});
}

/// Rounds only once, by adding two parts of 24 bits, each of which a float holds exactly. A number
/// of more than 48 bits first drops its lowest 16, and keeps one sticky bit for them.
Val toFloatUnsigned(WordPair a) {
  constexpr double kPart = 1 << 24, kDropped = 1 << 16;
  Type f32 = a.low.getBuilder().f32;
  Val isShort = lessUnsigned(a.high, kDropped), sticky = asBit(notEqual(a.low << 16, 0));
  Val low = select(isShort, a.low, a.high << 16 | shiftUnsigned(a.low, 16) | sticky);
  Val high = select(isShort, a.high, shiftUnsigned(a.high, 16));
  Val upper = high << 8 | shiftUnsigned(low, 24), lower = low & (kPart - 1);
  Val sum = upper.convert<arith::UIToFPOp>(f32) * kPart + lower.convert<arith::UIToFPOp>(f32);
  return select(isShort, sum, sum * kDropped);
}

Val toFloat(WordPair a) {
  Val size = toFloatUnsigned(abs(a));
  return select(isNegative(a), -size, size);
}

WordPair fromFloat(Val x) {
  Type i32 = x.getBuilder().i32;
  Val high = floor(abs(x) * (1 / kWord)), low = abs(x) - high * kWord;
  return negateIf(less(x, 0),
                  {low.convert<arith::FPToUIOp>(i32), high.convert<arith::FPToUIOp>(i32)});
}

Val wordOf(ValBuilder &k, Attribute constant, unsigned shift) {
  auto word = [&](const APInt &value) { return value.extractBits(32, shift); };
  if (auto scalar = dyn_cast<IntegerAttr>(constant))
    return k.constant(IntegerAttr::get(k.i32, word(scalar.getValue())));
  return k.make<arith::ConstantOp>(cast<DenseElementsAttr>(constant).mapValues(k.i32, word));
}

struct SplitOp : ConversionPattern {
  SplitOp(const TypeConverter &types, MLIRContext *context)
      : ConversionPattern(types, MatchAnyOpTypeTag(), /*benefit=*/0, context) {}

  LogicalResult matchAndRewrite(Operation *op, ArrayRef<ValueRange> operands,
                                ConversionPatternRewriter &rewriter) const override {
    kernel::Builder k(rewriter, op->getParentOfType<func::FuncOp>());
    Vals words = split(k, op, operands);
    if (words.empty())
      return failure();
    rewriter.replaceOpWithMultiple(op, {SmallVector<Value>(words.begin(), words.end())});
    return success();
  }

  static Vals split(kernel::Builder &k, Operation *op, ArrayRef<ValueRange> operands) {
    // An operand that is not i64 serves as both the low and the high word.
    SmallVector<WordPair> x;
    for (ValueRange words : operands)
      x.push_back({k.wrap(words.front()), k.wrap(words.back())});
    auto wordByWord = [&](auto) -> Vals {
      Type type = k.wrap(op->getResult(0)).typeWith(k.i32);
      return llvm::map_to_vector(std::array{&WordPair::low, &WordPair::high}, [&](auto word) {
        auto inputs = llvm::map_to_vector(x, [&](WordPair each) -> Value { return each.*word; });
        OperationState state(op->getLoc(), op->getName(), inputs, type, op->getAttrs());
        return k.wrap(k.getOpBuilder().create(state)->getResult(0));
      });
    };
    auto shiftsByWord = [&] {
      APInt bits;
      return matchPattern(op->getOperand(1), m_ConstantInt(&bits)) && bits == 32;
    };
    auto narrow = [&](Val word, Type element) {
      return element == k.i32 ? word : word.convert<arith::TruncIOp>(element);
    };
    using enum arith::CmpIPredicate;
    return TypeSwitch<Operation *, Vals>(op)
        .Case<arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::SelectOp, vector::BroadcastOp,
              vector::ExtractOp, vector::FromElementsOp>(wordByWord)
        .Case([&](arith::ConstantOp constant) {
          return Vals{wordOf(k, constant.getValue(), 0), wordOf(k, constant.getValue(), 32)};
        })
        .Case([&](arith::AddIOp) { return x[0] + x[1]; })
        .Case([&](arith::SubIOp) { return x[0] - x[1]; })
        .Case([&](arith::MulIOp) { return x[0] * x[1]; })
        .Case([&](arith::DivSIOp) { return divide(k, x[0], x[1]); })
        .Case([&](arith::DivUIOp) { return divideUnsigned(k, x[0], x[1]); })
        .Case([&](arith::MaxUIOp) { return select(compare(ult, x[0], x[1]), x[1], x[0]); })
        .Case([&](arith::MinUIOp) { return select(compare(ult, x[0], x[1]), x[0], x[1]); })
        .Case([&](math::AbsIOp) { return abs(x[0]); })
        .Case([&](arith::MaxSIOp) { return select(compare(slt, x[0], x[1]), x[1], x[0]); })
        .Case([&](arith::MinSIOp) { return select(compare(slt, x[0], x[1]), x[0], x[1]); })
        .Case([&](arith::CmpIOp cmp) { return Vals{compare(cmp.getPredicate(), x[0], x[1])}; })
        .Case([&](arith::ShLIOp) {
          return shiftsByWord() ? WordPair{zeroLike(x[0].low), x[0].low}
                                : shiftLeft(x[0], x[1].low);
        })
        .Case([&](arith::ShRUIOp) {
          return shiftsByWord() ? WordPair{x[0].high, zeroLike(x[0].low)}
                                : shiftRight<arith::ShRUIOp>(x[0], x[1].low);
        })
        .Case([&](arith::ShRSIOp) { return shiftRight<arith::ShRSIOp>(x[0], x[1].low); })
        .Case([&](arith::UIToFPOp) { return Vals{toFloatUnsigned(x[0])}; })
        .Case([&](arith::ExtSIOp) { return WordPair{x[0].low, x[0].low >> 31}; })
        .Case([&](arith::ExtUIOp) {
          Val low = elementTypeOf(x[0].low) == k.i1 ? asBit(x[0].low) : x[0].low;
          return WordPair{low, zeroLike(low)};
        })
        .Case([&](arith::TruncIOp cast) { return Vals{narrow(x[0].low, elementTypeOf(cast))}; })
        .Case([&](arith::SIToFPOp) { return Vals{toFloat(x[0])}; })
        .Case<arith::FPToSIOp, arith::FPToUIOp>([&](auto) { return fromFloat(x[0].low); })
        .Default(Vals());
  }
};

WalkResult stopAtInt64(Operation *op) {
  return success(llvm::none_of(op->getOperandTypes(), isInt64) &&
                 llvm::none_of(op->getResultTypes(), isInt64));
}

} // namespace

LogicalResult splitInt64(func::FuncOp function, const CompileOptions &) {
  if (!function.walk(stopAtInt64).wasInterrupted())
    return success();
  TypeConverter types;
  types.addConversion([](Type type, SmallVectorImpl<Type> &words) {
    Type i32 = IntegerType::get(type.getContext(), 32);
    auto vector = dyn_cast<VectorType>(type);
    if (isInt64(type) && !isa<MemRefType>(type))
      words.append(2, vector ? vector.clone(i32) : i32);
    else
      words.push_back(type);
    return success();
  });
  ConversionTarget target(*function.getContext());
  target.markUnknownOpDynamicallyLegal([&](Operation *op) { return types.isLegal(op); });
  RewritePatternSet patterns(function.getContext());
  patterns.add<SplitOp>(types, function.getContext());
  scf::populateSCFStructuralTypeConversions(types, patterns);
  return applyFullConversion(function, target, std::move(patterns));
}

} // namespace pumice
