// Merges convolutions or matmuls that multiply the same input by different weights, such as the
// query, key and value projections of attention. The weights are concatenated lazily, and the users
// read slices of the merged result:
//
//   relu(x @ a + b), relu(x @ c)  ->  y[:, :n], y[:, n:]  where y = relu(x @ [a c] + [b 0])
//
// 1. Merge siblings, which are contractions of the same input, if their epilogues are equal apart
//    from a bias and a scale, or if they meet in a gate.
// 2. Interleave the columns of each matmul that feeds a gate, as Gates.h describes.

#include "Gates.h"
#include "pumice/Graph/Analysis/Epilogue.h"
#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/Constants/Constants.h"
#include "pumice/Graph/IR/Builder.h"
#include "pumice/Graph/IR/Quantization.h"
#include "pumice/Graph/Passes.h"
#include "pumice/Graph/Placement/Placement.h"

namespace pumice {
namespace {

using namespace graph;

/// Merging more would compute results long before they are needed, such as the keys of every layer
/// of a decoder.
constexpr size_t kMaxSiblings = 4;
/// A contraction looks for siblings among this many later users of its input. Comparing all pairs
/// would take too long.
constexpr size_t kMaxCandidates = 32;

bool isWeight(Value value) { return isConstant(value) || dequantizationBehind(value); }

/// A convolution or matmul with a weight, matched as (contraction + bias) * scale.
struct Linear {
  static std::optional<Linear> of(Operation *op) {
    if (!isa<ConvOp, MatMulOp>(op) || !isWeight(op->getOperand(1)))
      return std::nullopt;
    Value input = op->getOperand(0), weight = op->getOperand(1), result = op->getResult(0);
    bool isPlain = isa<ConvOp>(op) ? shapeOf(weight)[1] == shapeOf(input)[1] : rankOf(weight) == 2;
    // Skip a weight that is multiplied by itself, since merging would replace both operands.
    if (!isPlain || !isFloat(result) || input == weight)
      return std::nullopt;
    Linear linear{op, columnAxisOf(op), isa<ConvOp>(op) ? 0 : 1, result};
    linear.bias = linear.take(Function::Add);
    linear.scale = linear.take(Function::Mul);
    return linear;
  }

  Value weight() const { return op->getOperand(1); }
  int64_t columns() const { return shapeOf(end)[axis]; }
  /// Returns the element-wise ops that follow the bias and scale.
  Epilogue epilogue() const { return Epilogue(end.getDefiningOp()); }

