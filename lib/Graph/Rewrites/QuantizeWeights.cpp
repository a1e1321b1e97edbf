// Rounds the weights of products and embedding tables to the nearest of 16 or 256 levels:
//
//   matmul(x, w)  ->  matmul(x, transpose(dequantize(quantize(transpose(w), s, z), s, z)))
//
// The scales and zeros are computed here. The codes are a lazy weight like any other.

#include "pumice/Graph/Constants/Calibration.h"
#include "pumice/Graph/Constants/Constants.h"
#include "pumice/Graph/IR/Builder.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Graph/Passes.h"

namespace pumice {
namespace {

using namespace graph;

/// With a shorter depth, scales and spare codes take up what the codes save.
constexpr int64_t kLeastDepth = 16;

/// Whether all that the model does with a value is to multiply other tensors by it.
bool isOnlyFactor(Value value) {
  return llvm::all_of(value.getUsers(), [](Operation *user) {
    auto map = dyn_cast<MapOp>(user);
    if (map && map.getFunction() == Function::Mul)
      return llvm::none_of(map.getInputs(), isConstant);
    bool passesOn = isView(user) || isa<ConcatOp>(user) || (map && map.getNumOperands() == 1);
    return passesOn && isOnlyFactor(user->getResult(0));
  });
}

/// The sines and cosines of rotary positions are gathered too, but are only factors.
bool readsEmbedding(Operation *op) {
  if (!isa<GatherOp, ViewOp>(op) || rankOf(op->getOperand(0)) != 2)
    return false;
  // A gather at one position that follows from sizes has become a view.
  auto view = dyn_cast<ViewOp>(op);
  bool picksRows = view ? hasSymbols(AffineMapAttr::get(view.getMap().getMajorSubMap(1)))
                        : cast<GatherOp>(op).getAxes().equals({0});
  return picksRows && !isOnlyFactor(op->getResult(0));
}

/// The axis along which an operand's groups run, if it is of a kind to be quantized.
std::optional<int64_t> depthAxisOf(OpOperand &use) {
  Operation *user = use.getOwner();
  bool isFirst = use.getOperandNumber() == 0;
  if (isa<MatMulOp>(user))
    return rankOf(use.get()) - (isFirst ? 1 : 2);
  if (isFirst ? readsEmbedding(user) : isa<ConvOp>(user))
    return 1;
  return std::nullopt;
}

class Quantizer {
public:
  Quantizer(MLIRContext *context, const Quantization &options)
      : rewriter(context), options(options) {}

  void run(func::FuncOp function) {
    done.clear();
    tables.clear();
    // Tables go first, for the matrices that are tied to them to find them.
    SmallVector<Operation *> ops(llvm::make_pointer_range(function.front()));
    std::ranges::stable_partition(ops, readsEmbedding);
    for (Operation *op : ops)
      for (OpOperand &use : op->getOpOperands())
        if (std::optional<int64_t> axis = depthAxisOf(use); axis && isWanted(use, *axis))
          replace(use, *axis);
    eraseDeadOps(function);
  }

private:
  bool isWanted(OpOperand &use, int64_t axis) const {
    Value weight = use.get();
    Location location = use.getOwner()->getLoc();
    auto isSkipped = [&](StringRef node) { return llvm::is_contained(options.skip, node); };
    return isConstant(weight) && !literalOf(weight) && isa<FloatType>(elementTypeOf(weight)) &&
           sizeOf(weight) > kSmallConstant && shapeOf(weight)[axis] >= kLeastDepth &&
           !isKeptInFp32(location) && llvm::none_of(nodeNames(location), isSkipped);
  }

  void replace(OpOperand &use, int64_t axis) {
    Value weight = use.get();
    // All of it is constant, and a table's matrix may be read before the table is.
    rewriter.setInsertionPointToStart(weight.getParentBlock());
    graph::Builder g(rewriter, use.getOwner()->getLoc());
    Value &result = done[{weight, axis}];
    if (!result)
      result = quantized(g.wrap(rewriter.clone(*weight.getDefiningOp())->getResult(0)), axis,
                         readsEmbedding(use.getOwner()));
    use.set(result);
  }

  /// Every matrix is stored with its depth last, as a table is.
  Value quantized(Tensor weight, int64_t axis, bool isTable) {
    graph::Builder &g = weight.getBuilder();
    bool turns = weight.rank() == 2 && axis == 0;
    auto turn = [&](Value value) { return turns ? transposed(g, value) : value; };
    Value rows = turn(weight);
    for (auto [table, packed] : tables) {
      if (table.getType() == rows.getType() && haveEqualElements(table, rows)) {
        rewriter.setInsertionPointAfterValue(packed);
        return turn(packed);
      }
    }

    Coding coding{options.bits, turns ? 1 : axis, Shape(weight.rank(), 1)};
    coding.groups[coding.axis] = options.groupSize;
    // Groups are measured in the order of memory.
    bool isTurned = turns && !rows.getDefiningOp<ConstantOp>();
    Calibration calibration =
        isTurned ? calibrationOf(weight, 0) : calibrationOf(rows, coding.axis);
    if (!calibration.scales)
      return weight;
    auto place = [&](ElementsAttr elements) {
      Value constant = g.constant(elements);
      return isTurned && rankOf(constant) > 0 ? transposed(g, constant) : constant;
    };
    Value scales = place(calibration.scales), zeros = place(calibration.zeros);
    Value packed = g.dequantize(g.quantize(rows, scales, zeros, coding), scales, zeros, coding,
                                extentsOf(rows), weight.element());
    if (isTable)
      tables.emplace_back(rows, packed);
    return turn(packed);
  }

  /// Undoes the transposition of a constant, in place of adding another.
  static Value transposed(graph::Builder &g, Value matrix) {
    auto weight = matrix.getDefiningOp<WeightOp>();
    auto transpose = weight ? weight.getRoot().getDefiningOp<TransposeOp>() : nullptr;
    auto constant = transpose ? transpose.getInput().getDefiningOp<ConstantOp>() : nullptr;
    if (constant && transpose.getOrder().equals({1, 0}))
      return g.constant(constant.getValue());
    return g.transpose(matrix, {1, 0});
  }

  /// Functions that have the same weight get the same attributes, and can go on sharing it.
  Calibration calibrationOf(Value weight, int64_t axis) {
    auto constant = weight.getDefiningOp<ConstantOp>();
    WeightOp lazy = constant ? toWeight(rewriter, constant) : weight.getDefiningOp<WeightOp>();
    auto [entry, isNew] = measured.try_emplace({identityOf(lazy), axis});
    if (isNew)
      entry->second = calibrate(weight, axis, options);
    return entry->second;
  }

  IRRewriter rewriter;
  const Quantization &options;
  DenseMap<std::pair<Attribute, int64_t>, Calibration> measured;
  /// In the function at hand, what stands for each weight with its groups along an axis.
  DenseMap<std::pair<Value, int64_t>, Value> done;
  /// Its embedding tables, and what stands for them.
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
