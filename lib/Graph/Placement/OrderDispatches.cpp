// Reorders dispatches so that independent ones are adjacent. The runtime needs a barrier only where
// a dispatch reads what was written since the last barrier, so adjacent ones run together:
//
//   a1, a2(a1), b1, b2(b1)  ->  a1, b1, a2(a1), b2(b1)
//
// This is level scheduling, between the ops that nothing may move past:
//
// 1. Each op gets its earliest level: one more than that of its operands, and of the sizes that it
//    needs read back. That leaves as many barriers as the longest chain of dependencies needs.
// 2. A dispatch that writes more than it reads moves to its latest level, to save memory.
// 3. The ops are sorted by level, unless that raises the peak of live memory too much.

#include "pumice/Graph/IR/Layout.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Graph/Passes.h"

namespace pumice {
namespace {

using namespace graph;

/// Interleaved branches keep their tensors alive at the same time. The peak of live memory may grow
/// by this factor, plus this many bytes.
constexpr double kMaxGrowth = 1.1;
constexpr int64_t kSpareBytes = 16 << 20;

bool isDispatch(Operation *op) { return isa<GroupOp, DispatchOp>(op); }

/// Whether no op may move past this one. A read_size is no boundary, because its symbol shows which
/// ops depend on it.
bool isSchedulingBoundary(Operation *op) {
  return op->hasTrait<OpTrait::IsTerminator>() ||
         (!isPure(op) && !isa<ReadSizeOp, CheckOp, AssertOp>(op));
}

int64_t bytesOf(ValueRange tensors) {
  int64_t bytes = 0;
  for (Value tensor : tensors)
    bytes += isConstant(tensor) ? 0 : Layout::of(tensor).getByteSize();
  return bytes;
}

/// Returns the peak of live memory while the ops run, relative to that at their start.
int64_t peakBytes(ArrayRef<Operation *> ops) {
  DenseMap<Value, unsigned> reads;
  for (Operation *op : ops)
    for (Value operand : op->getOperands())
      ++reads[operand];
  DenseMap<Value, unsigned> done;
  int64_t live = 0, peak = 0;
  for (Operation *op : ops) {
    live += bytesOf(op->getResults());
    peak = std::max(peak, live);
    for (Value operand : op->getOperands()) {
      bool isLastHere = ++done[operand] == reads.at(operand);
      if (isLastHere && operand.getDefiningOp() && operand.hasNUses(reads.at(operand)))
        live -= bytesOf(operand);
    }
  }
  return peak;
}

/// The levels of the ops between two boundaries. Within a level, dispatches come before other ops.
class Levels {
public:
  explicit Levels(ArrayRef<Operation *> ops) {
    int64_t last = 0;
    for (Operation *op : ops) {
      int64_t level = earliest(op);
      last = std::max(last, level);
      levels[op] = level;
      if (auto read = dyn_cast<ReadSizeOp>(op))
        known[getAffineSymbolExpr(read.getVariable(), op->getContext())] = level;
    }
    // A dispatch that makes more bytes than it reads waits until they are needed. Those that
    // assemble a tensor stay apart, since they would need barriers between them.
    for (Operation *op : llvm::reverse(ops))
      if (isDispatch(op) && bytesOf(op->getResults()) > bytesOf(op->getOperands()) &&
          llvm::none_of(op->getUsers(), llvm::IsaPred<AssembleOp>))
        levels[op] = latest(op, last);
  }

  std::pair<int64_t, bool> placeOf(Operation *op) const { return {levels.at(op), !isDispatch(op)}; }

private:
  int64_t earliest(Operation *op) {
    int64_t level = 0;
    for (Value operand : op->getOperands())
      level = std::max(level, levels.lookup(operand.getDefiningOp()));
    op->walk([&](Operation *part) {
      level = std::max(level, whenKnown(part->getAttrDictionary()));
      for (Type type : part->getResultTypes())
        level = std::max(level, whenKnown(TypeAttr::get(type)));
    });
    return level + (isDispatch(op) ? 1 : 0);
  }

  int64_t latest(Operation *op, int64_t last) const {
    for (Operation *user : op->getUsers())
      if (auto found = levels.find(user); found != levels.end())
        last = std::min(last, found->second - (isDispatch(user) ? 1 : 0));
    return last;
  }

  /// Returns the level after which the host knows all the symbols in an attribute.
  int64_t whenKnown(Attribute attribute) const {
    int64_t level = 0;
    for (Index variable : variablesOf(attribute))
      level = std::max(level, known.lookup(variable));
    return level;
  }

  DenseMap<Operation *, int64_t> levels;
  DenseMap<Index, int64_t> known;
};

void order(ArrayRef<Operation *> ops, Operation *boundary) {
  Levels levels(ops);
  SmallVector<Operation *> sorted(ops);
  std::ranges::stable_sort(sorted, {}, [&](Operation *op) { return levels.placeOf(op); });
  if (peakBytes(sorted) > kMaxGrowth * peakBytes(ops) + kSpareBytes)
    return;
  for (Operation *op : sorted)
    op->moveBefore(boundary);
}

} // namespace

void orderDispatches(func::FuncOp function, const CompileOptions &) {
  SmallVector<Operation *> ops;
  for (Operation &op : function.front()) {
    if (isSchedulingBoundary(&op))
      order(std::exchange(ops, {}), &op);
    else
      ops.push_back(&op);
  }
}

} // namespace pumice
