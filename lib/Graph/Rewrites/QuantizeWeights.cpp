// Quantizes the weights of convolutions, matmuls, experts and embedding tables to 4 or 8 bits:
//
//   matmul(x, w)  ->  matmul(x, transpose(dequantize(quantize(transpose(w), s, z), s, z)))
//
// This pass computes the scales and zero points. The quantize op folds into a lazy weight, so the
// packed values are computed only when the module is written.

#include "pumice/Graph/Analysis/Experts.h"
#include "pumice/Graph/Constants/Calibration.h"
#include "pumice/Graph/Constants/Constants.h"
#include "pumice/Graph/IR/Builder.h"
#include "pumice/Graph/IR/Quantization.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Graph/Passes.h"

namespace pumice {
namespace {

using namespace graph;

/// With a smaller K, the scales and the padding to whole words cancel the saving.
constexpr int64_t kMinK = 16;

/// Returns whether `value` is used only to multiply non-constant tensors, possibly after views,
/// concatenations and unary ops.
bool isOnlyFactor(Value value) {
  return llvm::all_of(value.getUsers(), [](Operation *user) {
    auto map = dyn_cast<MapOp>(user);
    if (map && map.getFunction() == Function::Mul)
      return llvm::none_of(map.getInputs(), isConstant);
    bool passesOn = isView(user) || isa<ConcatOp>(user) || (map && map.getNumOperands() == 1);
    return passesOn && isOnlyFactor(user->getResult(0));
  });
}

/// Returns whether `op` looks up rows of an embedding table. The sine and cosine tables of rotary
/// embeddings are gathered too, but are excluded because their rows are only used as factors.
bool readsEmbedding(Operation *op) {
  if (!isa<GatherOp, ViewOp>(op) || rankOf(op->getOperand(0)) != 2)
    return false;
  // A gather of one row whose index depends only on sizes has been folded to a view.
  auto view = dyn_cast<ViewOp>(op);
  bool picksRows = view ? hasSymbols(AffineMapAttr::get(view.getMap().getMajorSubMap(1)))
                        : cast<GatherOp>(op).getAxes().equals({0});
  return picksRows && !isOnlyFactor(op->getResult(0));
}

/// Returns the axis along which to group the operand, which for a contraction is K. Returns nothing
/// if operands of this kind are not quantized.
std::optional<int64_t> groupAxisOf(OpOperand &use) {
  Operation *user = use.getOwner();
  bool isFirst = use.getOperandNumber() == 0;
  if (isa<MatMulOp>(user))
    return rankOf(use.get()) - (isFirst ? 1 : 2);
  if (isFirst ? readsEmbedding(user) : isa<ConvOp>(user))
    return 1;
  return isFirst ? findExpertDepth(user) : std::nullopt;
}

class Quantizer {
public:
  Quantizer(MLIRContext *context, const Quantization &options)
      : rewriter(context), options(options) {}

  void run(func::FuncOp function) {
    replacements.clear();
    tables.clear();
    // Quantize embedding tables first, so that a matmul with a tied weight can reuse the result.
    SmallVector<Operation *> ops(llvm::make_pointer_range(function.front()));
    std::ranges::stable_partition(ops, readsEmbedding);
    for (Operation *op : ops)
      for (OpOperand &use : op->getOpOperands())
        if (std::optional<int64_t> axis = groupAxisOf(use); axis && isWanted(use, *axis))
          replace(use, *axis);
    eraseDeadOps(function);
  }

private:
  bool isWanted(OpOperand &use, int64_t axis) const {
    Value weight = use.get();
    Location location = use.getOwner()->getLoc();
    auto isSkipped = [&](StringRef node) { return llvm::is_contained(options.skip, node); };
    return isConstant(weight) && !literalOf(weight) && isa<FloatType>(elementTypeOf(weight)) &&
           sizeOf(weight) > kSmallConstant && shapeOf(weight)[axis] >= kMinK &&
           !keepsFp32(use.getOwner()) && llvm::none_of(nodeNames(location), isSkipped);
  }

  int64_t widthOf(Operation *user) const {
    for (StringRef node : nodeNames(user->getLoc()))
      if (auto own = options.overrides.find(node.str()); own != options.overrides.end())
        return own->second;
    return options.bits;
  }

