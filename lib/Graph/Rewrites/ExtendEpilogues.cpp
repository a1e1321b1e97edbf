// Moves element-wise ops above the transposes and reshapes that separate them from a convolution or
// matmul, so that they fuse into its epilogue. Their other operands get the inverse views:
//
//   transpose(matmul(x, w)) * scale + r
//     ->  transpose(matmul(x, w) * transpose(scale) + transpose(r))

#include "pumice/Graph/Analysis/Epilogue.h"
#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/IR/Builder.h"
#include "pumice/Graph/Passes.h"

namespace pumice {
namespace {

using namespace graph;

/// Applies the inverse of a transpose or reshape. `tensor` broadcasts to the view's result, and the
/// returned tensor broadcasts to the view's operand.
Value applyInverseView(graph::Builder &g, Operation *view, Value tensor) {
  Extents own = extentsOf(tensor), before = extentsOf(view->getOperand(0));
  Extents after = extentsOf(view->getResult(0));
  while (!own.empty() && own.front() == 1)
    own.erase(own.begin());
  if (auto transpose = dyn_cast<TransposeOp>(view); transpose && !own.empty()) {
    own.insert(own.begin(), after.size() - own.size(), 1);
    return g.transpose(g.reshape(tensor, own), invertPermutationVector(transpose.getOrder()));
  }
  if (own.size() <= before.size() &&
      before.part(before.size() - own.size()) == after.part(after.size() - own.size()))
    return g.reshape(tensor, own);
  return g.reshape(g.broadcast(tensor, after), before);
}

/// Applies the same transpose or reshape as `view` to another tensor.
Value applyView(graph::Builder &g, Operation *view, Value tensor) {
  if (auto transpose = dyn_cast<TransposeOp>(view))
    return g.transpose(tensor, transpose.getOrder());
  return g.reshape(tensor, extentsOf(view->getResult(0)));
}

/// Returns the chain of transposes and reshapes after `value`, in which each op is the only user of
/// the one before it.
SmallVector<Operation *> viewsAfter(Value value) {
  SmallVector<Operation *> views;
  while (value.hasOneUse() && isa<TransposeOp, ReshapeOp>(*value.user_begin())) {
    views.push_back(*value.user_begin());
    value = views.back()->getResult(0);
  }
  return views;
}

class EpilogueExtender {
public:
  explicit EpilogueExtender(func::FuncOp function)
      : function(function), rewriter(function.getContext()) {}

  void run() {
    SmallVector<Operation *> anchors = anchorsIn(function.front());
    for (Operation *anchor : anchors)
      inEpilogue.insert_range(Epilogue(anchor).ops);
    // Visit the anchors in reverse, so that an addition of two anchors joins the later one.
    for (Operation *anchor : llvm::reverse(anchors))
      for (Value end = Epilogue(anchor).result(); end;)
        end = extend(end);
    eraseDeadOps(function);
  }

private:
  /// Moves the element-wise ops that follow the views after `end` above those views. Returns the
  /// new end of the epilogue, or null if nothing could move.
  Value extend(Value end) {
    SmallVector<Operation *> views = viewsAfter(end);
    if (views.empty())
      return {};
    Epilogue afterViews(views.back());
    ArrayRef<Operation *> maps = ArrayRef(afterViews.ops).drop_front();
    if (maps.empty() || llvm::any_of(maps, [&](Operation *op) { return inEpilogue.contains(op); }))
      return {};

    rewriter.setInsertionPoint(maps.back());
    IRMapping moved;
    moved.map(views.back()->getResult(0), end);
    for (Operation *op : maps) {
      graph::Builder g(rewriter, originOf(op));
      for (Value operand : op->getOperands()) {
        if (moved.contains(operand))
          continue;
        Value before = operand;
        for (Operation *view : llvm::reverse(views))
          before = applyInverseView(g, view, before);
        moved.map(operand, before);
      }
      Operation *copy = rewriter.clone(*op, moved);
      copy->getResult(0).setType(tensorType(extentsOf(end), elementTypeOf(op->getResult(0))));
      inEpilogue.insert(copy);
    }

    Value newEnd = moved.lookup(afterViews.result()), result = newEnd;
    for (Operation *view : views) {
      graph::Builder g(rewriter, originOf(view));
      result = applyView(g, view, result);
    }
    afterViews.result().replaceAllUsesWith(result);
    for (Operation *op : llvm::concat<Operation *const>(llvm::reverse(maps), llvm::reverse(views)))
      op->erase();
    return newEnd;
  }

  func::FuncOp function;
  IRRewriter rewriter;
  /// The ops that already belong to an anchor's epilogue.
  DenseSet<Operation *> inEpilogue;
};

} // namespace

void extendEpilogues(func::FuncOp function, const CompileOptions &) {
  EpilogueExtender(function).run();
}

} // namespace pumice
