// Computes only the rows that are read, as where a decoder's logits are wanted for one position:
//
//   slice(matmul(norm(x), w))  ->  matmul(norm(slice(x)), w)
//
// A slice moves up through every op of which nothing else is read, if that spares a product or a
// reduction work.

#include "pumice/Graph/IR/Builder.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Graph/Passes.h"

namespace pumice {
namespace {

using namespace graph;

/// Consecutive positions of one axis.
struct Part {
  int64_t axis = 0;
  Extent start, length;

  bool operator==(const Part &) const = default;
};

/// The first part of its input to which a view keeps, if that is half of it at most.
std::optional<Part> partReadBy(ViewOp view) {
  Extents from = extentsOf(view.getInput()), to = extentsOf(view);
  Coordinates axes = axisVariables(view.getContext(), rankOf(view));
  IndexSpace space(view.getContext(), shapeOf(view));
  for (auto [axis, coordinate] : llvm::enumerate(view.getMap().getResults())) {
    Index first = space.simplify(coordinate);
    Extent length = 1;
    if (Index *along = llvm::find_if(axes, [&](Index each) { return dependsOn(first, each); });
        along != axes.end()) {
      first = space.simplify(first - *along);
      length = to[along - axes.begin()];
    }
    if (!view.getFill() && first.isSymbolicOrConstant() && length.isFixed() &&
        length.bound() * 2 <= from[axis].bound())
      return Part{static_cast<int64_t>(axis), Extent(first), length};
  }
  return std::nullopt;
}

/// For each operand, the part that gives this part of the result, or nothing for all of it.
using Needs = SmallVector<std::optional<Part>>;

std::optional<Needs> needsOf(Operation *op, const Part &part) {
  if (!isa<MapOp, ReduceOp, MatMulOp>(op) && !isView(op))
    return std::nullopt;
  Index along = getAffineDimExpr(part.axis, op->getContext());
  Extent whole = extentsOf(op->getResult(0))[part.axis];
  Needs needs;
  for (const Access &access : cast<Computation>(op).define().accesses) {
    std::optional<Part> &need = needs.emplace_back();
    for (auto [axis, coordinate, extent] :
         llvm::enumerate(access.coordinates, extentsOf(access.source))) {
      // A diagonal follows the axis twice, which no one part can give.
      if (coordinate == along && extent == whole && !need)
        need = Part{static_cast<int64_t>(axis), part.start, part.length};
      else if (dependsOn(coordinate, along))
        return std::nullopt;
    }
  }
  // A weight may be packed and shared, and the products of attention keep their form.
  if (isa<MatMulOp>(op) && (needs[1] || rankOf(op->getOperand(1)) > 2))
    return std::nullopt;
  return needs;
}

class Hoisting {
public:
  explicit Hoisting(func::FuncOp function) : function(function), rewriter(function.getContext()) {}

  void run() {
    bool assignsLater = false;
    for (Operation &op : llvm::reverse(function.front())) {
      assignsLater |= isa<ReadSizeOp, AssignOp, BranchOp, LoopOp>(op);
      findPart(&op, assignsLater);
    }
    DenseSet<Operation *> chosen = choose();
    for (Operation &op : llvm::make_early_inc_range(function.front()))
      if (chosen.contains(&op))
        shrink(&op);
    eraseDeadOps(function);
  }

private:
  struct Cut {
    Part part;
    Needs needs;
  };

  std::optional<Part> partOf(OpOperand &use) const {
    if (auto cut = cuts.find(use.getOwner()); cut != cuts.end())
      return cut->second.needs[use.getOperandNumber()];
    auto view = dyn_cast<ViewOp>(use.getOwner());
    return view ? partReadBy(view) : std::nullopt;
  }

  /// Notes the cut of an op, if all its readers want the same part. Before an op that gives a
  /// variable its value, only the inputs' shapes can say where that part starts.
  void findPart(Operation *op, bool assignsLater) {
    if (op->use_empty())
      return;
    std::optional<Part> part = partOf(*op->use_begin());
    if (!part || !llvm::all_of(op->getUses(), [&](OpOperand &use) { return partOf(use) == part; }))
      return;
    if (assignsLater && !followsFromInputs(toAttr({part->start}, op->getContext())))
      return;
    if (std::optional<Needs> needs = needsOf(op, *part))
      cuts[op] = {*part, *needs};
  }

  /// Products and reductions, what follows them, and what fuses into those. Any other op stays
  /// whole, since it may be the epilogue of a kernel that does.
  DenseSet<Operation *> choose() {
    DenseSet<Operation *> chosen;
    auto isChosen = [&](Value operand) { return chosen.contains(operand.getDefiningOp()); };
    for (Operation &op : function.front())
      if (cuts.contains(&op) &&
          (isa<MatMulOp, ReduceOp>(op) || llvm::any_of(op.getOperands(), isChosen)))
        chosen.insert(&op);
    auto takesIn = [&](Operation *user) { return chosen.contains(user) && !isa<MatMulOp>(user); };
    for (Operation &op : llvm::reverse(function.front()))
      if (cuts.contains(&op) && llvm::all_of(op.getUsers(), takesIn))
        chosen.insert(&op);
    return chosen;
  }

  /// Readers share a slice, so that a norm still reads one tensor.
  Value sliced(graph::Builder &g, Value whole, const Part &part) {
    auto &[known, slice] = parts[whole];
    if (!slice || known != part)
      std::tie(known, slice) = std::pair(part, g.slice(whole, part.axis, part.start, part.length));
    return slice;
  }

  /// Puts the op's part beside it, and points the slices that read it there.
  void shrink(Operation *op) {
    const auto &[part, needs] = cuts.at(op);
    rewriter.setInsertionPoint(op);
    graph::Builder g(rewriter, op->getLoc());
    Values operands(op->getOperands());
    for (auto [operand, need] : llvm::zip_equal(operands, needs))
      if (need)
        operand = sliced(g, operand, *need);

    Value whole = op->getResult(0);
    Extents extents = extentsOf(whole);
    extents[part.axis] = part.length;
    Operation *copy = rewriter.clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(tensorType(extents, elementTypeOf(whole)));
    parts[whole] = {part, copy->getResult(0)};

    for (Operation *user : llvm::make_early_inc_range(op->getUsers())) {
      auto view = dyn_cast<ViewOp>(user);
      if (!view || cuts.contains(view))
        continue;
      Coordinates at(view.getMap().getResults());
      at[part.axis] =
          IndexSpace(op->getContext(), shapeOf(view)).simplify(at[part.axis] - part.start);
      rewriter.setInsertionPoint(view);
      view.replaceAllUsesWith(Value(g.view(copy->getResult(0), extentsOf(view), at)));
    }
  }

  func::FuncOp function;
  IRRewriter rewriter;
  DenseMap<Operation *, Cut> cuts;
  /// The latest part that was made of each tensor.
  DenseMap<Value, std::pair<Part, Value>> parts;
};

} // namespace

LogicalResult hoistSlices(ModuleOp module, const CompileOptions &) {
  for (func::FuncOp function : graphsOf(module))
    Hoisting(function).run();
  return success();
}

} // namespace pumice
