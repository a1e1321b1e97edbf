// Moves slices above the ops that they follow, so that only the rows in use are computed. A typical
// case is a decoder whose logits are needed for just the last position:
//
//   slice(matmul(norm(x), w))  ->  matmul(norm(slice(x)), w)
//
// 1. Walk the function backwards, and find the ops whose users all read the same slice.
// 2. Choose those of them whose slicing saves work in a matmul or a reduction.
// 3. Replace each chosen op by a smaller copy that reads slices of its operands.

#include "pumice/Graph/IR/Builder.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Graph/Passes.h"

namespace pumice {
namespace {

using namespace graph;

/// A range of consecutive positions along one axis.
struct Slice {
  int64_t axis = 0;
  Extent start, length;

  bool operator==(const Slice &) const = default;
};

/// Returns the slice of its input that `view` reads, along the first axis on which it reads at most
/// half of the input. Returns nothing if there is no such axis.
std::optional<Slice> sliceReadBy(ViewOp view) {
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
      return Slice{static_cast<int64_t>(axis), Extent(first), length};
  }
  return std::nullopt;
}

/// For each operand of an op, the slice that the op needs, or nothing if it needs the whole
/// operand.
using OperandSlices = SmallVector<std::optional<Slice>>;

/// Returns the operand slices from which `op` can compute one slice of its result, or nothing if
/// the op cannot be sliced.
std::optional<OperandSlices> operandSlicesOf(Operation *op, const Slice &part) {
  if (!isa<MapOp, ReduceOp, MatMulOp>(op) && !isView(op))
    return std::nullopt;
  Index along = getAffineDimExpr(part.axis, op->getContext());
  Extent whole = extentsOf(op->getResult(0))[part.axis];
  OperandSlices needs;
  for (const Access &access : cast<Computation>(op).define().accesses) {
    std::optional<Slice> &need = needs.emplace_back();
    for (auto [axis, coordinate, extent] :
         llvm::enumerate(access.coordinates, extentsOf(access.source))) {
      // A diagonal uses the result's axis for two of the operand's axes, so no single slice is
      // enough.
      if (coordinate == along && extent == whole && !need)
        need = Slice{static_cast<int64_t>(axis), part.start, part.length};
      else if (dependsOn(coordinate, along))
        return std::nullopt;
    }
  }
  // Never slice a matmul's right operand, because a weight may be packed and shared. Leave batched
  // matmuls alone too, so that attention is still recognized.
  if (isa<MatMulOp>(op) && (needs[1] || rankOf(op->getOperand(1)) > 2))
    return std::nullopt;
  return needs;
}

class SliceHoister {
public:
  explicit SliceHoister(func::FuncOp function)
      : function(function), rewriter(function.getContext()) {}

  void run() {
    bool assignsLater = false;
    for (Operation &op : llvm::reverse(function.front())) {
      assignsLater |= isa<ReadSizeOp, AssignOp, BranchOp, LoopOp>(op);
      findCandidate(&op, assignsLater);
    }
    DenseSet<Operation *> chosen = choose();
    for (Operation &op : llvm::make_early_inc_range(function.front()))
      if (chosen.contains(&op))
        shrink(&op);
    eraseDeadOps(function);
  }

private:
  struct Candidate {
    Slice part;
    OperandSlices needs;
  };

  std::optional<Slice> sliceOf(OpOperand &use) const {
    if (auto candidate = candidates.find(use.getOwner()); candidate != candidates.end())
      return candidate->second.needs[use.getOperandNumber()];
    auto view = dyn_cast<ViewOp>(use.getOwner());
    return view ? sliceReadBy(view) : std::nullopt;
  }

  /// Records `op` as a candidate if all its users read the same slice. `assignsLater` says that a
  /// later op assigns a size variable. The slice's start must then depend only on the input shapes,
  /// or it might be unknown when `op` runs.
  void findCandidate(Operation *op, bool assignsLater) {
    if (op->use_empty())
      return;
    std::optional<Slice> part = sliceOf(*op->use_begin());
    if (!part || !llvm::all_of(op->getUses(), [&](OpOperand &use) { return sliceOf(use) == part; }))
      return;
    if (assignsLater && !followsFromInputs(toAttr({part->start}, op->getContext())))
      return;
    if (std::optional<OperandSlices> needs = operandSlicesOf(op, *part))
      candidates[op] = {*part, *needs};
  }

  /// Returns the candidates that are worth slicing: matmuls, reductions, the ops after them, and
  /// the producers that fuse into the chosen ops. Any other op stays whole, because it may be the
  /// epilogue of a kernel that stays whole.
  DenseSet<Operation *> choose() {
    DenseSet<Operation *> chosen;
    auto isChosen = [&](Value operand) { return chosen.contains(operand.getDefiningOp()); };
    for (Operation &op : function.front())
      if (candidates.contains(&op) &&
          (isa<MatMulOp, ReduceOp>(op) || llvm::any_of(op.getOperands(), isChosen)))
        chosen.insert(&op);
    auto fusesProducers = [&](Operation *user) {
      return chosen.contains(user) && !isa<MatMulOp>(user);
    };
    for (Operation &op : llvm::reverse(function.front()))
      if (candidates.contains(&op) && llvm::all_of(op.getUsers(), fusesProducers))
        chosen.insert(&op);
    return chosen;
  }

  /// Returns a slice of `whole`. Users share it, so that the ops of a norm still read a single
  /// tensor.
  Value sliced(graph::Builder &g, Value whole, const Slice &part) {
    auto &[known, slice] = parts[whole];
    if (!slice || known != part)
      std::tie(known, slice) = std::pair(part, g.slice(whole, part.axis, part.start, part.length));
    return slice;
  }

  /// Inserts a copy of `op` that computes only its slice, and redirects the views of `op` to the
  /// copy.
  void shrink(Operation *op) {
    const auto &[part, needs] = candidates.at(op);
    rewriter.setInsertionPoint(op);
    graph::Builder g(rewriter, originOf(op));
    Values operands(op->getOperands());
    for (auto [operand, need] : llvm::zip_equal(operands, needs))
      if (need)
        operand = sliced(g, operand, *need);

    Value whole = op->getResult(0);
    Extents extents = extentsOf(whole).with(part.axis, part.length);
    Operation *copy = clone(rewriter, op, tensorType(extents, elementTypeOf(whole)), operands);
    parts[whole] = {part, copy->getResult(0)};

    for (Operation *user : llvm::make_early_inc_range(op->getUsers())) {
      auto view = dyn_cast<ViewOp>(user);
      if (!view || candidates.contains(view))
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
  DenseMap<Operation *, Candidate> candidates;
  /// The most recent slice of each tensor.
  DenseMap<Value, std::pair<Slice, Value>> parts;
};

} // namespace

void hoistSlices(func::FuncOp function, const CompileOptions &) { SliceHoister(function).run(); }

} // namespace pumice
