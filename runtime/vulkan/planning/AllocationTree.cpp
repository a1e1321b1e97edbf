#include "vulkan/planning/AllocationTree.h"

#include <bit>
#include <utility>

namespace pumice::vulkan {
namespace {

/// Which of a node's steps a lifetime contains: all, some including the middle one, or only others.
enum class Overlap { All, Middle, Others };

/// Calls `visit(node, overlap)`, in preorder, for the largest nodes that the lifetime contains and
/// for their ancestors.
template <typename Node, typename Visit>
void descend(std::span<Node> nodes, size_t index, Range steps, Range lifetime, const Visit &visit) {
  if (!lifetime.overlaps(steps))
    return;
  if (lifetime.contains(steps))
    return visit(nodes[index], Overlap::All);
  uint64_t middle = (steps.begin + steps.end) / 2;
  visit(nodes[index], lifetime.contains({middle, middle + 1}) ? Overlap::Middle : Overlap::Others);
  descend(nodes, 2 * index, {steps.begin, middle}, lifetime, visit);
  descend(nodes, 2 * index + 1, {middle, steps.end}, lifetime, visit);
}

template <typename Node, typename Visit>
void visitNodes(std::span<Node> nodes, Range lifetime, const Visit &visit) {
  descend(nodes, 1, {0, nodes.size() / 2}, lifetime, visit);
}

} // namespace

AllocationTree::AllocationTree(uint64_t steps) : nodes(2 * std::bit_ceil(steps)) {}

Range AllocationTree::findFreeRange(Range lifetime, uint64_t bytes, uint64_t alignment) const {
  std::vector<const RangeSet *> taken;
  visitNodes(std::span(nodes), lifetime, [&](const Node &node, Overlap overlap) {
    taken.push_back(overlap == Overlap::All ? &node.atAnyStep : &node.throughout);
    if (overlap == Overlap::Middle)
      taken.push_back(&node.atMiddle);
  });
  std::erase_if(taken, [](const RangeSet *set) { return set->isEmpty(); });

  // Move the candidate up until it overlaps no set. After each move the scan restarts, with the set
  // that caused the move at the front.
  Range place{0, bytes};
  for (auto set = taken.begin(); set != taken.end(); ++set) {
    Range gap = (*set)->findGap(place, alignment);
    if (std::exchange(place, gap) != gap) {
      std::rotate(taken.begin(), set, set + 1);
      set = taken.begin();
    }
  }
  return place;
}

void AllocationTree::allocate(Range lifetime, Range place) {
  visitNodes(std::span(nodes), lifetime, [&](Node &node, Overlap overlap) {
    node.atAnyStep.insert(place);
    if (overlap == Overlap::All)
      node.throughout.insert(place);
    if (overlap != Overlap::Others)
      node.atMiddle.insert(place);
  });
}

} // namespace pumice::vulkan
