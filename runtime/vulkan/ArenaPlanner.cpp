#include "vulkan/ArenaPlanner.h"

#include "core/Support.h"

#include <numeric>

namespace pumice::vulkan {
namespace {

/// How much an arena may grow so that more steps overlap.
constexpr double kMaxGrowthForOverlap = 1.15;

/// The lowest place that overlaps none of those taken.
Range findPlace(uint64_t bytes, uint64_t alignment, std::vector<Range> taken) {
  std::ranges::sort(taken, {}, &Range::begin);
  uint64_t offset = 0;
  for (const Range &other : taken) {
    if (offset + bytes <= other.begin)
      break;
    offset = std::max(offset, alignUp(other.end, alignment));
  }
  return {offset, offset + bytes};
}

/// Takes the tenants by falling priority, and puts each as low as it fits.
ArenaPlan placeGreedily(std::span<const Tenant> tenants, uint64_t bufferImageGranularity,
                        double (*getPriority)(const Tenant &)) {
  std::vector<size_t> order(tenants.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t i) { return getPriority(tenants[i]); });

  ArenaPlan plan{.places = std::vector<Range>(tenants.size())};
  for (size_t placed = 0; placed < order.size(); ++placed) {
    const Tenant &tenant = tenants[order[placed]];
    std::vector<Range> taken;
    for (size_t other : std::span(order).first(placed))
      if (tenants[other].lifetime.overlaps(tenant.lifetime))
        taken.push_back(plan.places[other]);

    uint64_t page = tenant.isImage ? bufferImageGranularity : 1;
    uint64_t alignment = std::max(tenant.alignment, page);
    Range place = findPlace(alignUp(tenant.bytes, page), alignment, std::move(taken));
    plan.places[order[placed]] = place;
    plan.bytes = std::max(plan.bytes, place.end);
    plan.alignment = std::max(plan.alignment, alignment);
  }
  return plan;
}

Range widenToWaves(Range steps, std::span<const Range> waves) {
  auto first = std::ranges::upper_bound(waves, steps.begin, {}, &Range::end);
  auto last = std::ranges::lower_bound(waves, steps.end, {}, &Range::end);
  return {first == waves.end() ? steps.begin : first->begin,
          last == waves.end() ? steps.end : last->end};
}

} // namespace

// Neither order is always the better one. Both leave the gaps to small and brief tenants.
ArenaPlan planArena(std::span<const Tenant> tenants, uint64_t bufferImageGranularity) {
  auto getBytes = [](const Tenant &tenant) -> double { return tenant.bytes; };
  auto getArea = [](const Tenant &tenant) {
    return static_cast<double>(tenant.bytes) * (tenant.lifetime.end - tenant.lifetime.begin);
  };
  return std::ranges::min(placeGreedily(tenants, bufferImageGranularity, getBytes),
                          placeGreedily(tenants, bufferImageGranularity, getArea), {},
                          &ArenaPlan::bytes);
}

ArenaPlan planArenaForWaves(std::span<const Tenant> tenants, uint64_t bufferImageGranularity,
                            std::span<const Range> waves) {
  std::vector<Tenant> widened(tenants.begin(), tenants.end());
  for (Tenant &tenant : widened)
    tenant.lifetime = widenToWaves(tenant.lifetime, waves);
  ArenaPlan roomy = planArena(widened, bufferImageGranularity);
  ArenaPlan tight = planArena(tenants, bufferImageGranularity);
  return roomy.bytes <= kMaxGrowthForOverlap * tight.bytes ? roomy : tight;
}

} // namespace pumice::vulkan
