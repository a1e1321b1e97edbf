// Puts dispatches that do not depend on each other side by side. The runtime needs a barrier only
// where a dispatch reads what one since the last barrier wrote, so such a wave runs as one:
//
//   a1, a2(a1), b1, b2(b1)  ->  a1, b1, a2(a1), b2(b1)
//
// That leaves as many waves as the longest chain has links.

#include "pumice/Graph/IR/Layout.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Graph/Passes.h"

namespace pumice {
namespace {

using namespace graph;

/// Branches that run side by side hold their tensors side by side. They may take this much more
/// memory at the peak: a share of it, and so many bytes.
constexpr double kMaxGrowth = 1.1;
constexpr int64_t kSpareBytes = 16 << 20;

bool isDispatch(Operation *op) { return isa<GroupOp, DispatchOp>(op); }

/// Nothing moves past these. What a size that is read back bears on can be told from its symbol.
bool isFence(Operation *op) {
  return op->hasTrait<OpTrait::IsTerminator>() ||
         (!isPure(op) && !isa<ReadSizeOp, CheckOp, AssertOp>(op));
}

int64_t bytesOf(ValueRange tensors) {
  int64_t bytes = 0;
  for (Value tensor : tensors)
    bytes += isConstant(tensor) ? 0 : Layout::of(tensor).getByteSize();
  return bytes;
}

/// The most bytes by which the tensors that are alive at once exceed those at the start.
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

/// The waves of the ops between two fences. What is no dispatch comes at the end of its wave.
class Waves {
public:
  explicit Waves(ArrayRef<Operation *> ops) {
    int64_t last = 0;
    for (Operation *op : ops) {
      int64_t wave = earliest(op);
      last = std::max(last, wave);
      waves[op] = wave;
      if (auto read = dyn_cast<ReadSizeOp>(op))
        known[getAffineSymbolExpr(read.getVariable(), op->getContext())] = wave;
    }
    // A dispatch that makes more bytes than it reads waits until they are needed.
    for (Operation *op : llvm::reverse(ops))
      if (isDispatch(op) && bytesOf(op->getResults()) > bytesOf(op->getOperands()))
        waves[op] = latest(op, last);
  }

  std::pair<int64_t, bool> placeOf(Operation *op) const { return {waves.at(op), !isDispatch(op)}; }

private:
  int64_t earliest(Operation *op) {
    int64_t wave = 0;
    for (Value operand : op->getOperands())
      wave = std::max(wave, waves.lookup(operand.getDefiningOp()));
    op->walk([&](Operation *part) {
      wave = std::max(wave, whenKnown(part->getAttrDictionary()));
      for (Type type : part->getResultTypes())
        wave = std::max(wave, whenKnown(TypeAttr::get(type)));
    });
    return wave + (isDispatch(op) ? 1 : 0);
  }

  int64_t latest(Operation *op, int64_t last) const {
    for (Operation *user : op->getUsers())
      if (auto found = waves.find(user); found != waves.end())
        last = std::min(last, found->second - (isDispatch(user) ? 1 : 0));
    return last;
  }

  /// The wave after which the host has all the symbols in an attribute.
  int64_t whenKnown(Attribute attribute) {
    llvm::SetVector<Index> symbols;
    collectSymbols(attribute, symbols);
    int64_t wave = 0;
    for (Index symbol : symbols) {
      if (!known.contains(symbol)) {
        int64_t operands = whenKnown(lookUpSymbol(symbol));
        known[symbol] = operands;
      }
      wave = std::max(wave, known.at(symbol));
    }
    return wave;
  }

  DenseMap<Operation *, int64_t> waves;
  DenseMap<Index, int64_t> known;
};

void order(ArrayRef<Operation *> ops, Operation *fence) {
  Waves waves(ops);
  SmallVector<Operation *> sorted(ops);
  std::ranges::stable_sort(sorted, {}, [&](Operation *op) { return waves.placeOf(op); });
  if (peakBytes(sorted) > kMaxGrowth * peakBytes(ops) + kSpareBytes)
    return;
  for (Operation *op : sorted)
    op->moveBefore(fence);
}

} // namespace

LogicalResult orderDispatches(ModuleOp module, const CompileOptions &) {
  for (func::FuncOp function : graphsOf(module)) {
    SmallVector<Operation *> ops;
    for (Operation &op : function.front()) {
      if (isFence(&op))
        order(std::exchange(ops, {}), &op);
      else
        ops.push_back(&op);
    }
  }
  return success();
}

} // namespace pumice