  Operation *op;
  /// The axis of the output channels in the result, and in the weight.
  int64_t axis, weightAxis;
  /// The result, after any bias and scale.
  Value end;
  /// Either may be null.
  Value bias = {}, scale = {};

private:
  /// If the only user of `end` applies `function` to it and a per-column constant, advances `end`
  /// to that user and returns the constant. Otherwise returns null.
  Value take(Function function) {
    auto map = onlyUserOf<MapOp>(end);
    if (!map || map.getFunction() != function || !isSameShapeMap(map, end))
      return {};
    Value constant = map.getOperand(map.getOperand(0) == end ? 1 : 0);
    if (!isConstant(constant) || !isPerColumn(constant, op))
      return {};
    end = map;
    return constant;
  }
};

using Key = SmallVector<Attribute>;

/// Returns a key that is equal for layers with the same epilogue, or nothing if this layer's
/// epilogue cannot be merged.
std::optional<Key> keyOf(const Linear &linear) {
  Epilogue epilogue = linear.epilogue();
  // A result that leaves the function needs its own buffer, so a slice would cost a copy.
  Value stored = skipOnlyUsers(epilogue.result(), llvm::IsaPred<ReshapeOp>);
  if (!llvm::all_of(stored.getUsers(), llvm::IsaPred<Computation>))
    return std::nullopt;

  mlir::Builder b(linear.op->getContext());
  Key key;
  for (Operation *op : llvm::drop_begin(epilogue.ops)) {
    key.append({op->getAttrDictionary(), TypeAttr::get(elementTypeOf(op->getResult(0)))});
    for (Value operand : op->getOperands()) {
      Operation **earlier = llvm::find(epilogue.ops, operand.getDefiningOp());
      if (earlier != epilogue.ops.end())
        key.push_back(b.getIndexAttr(earlier - epilogue.ops.begin()));
      else if (TypedAttr literal = literalOf(operand))
        key.push_back(literal);
      else
        return std::nullopt;
    }
  }
  return key;
}

bool areSiblings(const Linear &a, const Linear &b) {
  Shape shape(shapeOf(a.weight()));
  shape[a.weightAxis] = b.columns();
  return a.op->getName() == b.op->getName() &&
         a.op->getAttrDictionary() == b.op->getAttrDictionary() &&
         shapeOf(b.weight()).equals(shape) && isConstant(a.weight()) == isConstant(b.weight()) &&
         extentsOf(a.end).part(a.axis + 1) == extentsOf(b.end).part(b.axis + 1) &&
         keepsFp32(a.op) == keepsFp32(b.op);
}

/// Moves the definition of a weight or constant, and those of its operands, above `before`.
void hoist(Value value, Operation *before) {
  Operation *op = value.getDefiningOp();
  if (op->isBeforeInBlock(before))
    return;
  for (Value operand : op->getOperands())
    hoist(operand, before);
  // moveBefore() would make MLIR renumber the whole block.
  op->remove();
  OpBuilder(before).insert(op);
}

/// Clones `op` with the operands in `copies`, and gives the clone the merged result's extents.
Tensor widen(graph::Builder &g, Operation *op, IRMapping &copies, const Extents &extents) {
  Value result = g.getRewriter().clone(*op, copies)->getResult(0);
  result.setType(tensorType(extents, elementTypeOf(result)));
  return g.wrap(result);
}

/// Applies the epilogue of `linear` to the merged result. The epilogue's other operands are
/// literals.
Tensor copyEpilogue(const Linear &linear, Tensor whole) {
  graph::Builder &g = whole.getBuilder();
  IRMapping copies;
  copies.map(linear.end, whole);
  Epilogue epilogue = linear.epilogue();
  for (Operation *op : llvm::drop_begin(epilogue.ops)) {
    for (Value operand : op->getOperands())
      if (TypedAttr literal = literalOf(operand))
        copies.map(operand, g.scalar(literal));
    whole = widen(g, op, copies, whole.extents());
    g.getOrigin().applyTo(whole.getDefiningOp());
  }
  return whole;
}

class SiblingMerger {
public:
  SiblingMerger(func::FuncOp function, const CompileOptions &options)
      : function(function), options(options), rewriter(function.getContext()) {}

  void run() {
    auto anchors = anchorsIn(function.front());
    DenseMap<Value, Operation *> firstReaders;
    for (Operation *op : llvm::reverse(anchors))
      nextReaders[op] = std::exchange(firstReaders[op->getOperand(0)], op);
    for (Operation *op : anchors)
      if (std::optional<Linear> first = merged.contains(op) ? std::nullopt : Linear::of(op))
        mergeWithSiblings(*first);
    eraseDeadOps(function);
    for (Operation *op : anchorsIn(function.front()))
      if (std::optional<Linear> linear = Linear::of(op); linear && mayGate(*linear))
        interleaveGate(rewriter, linear->end);
    eraseDeadOps(function);
    // Layers that share their weights share the merged ones too.
    mergeEqualOps(function);
  }

private:
  bool mayGate(const Linear &linear) const {
    return isa<MatMulOp>(linear.op) && usesBuffers(options);
  }

  /// Returns whether the weight and the result would each fit in one binding with this many
  /// columns.
  bool fits(const Linear &linear, int64_t columns) const {
    auto bytesOf = [&](Value tensor) {
      Type storage = storageType(elementTypeOf(tensor), options.precision);
      return Layout::dense({sizeOf(tensor) / linear.columns(), columns}, storage).getByteSize();
    };
    // A quantized weight takes at most one byte per element.
    int64_t weight = isConstant(linear.weight())
                         ? bytesOf(linear.weight())
                         : sizeOf(linear.weight()) / linear.columns() * columns;
    return std::max(weight, bytesOf(linear.end)) <=
           std::min<int64_t>(options.target.limits->storageBufferBytes, kMaxElements);
  }

  SmallVector<Operation *> candidatesFor(Operation *op) const {
    SmallVector<Operation *> candidates;
    for (op = nextReaders.at(op); op && candidates.size() < kMaxCandidates; op = nextReaders.at(op))
      if (!merged.contains(op))
        candidates.push_back(op);
    return candidates;
  }

