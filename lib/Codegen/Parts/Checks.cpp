#include "Checks.h"

#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/Analysis/Ranges.h"
#include "pumice/Graph/IR/AttributeNames.h"
#include "pumice/Kernel/Narrow.h"

#include <bit>

namespace pumice::codegen {
namespace {

using namespace kernel;

/// Returns a prefix such as "node 'conv1': ". Of several fused nodes it names the last, which gave
/// the result.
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

/// Returns the message of the flag that follows those of the results.
std::string describeInnerCheck(graph::GroupOp group) {
  SmallVector<Operation *> anchors = graph::anchorsIn(*group.getBody());
  if (anchors.empty()) {
    for (Operation &op : *group.getBody())
      if (auto message = op.getAttrOfType<StringAttr>(graph::kIfInfinite))
        return describeNode(op.getLoc(), group.getLoc()) + message.str();
    return {};
  }
  std::string node = describeNode(anchors[0]->getLoc(), group.getLoc());
  if (auto tiles = dyn_cast<TilesAttr>(group.getScheduleAttr()); tiles && tiles.getHalfSums())
    return node +
           "a sum in fp16 is near 65504 or beyond it, or has a term that is infinite or NaN\n"
           "  keep this node in fp32, or accumulate in fp32";
  return node + describeOverflow("an operand");
}

/// Returns the bits of |x|. Tests on these work even if the driver assumes that floats are finite.
Val magnitudeBits(Val x) { return x.convert<arith::BitcastOp>(x.getBuilder().i32) & INT32_MAX; }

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
  messages.push_back(describeInnerCheck(group));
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
    if (memory && (isChecked || (isHalf && graph::fitsHalf(root)))) {
      auto argument = cast<BlockArgument>(memory);
      cast<func::FuncOp>(argument.getOwner()->getParentOp())
          .setArgAttr(argument.getArgNumber(), kInRange, UnitAttr::get(group.getContext()));
    }
  }
}

bool Checks::mayOverflow(Value inside) {
  // In a model whose own type is f16, overflowing to infinity is the right result.
  Operation *op = inside.getDefiningOp();
  bool mayBeInfinite = elementTypeOf(inside).isF16() && !(op && op->hasAttr(graph::kIfInfinite));
  return !mayBeInfinite && !graph::fitsHalf(inside);
}

void Checks::flag(int64_t number, Value tensor, ArrayRef<Index> coordinates, Val failed) {
  // Threads also compute elements beyond the run's extents, from whatever the memory holds.
  Val exists = k.mask(boundsOf(coordinates, extentsOf(tensor)));
  k.flag(number, exists ? failed & exists : failed);
}

void Checks::checkResult(int64_t number, ArrayRef<Index> coordinates, Val value) {
  if (kinds[number] == Kind::None)
    return;
  if (!dependsOn(coordinates, k.component()))
    value = value[0];
  flag(number, group->getResult(number), coordinates,
       kinds[number] == Kind::Assertion ? value ^ 1 : overflowsHalf(value));
}

void Checks::checkOperand(Val value, Val exists) {
  k.flag(group.getNumResults(), exists ? overflowsHalf(value) & exists : overflowsHalf(value));
}

// Testing each sum would convert it to f32, and the tile would no longer fit an Adreno's registers.
// So the sums are added up in fp16, which keeps any infinity or NaN, and only the total is tested.
Val Checks::findOverflowedSums(Value anchor, ArrayRef<Val> sums,
                               function_ref<Coordinates(int64_t)> coordinatesOf) {
  Val total = k.constant(sums[0].getType(), 0);
  for (auto [number, sum] : llvm::zip(llvm::seq(std::ssize(sums)), sums)) {
    auto next = k.create<arith::AddFOp>(total, sum);
    next->setAttr(kRelaxed, UnitAttr::get(group.getContext()));
    total = select(k.mask(boundsOf(coordinatesOf(number), extentsOf(anchor))), k.wrap(next), total);
  }
  constexpr auto kLimit = std::bit_cast<int32_t>(graph::kLargestHalf);
  return anyComponent(lessEqual(kLimit, magnitudeBits(total)));
}

void Checks::flagSums(Val overflowed) {
  if (overflowed)
    k.flag(group.getNumResults(), overflowed);
}

void Checks::checkComputed(Value inside, ArrayRef<Index> coordinates, Val value) {
  if (inside.getDefiningOp()->hasAttr(graph::kIfInfinite))
    flag(group.getNumResults(), inside, coordinates,
         equal(magnitudeBits(value), std::bit_cast<int32_t>(HUGE_VALF)));
}

} // namespace pumice::codegen
