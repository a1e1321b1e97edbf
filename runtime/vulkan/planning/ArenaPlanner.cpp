#include "vulkan/planning/ArenaPlanner.h"

#include "core/Support.h"
#include "vulkan/planning/Occupancy.h"

#include <numeric>

namespace pumice::vulkan {
namespace {

/// How much an arena may grow so that more steps overlap.
constexpr double kMaxGrowthForOverlap = 1.15;

/// Takes the tenants by falling priority, and puts each as low as it fits.
ArenaPlan placeGreedily(std::span<const Tenant> tenants, uint64_t bufferImageGranularity,
                        double (*getPriority)(const Tenant &)) {
  std::vector<size_t> order(tenants.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t i) { return getPriority(tenants[i]); });

  uint64_t steps = 0, grain = UINT64_MAX;
  for (const Tenant &tenant : tenants) {
    steps = std::max(steps, tenant.lifetime.begin + 1);
    grain = std::min(grain, tenant.alignment);
  }

  ArenaPlan plan{.places = std::vector<Range>(tenants.size())};
  Occupancy occupancy(steps);
  for (size_t index : order) {
    const Tenant &tenant = tenants[index];
    uint64_t page = tenant.isImage ? bufferImageGranularity : 1;
    uint64_t alignment = std::max(tenant.alignment, page);
    Range place = occupancy.findPlace(tenant.lifetime, alignUp(tenant.bytes, page), alignment);
    // Nothing can start within the last grain. With it, neighbours merge into one range.
    occupancy.take(tenant.lifetime, {place.begin, alignUp(place.end, grain)});
    plan.places[index] = place;
    plan.bytes = std::max(plan.bytes, place.end);
    plan.alignment = std::max(plan.alignment, alignment);
  }
  return plan;
}

Range widenToWaves(Range steps, std::span<const Range> waves) {
  std::span<const Range> met = findOverlapping(waves, steps);
  return met.empty() ? steps : Range{met.front().begin, std::max(met.back().end, steps.end)};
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