  void replace(OpOperand &use, int64_t axis) {
    Value weight = use.get();
    // Insert at the start of the block, because a matmul may use a tied weight before the table's
    // own lookup. This is safe, since all the new ops depend only on constants.
    rewriter.setInsertionPointToStart(weight.getParentBlock());
    graph::Builder g(rewriter, originOf(use.getOwner()));
    int64_t bits = widthOf(use.getOwner());
    Value &result = replacements[{weight, axis, bits}];
    if (!result)
      result = quantized(g.wrap(rewriter.clone(*weight.getDefiningOp())->getResult(0)), axis, bits,
                         readsEmbedding(use.getOwner()));
    use.set(result);
  }

  /// Returns `weight` quantized in groups along `axis` and dequantized again, or unchanged if it is
  /// not finite. Every matrix is stored with K last, like an embedding table, so tied weights can
  /// share memory.
  Value quantized(Tensor weight, int64_t axis, int64_t bits, bool isTable) {
    graph::Builder &g = weight.getBuilder();
    bool transposes = weight.rank() == 2 && axis == 0;
    auto orient = [&](Value value) { return transposes ? transposed(g, value) : value; };
    Value rows = orient(weight);
    for (auto [table, packed] : tables) {
      if (table.getType() == rows.getType() && dequantizationBehind(packed).getBits() == bits &&
          haveEqualElements(table, rows)) {
        rewriter.setInsertionPointAfterValue(packed);
        return orient(packed);
      }
    }

    Quantization own{.bits = bits,
                     .groupSize = options.groupSize,
                     .isSymmetric = options.isSymmetric,
                     .method = options.method};
    Coding coding{bits, transposes ? 1 : axis, Shape(weight.rank(), 1), levelsFor(own)};
    coding.groups[coding.axis] = options.groupSize;
    // Calibrate the form that is contiguous in memory, and transpose the scales if necessary.
    bool isStoredTransposed = transposes && !rows.getDefiningOp<ConstantOp>();
    Calibration calibration =
        isStoredTransposed ? calibrationOf(weight, 0, own) : calibrationOf(rows, coding.axis, own);
    if (!calibration.scales)
      return weight;
    auto place = [&](ElementsAttr elements) {
      Value constant = g.constant(elements);
      return isStoredTransposed && rankOf(constant) > 0 ? transposed(g, constant) : constant;
    };
    Value scales = place(calibration.scales), zeros = place(calibration.zeros);
    Value packed = g.dequantize(g.quantize(rows, scales, zeros, coding), scales, zeros, coding,
                                extentsOf(rows), weight.element());
    if (isTable)
      tables.emplace_back(rows, packed);
    return orient(packed);
  }

  /// Returns the transpose of `matrix`. If that is itself a transposed constant, the two cancel.
  static Value transposed(graph::Builder &g, Value matrix) {
    auto weight = matrix.getDefiningOp<WeightOp>();
    auto transpose = weight ? weight.getRoot().getDefiningOp<TransposeOp>() : nullptr;
    auto constant = transpose ? transpose.getInput().getDefiningOp<ConstantOp>() : nullptr;
    if (constant && transpose.getOrder().equals({1, 0}))
      return g.constant(constant.getValue());
    return g.transpose(matrix, {1, 0});
  }

  /// Returns the scales and zero points of a weight. They are cached, so that functions that share
  /// a weight get the same attributes and still share it after quantization.
  Calibration calibrationOf(Value weight, int64_t axis, const Quantization &own) {
    auto constant = weight.getDefiningOp<ConstantOp>();
    WeightOp lazy = constant ? toWeight(rewriter, constant) : weight.getDefiningOp<WeightOp>();
    auto [entry, isNew] = calibrations.try_emplace({identityOf(lazy), axis, own.bits});
    if (isNew)
      entry->second = calibrate(weight, axis, own);
    return entry->second;
  }

  IRRewriter rewriter;
  const Quantization &options;
  DenseMap<std::tuple<Attribute, int64_t, int64_t>, Calibration> calibrations;
  /// Maps a weight, a grouping axis and a width to the replacement in the current function.
  DenseMap<std::tuple<Value, int64_t, int64_t>, Value> replacements;
  /// The current function's embedding tables, each with its replacement.
  SmallVector<std::pair<Value, Value>> tables;
};

} // namespace

LogicalResult quantizeWeights(ModuleOp module, const CompileOptions &options) {
  if (options.quantize.bits == 0)
    return success();
  Quantizer quantizer(module.getContext(), options.quantize);
  for (func::FuncOp function : graphsOf(module))
    quantizer.run(function);
  return success();
}

} // namespace pumice
