// Marks as `wide` the tensors that fp16 would spoil, so that they are stored in f32.
//
// 1. A weight is marked if it has an element beyond f16's range.
// 2. An activation is marked if its estimated magnitude is near either end of that range, as T5's
//    residual stream and an attention mask are. A contraction whose operand is estimated to be
//    outside the range also does without cooperative matrices, which would round the operand.
// 3. Whatever leads up to the angle of a sine is marked, since f16 has only three digits.
// 4. So is whatever leads up to a logarithm, which would magnify a tiny value that f16 loses.
//
// Kernels check their remaining stores in each run. Precision.cpp adds the rules that need no
// estimate.

#include "pumice/Graph/Analysis/Magnitudes.h"
#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/Analysis/ResolveAccess.h"
#include "pumice/Graph/Constants/Constants.h"
#include "pumice/Graph/IR/Groups.h"
#include "pumice/Graph/Passes.h"
#include "pumice/Graph/Placement/Placement.h"

namespace pumice {
namespace {

using namespace graph;

/// The largest elements of a tensor may be this many times its root mean square.
constexpr double kOutliers = 16;

bool isTiny(const Magnitude &magnitude) {
  return magnitude.isTraced() && magnitude.size > 0 && magnitude.size < kLeastNormalHalf;
}

bool isOutOfRange(const Magnitude &magnitude) {
  return magnitude.size > kLargestHalf || isTiny(magnitude);
}

/// Whether it makes no difference to the value if a tiny operand becomes 0, as in exp(x), x + 1 and
/// max(x, 0.01).
bool hidesUnderflow(Value value) {
  auto map = value.getDefiningOp<MapOp>();
  if (!map || !llvm::is_contained({Function::Add, Function::Max}, map.getFunction()))
    return map && map.getFunction() == Function::Exp;
  return llvm::any_of(map.getInputs(), [](Value operand) {
    auto literal = dyn_cast_if_present<FloatAttr>(literalOf(operand));
    // A device may flush subnormal numbers, which must then be under 1% of the constant.
    return literal && literal.getValueAsDouble() >= 100 * kLeastNormalHalf;
  });
}

class PrecisionAssigner {
public:
  PrecisionAssigner(ModuleOp module, Precision precision)
      : module(module), symbols(module), precision(precision) {}

  void run() {
    for (func::FuncOp function : graphsOf(module)) {
      for (WeightOp weight : function.getOps<WeightOp>())
        if (overflows(weight))
          mark(weight);
      magnitudes.try_emplace(function, function);
      for (GroupOp group : function.getOps<GroupOp>())
        markBySize(group);
    }
    markAngles();
    markLogarithms();
  }

private:
  bool isRounded(Value tensor) const {
    return storageType(elementTypeOf(tensor), precision).isF16();
  }

  void mark(Value tensor) const {
    if (storageType(tensor, precision).isF16())
      markWide(tensor);
  }

  Magnitude magnitudeOf(Value value) const {
    return magnitudes.at(value.getParentRegion()->getParentOfType<func::FuncOp>()).of(value);
  }

  /// Interval analysis clears most weights, which spares evaluating their expressions.
  bool overflows(WeightOp weight) const {
    return isRounded(weight) && !elementTypeOf(weight).isF16() &&
           Ranges().of(weight).peak() > kLargestHalf && overflowsHalf(weight);
  }

  void markBySize(GroupOp group) const {
    bool hasTinyResult = false;
    for (Value result : group.getResults()) {
      Magnitude magnitude = magnitudeOf(result);
      hasTinyResult |= isFloat(result) && isTiny(magnitude);
      if (isFloat(result) && (magnitude.size * kOutliers > kLargestHalf || isTiny(magnitude)))
        mark(result);
    }
    // Scores that grow with the square of the inputs are at risk whatever their estimate.
    auto isExp = [](MapOp map) { return map.getFunction() == Function::Exp; };
    if (llvm::any_of(group.getBody()->getOps<MapOp>(), isExp))
      for (Value input : group.getInputs())
        if (input.getDefiningOp<GroupOp>() && magnitudeOf(input).isQuadratic)
          mark(input);
    for (Operation *anchor : anchorsIn(*group.getBody())) {
      if (isa<PoolOp>(anchor) || !isRounded(anchor->getResult(0)))
        continue;
      for (Value operand : anchor->getOperands()) {
        Magnitude magnitude = magnitudeOf(operand);
        Value weight = outerConstant(resolveSource(operand));
        // Tiny weights lose nothing that matters if their product is added to something larger.
        if (weight && hasTinyResult && isTiny(magnitude))
          mark(weight);
        if (weight ? isWide(weight) : magnitude.isData && isOutOfRange(magnitude))
          setKeepsFp32(anchor);
      }
    }
  }

