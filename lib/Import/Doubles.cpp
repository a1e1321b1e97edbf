// Removes f64 in three phases:
//
// 1. Move each conversion out of f64 up through the ops that only move elements, until it reaches a
//    constant, an input or a conversion into f64. That changes no result:
//      cast f32 (transpose(bitcast f64 %bits))  ->  transpose(decode f32 %bits)
// 2. Replace a scalar that depends only on dynamic sizes by a lookup in a table, which is computed
//    at compile time.
// 3. What remains is arithmetic on data. Refuse it, or change its types to f32.

#include "Doubles.h"

#include "Formulas/DoubleBits.h"
#include "Tabulate.h"
#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Support/Diagnostics.h"

namespace pumice::onnx {
namespace {

using graph::MapOp;

bool touchesDoubles(Operation *op) {
  return llvm::any_of(op->getOperands(), isDouble) || llvm::any_of(op->getResults(), isDouble);
}

bool isConversion(Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  return map && (map.getFunction() == Function::Cast || map.getFunction() == Function::Bitcast);
}

bool movesElements(Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  return map ? map.getFunction() == Function::Select
             : graph::isView(op) || isa<graph::ConcatOp, graph::GatherOp>(op);
}

/// Calls `build` with a builder that inserts after the op.
template <typename Build>
auto buildAfter(Operation *op, Build build) {
  IRRewriter rewriter(op->getContext());
  rewriter.setInsertionPointAfter(op);
  graph::Builder g(rewriter, graph::originOf(op));
  return build(g);
}

/// Converts f64 values to `type`. Throughout this file, a `type` of f64 asks for the bits, as i64.
Tensor convert(graph::Builder &g, Value doubles, Type type) {
  return type.isF64() ? g.bitcast(doubles, g.i64) : g.cast(doubles, type);
}

/// Returns convert(cast f64 source, type) without going through f64, or null if the result would
/// depend on the rounding to f64.
Value convertWidened(Tensor source, Type type) {
  unsigned bits = source.element().getIntOrFloatBitWidth();
  if (type.isF64())
    return source.isFloat() || bits <= 16 ? encodeDouble(toF32(source)) : Value();
  bool showsRounding = bits == 64 && isa<IntegerType>(type) && !type.isInteger(1);
  return showsRounding ? Value() : source.getBuilder().cast(source, type);
}

/// Implements phases 1 and 2.
class ExactNarrowing {
public:
  void run(func::FuncOp function) {
    // Go in reverse, so that a table covers the whole expression that leads to it.
    auto maps = llvm::to_vector(function.getOps<MapOp>());
    for (MapOp op : llvm::reverse(maps)) {
      if (isDouble(op) || !touchesDoubles(op))
        continue;
      Type type = op.getFunction() == Function::Bitcast ? elementTypeOf(op.getOperand(0))
                                                        : elementTypeOf(op);
      Value exact = buildAfter(op, [&](graph::Builder &g) -> Value {
        Value found = isConversion(op) ? converted(op.getOperand(0), type) : tabulate(g.wrap(op));
        return found ? g.bitcast(found, elementTypeOf(op)) : found;
      });
      if (exact)
        op.replaceAllUsesWith(exact);
    }
    graph::eraseDeadOps(function);
  }

private:
  /// Returns the equivalent of convert(doubles, type) without f64, or null if the device would have
  /// to compute in f64.
  Value converted(Value doubles, Type type) {
    Operation *op = doubles.getDefiningOp();
    if (!op)
      return {};
    if (auto known = conversions.find({doubles, type}); known != conversions.end())
      return known->second;
    Value result = buildAfter(op, [&](graph::Builder &g) -> Value {
      if (graph::isConstant(doubles))
        return convert(g, doubles, type);
      Value found = convertSources(g, op, type);
      return found ? found : tabulate(convert(g, doubles, type));
    });
    return conversions[{doubles, type}] = result;
  }

