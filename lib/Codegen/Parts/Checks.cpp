#include "Checks.h"

#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/Analysis/Ranges.h"
#include "pumice/Kernel/Narrow.h"

namespace pumice::codegen {
namespace {

using namespace kernel;

/// Such as "node 'conv1': ". Of several nodes, the last gave the result.
std::string describeNode(Location location, Location fallback) {
  SmallVector<StringRef> nodes = graph::nodeNames(location);
  if (nodes.empty())
    nodes = graph::nodeNames(fallback);
  return nodes.empty() ? "" : "node '" + nodes.back().str() + "': ";
}

std::string describeOverflow(StringRef what) {
  return (what + " has a value beyond 65504, which fp16 cannot hold\n"
                 "  keep this node in fp32, or compile the model in fp32")
      .str();
}

} // namespace

graph::AssertOp assertionOn(Value result) {
  graph::AssertOp first;
  for (Operation *user : result.getUsers())
    if (auto assertion = dyn_cast<graph::AssertOp>(user))
      first = !first || assertion->isBeforeInBlock(first) ? assertion : first;
  return first;
}

ArrayAttr describeChecks(graph::GroupOp group, int64_t count) {
  SmallVector<std::string> messages;
  for (auto [result, root] : llvm::zip_equal(group.getResults(), group.getRoots())) {
    graph::AssertOp assertion = assertionOn(result);
    messages.push_back(
        describeNode(assertion ? assertion.getLoc() : root.getLoc(), group.getLoc()) +
        (assertion ? assertion.getMessage().str() : describeOverflow("its result")));
  }
  if (SmallVector<Operation *> anchors = graph::anchorsIn(*group.getBody()); !anchors.empty())
    messages.push_back(describeNode(anchors[0]->getLoc(), group.getLoc()) +
                       describeOverflow("an operand"));
  messages.resize(count);
  return count == 0 ? nullptr
                    : mlir::Builder(group).getStrArrayAttr(llvm::to_vector_of<StringRef>(messages));
}

Checks::Checks(kernel::Builder &k, graph::GroupOp group, ValueRange results) : k(k), group(group) {
  for (auto [result, root, memory] :
       llvm::zip_equal(group.getResults(), group.getRoots(), results)) {
    bool isHalf = Layout::of(result).getStorage().isF16(), isChecked = isHalf && mayOverflow(root);
    kinds.push_back(assertionOn(result) ? Kind::Assertion
                    : isChecked         ? Kind::Overflow
                                        : Kind::None);
    if (isChecked || (isHalf && graph::fitsHalf(root))) {
      auto argument = cast<BlockArgument>(memory);
      cast<func::FuncOp>(argument.getOwner()->getParentOp())
          .setArgAttr(argument.getArgNumber(), kInRange, UnitAttr::get(group.getContext()));
    }
  }
}

// A model whose own type is f16 overflows to infinity.
bool Checks::mayOverflow(Value inside) {
  return !elementTypeOf(inside).isF16() && !graph::fitsHalf(inside);
}

void Checks::checkResult(int64_t number, ArrayRef<Index> coordinates, Val value) {
  if (kinds[number] == Kind::None)
    return;
  if (!dependsOn(coordinates, k.component()))
    value = value[0];
  Val failed = kinds[number] == Kind::Assertion ? value ^ 1 : overflowsHalf(value);
  // Threads also compute elements beyond the run's extents, from whatever the memory holds.
  Val exists = k.mask(boundsOf(coordinates, extentsOf(group->getResult(number))));
  k.flag(number, exists ? failed & exists : failed);
}

void Checks::checkOperand(Val value, Val exists) {
  k.flag(group.getNumResults(), exists ? overflowsHalf(value) & exists : overflowsHalf(value));
}

} // namespace pumice::codegen
