// Where a device has integer dot products, products of 8-bit tensors multiply four pairs at a time:
//
//   matmul(a - za, dequantize(w, s, zw))
//     ->  (matmul(words of a, w ^ 0x80808080) {bytes} - corrections for za and zw) * s
//
// The left bytes are unsigned and the right ones signed, which Adreno GPUs accelerate too. The
// usual symmetric weights then need no correction, and that for za is a constant. For a driver that
// accelerates only signed bytes, the left ones and za are taken less 128.

#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/Constants/Constants.h"
#include "pumice/Graph/IR/Builder.h"
#include "pumice/Graph/Passes.h"
#include "pumice/Target/Preferences.h"
#include "pumice/Target/Workarounds.h"

namespace pumice {
namespace {

using namespace graph;

constexpr int64_t kBytesPerWord = 4;
constexpr double kSignBit = 128, kEachByte = 0x01010101;
/// A sum of this many products of bytes fits i32. One that stands for floats must not wrap around.
constexpr int64_t kMaxTerms = 1 << 15;

/// The one element that a tensor repeats, or null. Casts to i32 are left out.
Value matchSingle(graph::Builder &g, Value value) {
  if (TypedAttr literal = literalOf(value))
    return g.scalar(literal);
  if (extentsOf(value).count() == 1)
    return g.reshape(value, {});
  MapOp cast = mapOf(value, Function::Cast);
  if (value.getDefiningOp<BroadcastOp>() || (cast && elementTypeOf(cast) == g.i32))
    return matchSingle(g, value.getDefiningOp()->getOperand(0));
  return {};
}

/// (bytes - zero) * scale, as the importer writes it. The zero is in i32, and the scale may be
/// null.
struct Activation {
  Tensor bytes, zero, scale;
};

std::optional<Activation> matchActivation(graph::Builder &g, Value value) {
  Activation found;
  if (isFloat(value)) {
    MapOp product = mapOf(value, Function::Mul);
    MapOp cast = product ? mapOf(product.getOperand(0), Function::Cast) : MapOp();
    if (!cast || elementTypeOf(value) != g.f32 || extentsOf(cast) != extentsOf(value))
      return std::nullopt;
    found.scale = g.wrap(matchSingle(g, product.getOperand(1)));
    value = cast.getOperand(0);
    if (!found.scale)
      return std::nullopt;
  }
  Extents extents = extentsOf(value);
  Value zero = g.scalar(g.i32, 0);
  if (MapOp difference = mapOf(value, Function::Sub)) {
    zero = matchSingle(g, difference.getOperand(1));
    value = difference.getOperand(0);
  }
  MapOp cast = mapOf(value, Function::Cast);
  if (!zero || !cast || elementTypeOf(cast) != g.i32 ||
      !elementTypeOf(cast.getOperand(0)).isInteger(8) || extentsOf(cast.getOperand(0)) != extents)
    return std::nullopt;
  found.bytes = g.wrap(cast.getOperand(0));
  found.zero = g.cast(zero, g.i32);
  return found;
}

/// Turns each unsigned byte of the words into the signed one that is 128 less.
Tensor flipSigns(Tensor words) {
  return graph::apply(Function::BitXor, {words, kSignBit * kEachByte});
}

class ProductRewriter {
public:
  ProductRewriter(graph::Builder &g, Operation *op, bool signsInput)
      : g(g), op(op), conv(dyn_cast<ConvOp>(op)), result(op->getResult(0)), signsInput(signsInput) {
  }

  /// Null if the product is not of that form.
  Value run() {
    std::optional<Activation> x =
        matchWeight() ? matchActivation(g, op->getOperand(0)) : std::nullopt;
    if (!x)
      return {};
    double offset = x->bytes.element().isUnsignedInteger() ? 0 : kSignBit;
    Coding coding{8, conv ? 1 : x->bytes.rank() - 1, Shape(x->bytes.rank(), 1)};
    Tensor zero = x->zero + offset;
    Tensor words = g.quantize(x->bytes, g.scalar(g.f32, 1), g.scalar(g.f32, offset), coding);
    if (signsInput) {
      words = flipSigns(words);
      zero = zero - kSignBit;
    }
    words = padded(words, zero);
    if (!words)
      return {};

    Tensor stored = flipSigns(g.wrap(weight.getInput()));
    Tensor sums = multiply(words, isTransposed ? g.transpose(stored, {1, 0}) : stored);
    if (!isLiteral(zero, 0))
      sums = sums - zero * perChannel(sumWeights());
    if (!isLiteral(weight.getZeros(), kSignBit))
      sums = sums - (sumWindows(words) - zero * static_cast<double>(countTerms())) *
                        (g.cast(perChannel(weight.getZeros()), g.i32) - kSignBit);
    if (!x->scale)
      return sums;
    return g.cast(sums, g.f32) * (x->scale * g.cast(perChannel(weight.getScales()), g.f32));
  }

private:
  /// Whether the right operand has bytes in whole words along the depth, and no more scales and
  /// zeros than the result has channels.
  bool matchWeight() {
    Value right = op->getOperand(1);
    auto transpose = right.getDefiningOp<TransposeOp>();
    isTransposed = !conv && transpose && transpose.getOrder().equals({1, 0});
    weight = (isTransposed ? transpose.getInput() : right).getDefiningOp<DequantizeOp>();
    channelAxis = conv || isTransposed ? 0 : 1;
    if (!weight || (!conv && rankOf(weight) != 2) || weight.getBits() != 8 ||
        weight.getCodesPerWord() != kBytesPerWord || weight.getAxis() != 1 - channelAxis ||
        shapeOf(weight)[weight.getAxis()] % kBytesPerWord != 0 ||
        !llvm::all_of(weight->getOperands(), isConstant))
      return false;
    auto isPerChannel = [&](Value each) {
      return sizeOf(each) == 1 ||
             (sizeOf(each) == countChannels() && shapeOf(each)[channelAxis] == countChannels());
    };
    bool isGrouped = conv && shapeOf(conv.getInput())[1] != shapeOf(weight)[1];
    return isPerChannel(weight.getScales()) && isPerChannel(weight.getZeros()) &&
           !isFloat(weight.getZeros()) && (!isGrouped || isLiteral(weight.getZeros(), kSignBit)) &&
           (isFloat(weight) ? countTerms() <= kMaxTerms : isLiteral(weight.getScales(), 1));
  }

