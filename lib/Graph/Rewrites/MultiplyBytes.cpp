// Rewrites convolutions and matmuls of 8-bit tensors to use packed integer dot products, which
// multiply four pairs of bytes at once. It does so only if the target has them:
//
//   matmul(a - za, dequantize(w, s, zw))
//     ->  (matmul(words of a, w ^ 0x80808080) {bytes} - corrections for za and zw) * s
//
// The activations a are unsigned bytes and the weights become signed, v = w - 128, because Adreno
// GPUs accelerate that combination too. With zv = zw - 128, the corrections follow from
//
//   sum((a - za) * (v - zv)) = sum(a * v) - za * sum(v) - zv * (sum(a) - K * za)
//
// sum(v) is a constant, and zv is 0 for the usual symmetric weights. If the driver accelerates only
// signed bytes, 128 is subtracted from both a and za.
//
// If the user allows it, the pass also rounds float activations to bytes: see RoundActivations.h.

#include "RoundActivations.h"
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
/// A sum of this many byte products fits in i32. The limit applies where the model computes in
/// floats, because such a sum must not wrap around.
constexpr int64_t kMaxK = 1 << 15;

/// Returns the scalar that all elements of `value` equal, or null. It looks through broadcasts and
/// casts to i32.
Value matchSplat(graph::Builder &g, Value value) {
  if (TypedAttr literal = literalOf(value))
    return g.scalar(literal);
  if (extentsOf(value).count() == 1)
    return g.reshape(value, {});
  MapOp cast = mapOf(value, Function::Cast);
  if (value.getDefiningOp<BroadcastOp>() || (cast && elementTypeOf(cast) == g.i32))
    return matchSplat(g, value.getDefiningOp()->getOperand(0));
  return {};
}