  void mergeWithSiblings(const Linear &first) {
    // Each slice must be aligned for 16-byte loads.
    auto isAligned = [](const Linear &linear) { return linear.columns() % kHalvesPerVector == 0; };
    if (!isAligned(first))
      return;

    SmallVector<Linear> siblings = {first};
    int64_t columns = first.columns();
    std::optional<Key> key = keyOf(first);
    for (Operation *candidate : candidatesFor(first.op)) {
      std::optional<Linear> next = Linear::of(candidate);
      if (!next || !isAligned(*next) || !areSiblings(first, *next) ||
          !fits(first, columns + next->columns()))
        continue;
      if (mayGate(first) && meetInGate(first.end, next->end))
        return merge({first, *next}, /*withEpilogues=*/false);
      if (siblings.size() < kMaxSiblings && key && key == keyOf(*next)) {
        siblings.push_back(*next);
        columns += next->columns();
      }
    }
    if (siblings.size() > 1)
      merge(siblings, /*withEpilogues=*/true);
  }

  void merge(ArrayRef<Linear> siblings, bool withEpilogues) {
    const Linear &first = siblings.front();
    Values weights;
    SmallVector<Operation *> replaced;
    Extents extents = extentsOf(first.end).with(first.axis, 0);
    for (const Linear &each : siblings) {
      hoist(each.weight(), first.op);
      weights.push_back(each.weight());
      extents[first.axis] = extents[first.axis] + each.columns();
      for (Operation *op : Epilogue(each.op).ops)
        if (withEpilogues || !each.end.getDefiningOp()->isBeforeInBlock(op))
          replaced.push_back(op);
    }
    rewriter.setInsertionPoint(first.op);
    graph::Builder g(rewriter, mergeOrigins(replaced));
    Value weight = g.concat(weights, first.weightAxis);
    if (!isWeight(weight))
      return;

    IRMapping copies;
    copies.map(first.weight(), weight);
    Tensor whole = widen(g, first.op, copies, extents);
    mergeOrigins(llvm::map_to_vector(siblings, [](const Linear &each) {
      return each.op;
    })).applyTo(whole.getDefiningOp());
    if (Tensor bias = joinVectors(g, siblings, &Linear::bias, /*absent=*/-0.0))
      whole = whole + bias;
    if (Tensor scale = joinVectors(g, siblings, &Linear::scale, /*absent=*/1))
      whole = whole * scale;

    if (withEpilogues)
      whole = copyEpilogue(first, whole);

    int64_t start = 0;
    for (const Linear &each : siblings) {
      Value old = withEpilogues ? each.epilogue().result() : each.end;
      graph::Builder plain(rewriter, {rewriter.getUnknownLoc()});
      old.replaceAllUsesWith(plain.slice(whole, first.axis, start, each.columns()));
      start += each.columns();
      merged.insert(each.op);
    }
  }

  /// Concatenates the siblings' biases or scales, using `absent` for a sibling that has none.
  /// Returns null if no sibling has one.
  static Tensor joinVectors(graph::Builder &g, ArrayRef<Linear> siblings, Value Linear::*member,
                            double absent) {
    if (llvm::none_of(siblings, [&](const Linear &each) { return !!(each.*member); }))
      return {};
    const Linear &first = siblings.front();
    Values vectors;
    for (const Linear &each : siblings) {
      Value vector = each.*member;
      if (vector)
        hoist(vector, first.op);
      else
        vector = g.scalar(elementTypeOf(each.end), absent);
      vectors.push_back(g.broadcast(g.reshape(vector, {sizeOf(vector)}), {each.columns()}));
    }
    Tensor joined = g.constant(evaluateConstant(g.concat(vectors, 0)));
    return alongAxis(joined, first.axis, rankOf(first.end));
  }

  func::FuncOp function;
  const CompileOptions &options;
  IRRewriter rewriter;
  /// Maps each anchor to the next anchor with the same input, or to null.
  DenseMap<Operation *, Operation *> nextReaders;
  DenseSet<Operation *> merged;
};

} // namespace

void mergeProducts(func::FuncOp function, const CompileOptions &options) {
  SiblingMerger(function, options).run();
}

} // namespace pumice