  /// Marks everything that the angles of sines and cosines are computed from, back to the first
  /// contraction that is a layer of the network. One that acts directly on inputs or positions, as
  /// for Fourier features, counts as a part of the angle's formula.
  void markAngles() {
    markSourcesOf({Function::Sin, Function::Cos}, [](Value) { return false; }, /*freeProducts=*/0);
  }

  /// A probability of 1e-9 is 0 in f16, and its logarithm is then infinite instead of -20.7.
  /// A product just before a logarithm mixes such values, so its operands count too.
  void markLogarithms() { markSourcesOf({Function::Log}, hidesUnderflow, /*freeProducts=*/1); }

  /// Marks whatever leads up to the operands of these functions, but not beyond where it `stopsAt`.
  /// The first `freeProducts` on each path are followed even if they are layers of a network.
  void markSourcesOf(ArrayRef<Function> functions, function_ref<bool(Value)> stopsAt,
                     int freeProducts) {
    llvm::SetVector<std::pair<Value, int>> reached;
    for (GroupOp group : groupsOf(module))
      for (MapOp map : group.getBody()->getOps<MapOp>())
        if (llvm::is_contained(functions, map.getFunction()))
          reached.insert({map.getOperand(0), freeProducts});
    for (size_t next = 0; next < reached.size(); ++next) {
      auto [value, left] = reached[next];
      if (!isFloat(value) || stopsAt(value))
        continue;
      if (Operation *op = value.getDefiningOp(); isa_and_present<ConvOp, MatMulOp>(op)) {
        Magnitude product = magnitudeOf(value);
        if (left == 0 && (product.isNormalized || product.products > 1))
          continue;
        setKeepsFp32(op);
        left = std::max(left - 1, 0);
      }
      for (Value source : markAndFindSources(value))
        reached.insert({source, left});
    }
  }

  SmallVector<Value> markAndFindSources(Value value) {
    if (auto argument = dyn_cast<BlockArgument>(value)) {
      if (auto function = dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp()))
        return operandsOfCallers(function);
      return {outerValue(value)};
    }
    Operation *op = value.getDefiningOp();
    if (isa<GroupOp, WeightOp>(op))
      mark(value);
    if (auto group = dyn_cast<GroupOp>(op))
      return {group.getRoots()[cast<OpResult>(value).getResultNumber()]};
    SmallVector<Value> sources(op->getOperands());
    if (isa<BranchOp, LoopOp>(op))
      op->getAttrDictionary().walk([&](FlatSymbolRefAttr callee) {
        auto function = symbols.lookup<func::FuncOp>(callee.getAttr());
        llvm::append_range(sources, function.front().getTerminator()->getOperands());
      });
    return sources;
  }

  SmallVector<Value> operandsOfCallers(func::FuncOp function) {
    SmallVector<Value> operands;
    if (auto uses = function.isPrivate() ? function.getSymbolUses(module) : std::nullopt)
      for (const SymbolTable::SymbolUse &use : *uses)
        llvm::append_range(operands, use.getUser()->getOperands());
    return operands;
  }

  ModuleOp module;
  SymbolTable symbols;
  Precision precision;
  std::map<Operation *, Magnitudes> magnitudes;
};

} // namespace

LogicalResult assignPrecision(ModuleOp module, const CompileOptions &options) {
  auto usesHalves = [&](GroupOp group) {
    auto isHalf = [&](Type type) {
      return storageType(getElementTypeOrSelf(type), options.precision).isF16();
    };
    return llvm::any_of(group.getResultTypes(), isHalf) ||
           llvm::any_of(group.getOperandTypes(), isHalf);
  };
  if (llvm::any_of(groupsOf(module), usesHalves))
    PrecisionAssigner(module, options.precision).run();
  return success();
}

} // namespace pumice
