#include "vulkan/planning/Occupancy.h"

#include <bit>
#include <utility>

namespace pumice::vulkan {
namespace {

/// Which of a node's steps a lifetime contains.
enum class Overlap { All, Middle, Others };

/// Calls `visit(node, overlap)` for the highest nodes whose steps the lifetime contains, and before
/// that for the nodes above those.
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

Occupancy::Occupancy(uint64_t steps) : nodes(2 * std::bit_ceil(steps)) {}

Range Occupancy::findPlace(Range lifetime, uint64_t bytes, uint64_t alignment) const {
  std::vector<const RangeSet *> taken;
  visitNodes(std::span(nodes), lifetime, [&](const Node &node, Overlap overlap) {
    taken.push_back(overlap == Overlap::All ? &node.atAnyStep : &node.throughout);
    if (overlap == Overlap::Middle)
      taken.push_back(&node.atMiddle);
  });
  std::erase_if(taken, [](const RangeSet *set) { return set->isEmpty(); });

  // The place moves up until no set is in its way. One that was is the first to be asked again.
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

void Occupancy::take(Range lifetime, Range place) {
  visitNodes(std::span(nodes), lifetime, [&](Node &node, Overlap overlap) {
    node.atAnyStep.insert(place);
    if (overlap == Overlap::All)
      node.throughout.insert(place);
    if (overlap != Overlap::Others)
      node.atMiddle.insert(place);
  });
}

} // namespace pumice::vulkan