  Value convertSources(graph::Builder &g, Operation *op, Type type) {
    Value doubles = op->getResult(0);
    if (graph::mapOf(doubles, Function::Cast))
      return convertWidened(g.wrap(op->getOperand(0)), type);
    if (graph::mapOf(doubles, Function::Bitcast)) {
      Tensor bits = g.bitcast(op->getOperand(0), g.i64);
      return type.isF64() ? bits : decodeDouble(bits, type);
    }
    if (!movesElements(op))
      return {};
    Values operands;
    for (Value operand : op->getOperands()) {
      operands.push_back(isDouble(operand) ? converted(operand, type) : operand);
      if (!operands.back())
        return {};
    }
    Type result = tensorType(extentsOf(doubles), type.isF64() ? g.i64 : type);
    Operation *copy = clone(g.getRewriter(), op, result, operands);
    if (auto view = dyn_cast<graph::ViewOp>(copy); view && view.getFill())
      view.setFillAttr(graph::literalOf(convert(g, g.scalar(view.getFillAttr()), type)));
    return copy->getResult(0);
  }

  DenseMap<std::pair<Value, Type>, Value> conversions;
};

/// Returns a replacement for an f64 op whose type cannot simply be changed to f32, which is a
/// constant or a bitcast. Returns null for any other op.
Value roundedSubstitute(graph::Builder &g, Operation *op) {
  if (isa<graph::ConstantOp>(op))
    return g.cast(op->getResult(0), g.f32);
  auto map = dyn_cast<MapOp>(op);
  if (!map || map.getFunction() != Function::Bitcast)
    return {};
  Tensor source = g.wrap(map.getOperand(0));
  return isDouble(map) ? decodeDouble(g.bitcast(source, g.i64), g.f32)
                       : g.bitcast(encodeDouble(toF32(source)), elementTypeOf(map));
}

/// Implements phase 3, where rounding is allowed.
void roundToF32(func::FuncOp function, ArrayRef<Operation *> ops) {
  // Handle users first, so that the builder never sees an op whose operands have changed type.
  for (Operation *op : llvm::reverse(ops))
    if (Value substitute =
            buildAfter(op, [&](graph::Builder &g) { return roundedSubstitute(g, op); }))
      op->getResult(0).replaceAllUsesWith(substitute);
  graph::eraseDeadOps(function);

  Type f32 = Float32Type::get(function.getContext());
  auto retype = [&](ValueRange values) {
    for (Value value : llvm::make_filter_range(values, isDouble))
      value.setType(tensorType(extentsOf(value), f32));
  };
  retype(function.getArguments());
  for (Operation &op : llvm::make_early_inc_range(function.front())) {
    if (auto view = dyn_cast<graph::ViewOp>(op); view && view.getFill() && isDouble(view))
      view.setFillAttr(
          graph::scalarAttr(f32, cast<FloatAttr>(view.getFillAttr()).getValueAsDouble()));
    retype(op.getResults());
    if (isConversion(&op) && op.getOperand(0).getType() == op.getResult(0).getType()) {
      op.getResult(0).replaceAllUsesWith(op.getOperand(0));
      op.erase();
    }
  }
  graph::updateSignature(function);
}

LogicalResult refuseArithmetic(ArrayRef<Operation *> ops) {
  const auto *found = llvm::find_if(ops, [](Operation *op) {
    return !isa<graph::ConstantOp>(op) && !isConversion(op) && !movesElements(op);
  });
  return emitUnsupported((found == ops.end() ? ops.back() : *found)->getLoc())
         << "this computes in float64, which Pumice does only on constants and sizes\n"
            "  give precision=\"fp32\" if float32 is exact enough, or export the model in float32";
}

} // namespace

void returnDoublesAsBits(func::FuncOp model) {
  Operation *exit = model.front().getTerminator();
  IRRewriter rewriter(exit);
  for (OpOperand &output : exit->getOpOperands()) {
    if (!isDouble(output.get()))
      continue;
    graph::Builder g(rewriter, graph::originOfTensor(output.get()));
    output.set(g.bitcast(output.get(), g.i64));
    model.setResultAttr(output.getOperandNumber(), graph::kPortHoldsDoubles,
                        rewriter.getUnitAttr());
  }
}

LogicalResult removeDoubles(ModuleOp module, bool mayRound) {
  for (func::FuncOp function : graph::graphsOf(module)) {
    auto findOps = [&] {
      return llvm::filter_to_vector(llvm::make_pointer_range(function.front()), touchesDoubles);
    };
    if (findOps().empty() && llvm::none_of(function.getArguments(), isDouble))
      continue;
    ExactNarrowing().run(function);
    SmallVector<Operation *> ops = findOps();
    if (!ops.empty() && !mayRound)
      return refuseArithmetic(ops);
    roundToF32(function, ops);
  }
  return success();
}

} // namespace pumice::onnx