  int64_t countChannels() { return shapeOf(weight)[channelAxis]; }
  int64_t countTerms() { return sizeOf(weight) / countChannels(); }

  Tensor perChannel(Value vector) {
    Extents extents(conv ? rankOf(result) - 1 : 1, 1);
    extents[0] = sizeOf(vector);
    return g.reshape(vector, extents);
  }

  /// Padding stands for 0, so it holds the zero point. Null if only a run knows that.
  Tensor padded(Tensor words, Tensor zero) {
    if (!conv)
      return words;
    before = Shape(conv.getBefore());
    if (conv.define().accesses[0].paddedAxes.empty() || isLiteral(zero, 0))
      return words;
    TypedAttr fill = literalOf(graph::apply(Function::BitAnd, {zero, double{0xff}}) * kEachByte);
    if (!fill)
      return {};
    Extents extents = words.extents();
    Coordinates at = g.axes(words.rank());
    for (size_t axis : llvm::seq(before.size())) {
      extents[2 + axis] = extentsOf(result)[2 + axis] * conv.getStrides()[axis] +
                          shapeOf(weight)[2 + axis] * conv.getDilations()[axis];
      at[2 + axis] = at[2 + axis] - before[axis];
      before[axis] = 0;
    }
    return g.view(words, extents, at, fill);
  }

  Tensor multiply(Value left, Value right) {
    Extents extents = extentsOf(result);
    extents[conv ? 1 : extents.size() - 1] = shapeOf(right)[conv ? 0 : 1];
    RewriterBase &rewriter = g.getRewriter();
    Type type = tensorType(extents, g.i32);
    if (conv)
      return g.wrap(rewriter.create<ConvOp>(g.getLocation(), type, left, right, conv.getStrides(),
                                            conv.getDilations(), before, /*bytes=*/true,
                                            signsInput));
    return g.wrap(
        rewriter.create<MatMulOp>(g.getLocation(), type, left, right, /*bytes=*/true, signsInput));
  }

  /// The sum of each channel's signed bytes.
  Tensor sumWeights() {
    Coding coding{8, weight.getAxis(), Shape(weight.getGroups())};
    Tensor bytes = g.dequantize(weight.getInput(), g.scalar(g.i32, 1), g.scalar(g.i32, kSignBit),
                                coding, extentsOf(weight), g.i32);
    Shape others = llvm::filter_to_vector(llvm::seq(bytes.rank()),
                                          [&](int64_t axis) { return axis != channelAxis; });
    return g.constant(evaluateConstant(g.reduce(Function::Add, bytes, others)));
  }

  /// The sum of the bytes that each result reads.
  Tensor sumWindows(Value words) {
    Shape shape(shapeOf(weight.getInput()));
    shape[channelAxis] = 1;
    if (isTransposed)
      std::swap(shape[0], shape[1]);
    return multiply(words, g.constant(DenseElementsAttr::get(RankedTensorType::get(shape, g.i32),
                                                             scalarAttr(g.i32, kEachByte))));
  }

  graph::Builder &g;
  Operation *op;
  ConvOp conv;
  Value result;
  bool signsInput;
  DequantizeOp weight;
  bool isTransposed = false;
  /// Of the weight.
  int64_t channelAxis = 0;
  /// The padding that is left to the convolution.
  Shape before;
};

} // namespace

LogicalResult multiplyBytes(ModuleOp module, const CompileOptions &options) {
  if (!hasFeature(options.target, schema::Feature::IntegerDot))
    return success();
  // A product that the model writes in floats is left to cooperative matrices, where it can be.
  bool hasMatrices = options.precision == Precision::FP16 &&
                     preferencesOf(options.target).wantsMatrices &&
                     hasTrustedMatrices(options.target);
  IRRewriter rewriter(module.getContext());
  for (func::FuncOp function : graphsOf(module)) {
    for (Operation *op : llvm::filter_to_vector(llvm::make_pointer_range(function.front()),
                                                llvm::IsaPred<ConvOp, MatMulOp>)) {
      if (hasMatrices && isFloat(op->getResult(0)))
        continue;
      rewriter.setInsertionPoint(op);
      graph::Builder g(rewriter, op->getLoc());
      if (Value replacement = ProductRewriter(g, op, options.target.prefersSignedDots).run())
        rewriter.replaceOp(op, replacement);
    }
    eraseDeadOps(function);
  }
  return success();
}

} // namespace pumice
