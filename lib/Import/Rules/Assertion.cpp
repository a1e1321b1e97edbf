// pumice.Assert, in which the PyTorch front end states what a trace assumed:
//
//   pumice.Assert<message = "...">(condition)  ->  graph.check condition else "..."

#include "../Node.h"
#include "pumice/Graph/Constants.h"

namespace pumice::onnx {
namespace {

Outputs assertion(const Node &n) {
  StringRef message = n.string("message", "an assertion fails");
  Tensor condition = n.g.cast(n.scalarInput(0), n.g.i1);
  if (std::optional<Extents> known = graph::sizesOf(condition)) {
    n.g.require(known->front(), message);
    return {};
  }
  // Only the device can check a condition that depends on the elements of a tensor.
  unsupported("with a condition that depends on data (" + message.split('\n').first + ")");
}

Rules rules() { return {{"pumice.Assert", assertion}}; }

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