/// A quantized activation in the form that the importer builds: (bytes - zero) * scale. `zero` is
/// i32, and `scale` may be null.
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
    found.scale = g.wrap(matchSplat(g, product.getOperand(1)));
    value = cast.getOperand(0);
    if (!found.scale)
      return std::nullopt;
  }
  Extents extents = extentsOf(value);
  Value zero = g.scalar(g.i32, 0);
  if (MapOp difference = mapOf(value, Function::Sub)) {
    zero = matchSplat(g, difference.getOperand(1));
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

/// Subtracts 128 from each unsigned byte in `words`, giving signed bytes.
Tensor flipSigns(Tensor words) {
  return graph::apply(Function::BitXor, {words, kSignBit * kEachByte});
}

class DotRewriter {
public:
  DotRewriter(graph::Builder &g, Operation *op, bool signsInput)
      : g(g), op(op), conv(dyn_cast<ConvOp>(op)), result(op->getResult(0)), signsInput(signsInput) {
  }

  /// Returns the replacement for the op's result, or null if the op does not match.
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

    Tensor stored = withoutSpareBytes(flipSigns(g.wrap(weight.getInput())));
    Tensor sums = multiply(words, isTransposed ? g.transpose(stored, {1, 0}) : stored);
    if (!isLiteral(zero, 0))
      sums = sums - zero * perChannel(sumWeights());
    if (!isLiteral(weight.getZeros(), kSignBit))
      sums = sums - (sumWindows(words) - zero * static_cast<double>(sizeOfK())) *
                        (g.cast(perChannel(weight.getZeros()), g.i32) - kSignBit);
    if (!x->scale)
      return sums;
    return g.cast(sums, g.f32) * (x->scale * g.cast(perChannel(weight.getScales()), g.f32));
  }

private:
  /// Returns whether the right operand dequantizes 8-bit constants that are packed along K,
  /// with at most one scale and one zero point for each output channel.
  bool matchWeight() {
    Value right = op->getOperand(1);
    auto transpose = right.getDefiningOp<TransposeOp>();
    isTransposed = !conv && transpose && transpose.getOrder().equals({1, 0});
    weight = (isTransposed ? transpose.getInput() : right).getDefiningOp<DequantizeOp>();
    channelAxis = conv || isTransposed ? 0 : 1;
    if (!weight || (!conv && rankOf(weight) != 2) || weight.getBits() != 8 ||
        weight.getCodesPerWord() != kBytesPerWord || weight.getAxis() != 1 - channelAxis ||
        !llvm::all_of(weight->getOperands(), isConstant))
      return false;
    auto isPerChannel = [&](Value each) {
      return sizeOf(each) == 1 ||
             (sizeOf(each) == countChannels() && shapeOf(each)[channelAxis] == countChannels());
    };
    bool isGrouped = conv && shapeOf(conv.getInput())[1] != shapeOf(weight)[1];
    return isPerChannel(weight.getScales()) && isPerChannel(weight.getZeros()) &&
           !isFloat(weight.getZeros()) &&
           (!isGrouped || (isLiteral(weight.getZeros(), kSignBit) && countSpareBytes() == 0)) &&
           (isFloat(weight) ? sizeOfK() <= kMaxK : isLiteral(weight.getScales(), 1));
  }

  int64_t countChannels() { return shapeOf(weight)[channelAxis]; }
  int64_t sizeOfK() { return sizeOf(weight) / countChannels(); }

  int64_t countSpareBytes() {
    int64_t length = shapeOf(weight)[weight.getAxis()];
    return roundUp(length, kBytesPerWord) - length;
  }

  /// Zeroes the bytes past the end of K, in words that are shaped as the weight's. The activations'
  /// spare bytes then add nothing, whatever they hold.
  Tensor withoutSpareBytes(Tensor words) {
    if (countSpareBytes() == 0)
      return words;
    Shape shape(words.rank(), 1);
    shape[weight.getAxis()] = shapeOf(words)[weight.getAxis()];
    SmallVector<int32_t> masks(product(shape), -1);
    masks.back() = static_cast<int32_t>(UINT32_MAX >> (8 * countSpareBytes()));
    return graph::apply(Function::BitAnd, {words, g.constant(shape, g.i32, ArrayRef(masks))});
  }

  Tensor perChannel(Value vector) {
    return alongAxis(g.wrap(vector), columnAxisOf(op), rankOf(result));
  }

  /// Returns `words` with the convolution's padding made explicit where necessary. Padding
  /// represents 0, so it must hold the zero point. Returns null if that is needed but known only at
  /// run time.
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
    Extents extents = extentsOf(result).with(columnAxisOf(op), shapeOf(right)[conv ? 0 : 1]);
    RewriterBase &rewriter = g.getRewriter();
    Type type = tensorType(extents, g.i32);
    if (conv)
      return g.wrap(g.getOrigin().create<ConvOp>(rewriter, type, left, right, conv.getStrides(),
                                                 conv.getDilations(), before, /*bytes=*/true,
                                                 signsInput));
    return g.wrap(
        g.getOrigin().create<MatMulOp>(rewriter, type, left, right, /*bytes=*/true, signsInput));
  }

  /// Returns the sum of the signed weights of each output channel, as a constant.
  Tensor sumWeights() {
    Coding coding{8, weight.getAxis(), Shape(weight.getGroups())};
    Tensor bytes = g.dequantize(weight.getInput(), g.scalar(g.i32, 1), g.scalar(g.i32, kSignBit),
                                coding, extentsOf(weight), g.i32);
    Shape others = llvm::filter_to_vector(llvm::seq(bytes.rank()),
                                          [&](int64_t axis) { return axis != channelAxis; });
    return g.constant(evaluateConstant(g.reduce(Function::Add, bytes, others)));
  }

  /// Returns the sum of the activation bytes that each output reads, by multiplying them by ones.
  Tensor sumWindows(Value words) {
    Shape shape(shapeOf(weight.getInput()));
    shape[channelAxis] = 1;
    Tensor ones = withoutSpareBytes(g.constant(
        DenseElementsAttr::get(RankedTensorType::get(shape, g.i32), scalarAttr(g.i32, kEachByte))));
    return multiply(words, isTransposed ? g.transpose(ones, {1, 0}) : ones);
  }

  graph::Builder &g;
  Operation *op;
  ConvOp conv;
  Value result;
  bool signsInput;
  DequantizeOp weight;
  bool isTransposed = false;
  /// The weight's axis of output channels.
  int64_t channelAxis = 0;
  /// The leading padding that the new convolution still applies itself.
  Shape before;
};

} // namespace

void multiplyBytes(func::FuncOp function, const CompileOptions &options) {
  if (!hasFeature(options.target, schema::Feature::IntegerDot))
    return;
  const Target &target = options.target;
  bool hasMatrices = preferencesOf(target).wantsMatrices && hasTrustedMatrices(target);
  bool hasByteMatrices = hasMatrices && llvm::any_of(target.matrixShapes, [](const auto &shape) {
                           return shape->operand == schema::DataType::I8;
                         });
  // Cooperative matrices of fp16 are faster than dot products. Those of bytes are faster still, and
  // take only signed ones.
  bool hasHalfMatrices = hasMatrices && options.precision == Precision::FP16;
  bool signsInput = target.prefersSignedDots || hasByteMatrices;
  bool gainsByRounding = !hasHalfMatrices && !target.emulatesDots;
  rewriteEach<Computation>(function, [&](graph::Builder &g, Computation op) {
    bool prefersHalves = hasHalfMatrices && !hasByteMatrices && isFloat(op->getResult(0));
    return isa<ConvOp, MatMulOp>(op) && !prefersHalves ? DotRewriter(g, op, signsInput).run()
                                                       : Value();
  });
  if (options.quantize.roundsActivations && gainsByRounding)
    roundActivations(function, target.prefersSignedDots);
}

} // namespace pumice
