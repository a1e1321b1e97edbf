#include "vulkan/planning/ArenaPlanner.h"

#include "core/Support.h"
#include "vulkan/planning/AllocationTree.h"

#include <numeric>

namespace pumice::vulkan {
namespace {

/// How much an arena may grow so that independent steps can run concurrently.
constexpr double kMaxGrowthForOverlap = 1.15;

/// Visits the requests by decreasing priority, and gives each the lowest offset that fits.
ArenaPlan placeGreedily(std::span<const AllocationRequest> requests,
                        uint64_t bufferImageGranularity,
                        double (*getPriority)(const AllocationRequest &)) {
  std::vector<size_t> order(requests.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t i) { return getPriority(requests[i]); });

  uint64_t steps = 0, minAlignment = UINT64_MAX;
  for (const AllocationRequest &request : requests) {
    steps = std::max(steps, request.lifetime.begin + 1);
    minAlignment = std::min(minAlignment, request.alignment);
  }

  ArenaPlan plan{.places = std::vector<Range>(requests.size())};
  AllocationTree tree(steps);
  for (size_t index : order) {
    const AllocationRequest &request = requests[index];
    uint64_t page = request.isImage ? bufferImageGranularity : 1;
    uint64_t alignment = std::max(request.alignment, page);
    Range place = tree.findFreeRange(request.lifetime, alignUp(request.bytes, page), alignment);
    // No tensor can start in the padding up to minAlignment. Reserving it too lets adjacent
    // allocations merge into one range, which keeps the searches short.
    tree.allocate(request.lifetime, {place.begin, alignUp(place.end, minAlignment)});
    plan.places[index] = place;
    plan.bytes = std::max(plan.bytes, place.end);
    plan.alignment = std::max(plan.alignment, alignment);
  }
  return plan;
}

/// Extends a lifetime to cover every barrier interval that it overlaps.
Range widenToIntervals(Range steps, std::span<const Range> intervals) {
  std::span<const Range> touched = findOverlapping(intervals, steps);
  return touched.empty() ? steps
                         : Range{touched.front().begin, std::max(touched.back().end, steps.end)};
}

} // namespace

// Neither order always wins. Both place small, short-lived tensors last, into the gaps.
ArenaPlan planArena(std::span<const AllocationRequest> requests, uint64_t bufferImageGranularity) {
  auto getBytes = [](const AllocationRequest &request) -> double { return request.bytes; };
  auto getArea = [](const AllocationRequest &request) {
    return static_cast<double>(request.bytes) * (request.lifetime.end - request.lifetime.begin);
  };
  return std::ranges::min(placeGreedily(requests, bufferImageGranularity, getBytes),
                          placeGreedily(requests, bufferImageGranularity, getArea), {},
                          &ArenaPlan::bytes);
}

ArenaPlan planArenaForOverlap(std::span<const AllocationRequest> requests,
                              uint64_t bufferImageGranularity, std::span<const Range> intervals) {
  std::vector<AllocationRequest> widened(requests.begin(), requests.end());
  for (AllocationRequest &request : widened)
    request.lifetime = widenToIntervals(request.lifetime, intervals);
  ArenaPlan overlapping = planArena(widened, bufferImageGranularity);
  ArenaPlan tight = planArena(requests, bufferImageGranularity);
  return overlapping.bytes <= kMaxGrowthForOverlap * tight.bytes ? overlapping : tight;
}

} // namespace pumice::vulkan
