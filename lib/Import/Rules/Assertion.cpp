// Imports pumice.Assert, with which the PyTorch front end records the assumptions of a trace:
//
//   pumice.Assert<message = "...">(condition)  ->  graph.check condition else "..."
//
// A condition that depends on the elements of a tensor becomes a graph.assert.

#include "../Node.h"

namespace pumice::onnx {
namespace {

Outputs assertion(const Node &n) {
  n.g.requireAll(n.g.cast(n.scalarInput(0), n.g.i1), n.string("message", "an assertion fails"));
  return {};
}

Rules rules() { return {{"pumice.Assert", assertion}}; }

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
