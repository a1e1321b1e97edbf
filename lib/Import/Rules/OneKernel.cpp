// Imports pumice.OneKernel, with which the ONNX front end ends the conversion of a camera frame.
// It returns its input, and marks all the ops that compute that with graph.one_kernel.
//
// Those are a few hundred cheap ops on a pixel's coordinates and bytes. Fusion would cut them into
// several kernels, and each cut would store a whole plane.

#include "../Node.h"

namespace pumice::onnx {
namespace {

Outputs oneKernel(const Node &n) {
  Values pending{n[0]};
  while (!pending.empty()) {
    Operation *op = pending.pop_back_val().getDefiningOp();
    if (!isa_and_present<graph::Computation>(op) || graph::isInOneKernel(op))
      continue;
    graph::setInOneKernel(op);
    llvm::append_range(pending, op->getOperands());
  }
  return {n[0]};
}

Rules rules() { return {{"pumice.OneKernel", oneKernel}}; }

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
