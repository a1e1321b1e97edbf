#include "vulkan/planning/ArenaPlanner.h"

#include "support/Testing.h"

namespace pumice::vulkan {
namespace {

constexpr uint64_t kSteps = 60;

Tenant makeBuffer(uint64_t bytes, Range lifetime) { return {bytes, 1, false, lifetime}; }

/// As in a network: each step makes a tensor, and most die soon.
std::vector<Tenant> makeRandomTenants(uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<Tenant> tenants;
  for (uint64_t step = 0; step < kSteps; ++step) {
    uint64_t life = 2 + random() % (random() % 8 ? 3 : 20);
    tenants.push_back({.bytes = 1 + random() % 100000,
                       .alignment = uint64_t{1} << random() % 10,
                       .isImage = random() % 2 == 0,
                       .lifetime = {step, step + life}});
  }
  return tenants;
}

uint64_t getPeak(std::span<const Tenant> tenants) {
  std::vector<uint64_t> live(2 * kSteps);
  for (const Tenant &tenant : tenants)
    for (uint64_t step = tenant.lifetime.begin; step < tenant.lifetime.end; ++step)
      live[step] += tenant.bytes;
  return std::ranges::max(live);
}

void expectSound(const ArenaPlan &plan, std::span<const Tenant> tenants, uint64_t page) {
  auto getPages = [&](size_t index) {
    uint64_t begin = plan.places[index].begin;
    return Range{begin / page, (begin + tenants[index].bytes - 1) / page + 1};
  };
  for (size_t a = 0; a < tenants.size(); ++a) {
    ASSERT_EQ(plan.places[a].begin % tenants[a].alignment, 0U);
    ASSERT_EQ(plan.alignment % tenants[a].alignment, 0U);
    ASSERT_LE(plan.places[a].begin + tenants[a].bytes, plan.places[a].end);
    ASSERT_LE(plan.places[a].end, plan.bytes);
    for (size_t b = 0; b < a; ++b) {
      bool share = plan.places[a].overlaps(plan.places[b]);
      ASSERT_FALSE(share && tenants[a].lifetime.overlaps(tenants[b].lifetime));
      bool alias = tenants[a].isImage != tenants[b].isImage && getPages(a).overlaps(getPages(b));
      ASSERT_TRUE(share || !alias);
    }
  }
}

TEST(ArenaPlanner, AChainNeedsTwoPlaces) {
  std::vector<Tenant> tenants;
  tenants.reserve(10);
  for (uint64_t step = 0; step < 10; ++step)
    tenants.push_back(makeBuffer(100, {step, step + 2}));
  EXPECT_EQ(planArena(tenants, 1).bytes, 200U);
}

TEST(ArenaPlanner, RandomPlansAreSoundAndCloseToThePeak) {
  constexpr uint32_t kSeeds = 300;
  std::vector<Range> waves;
  for (uint64_t step = 0; step < kSteps; step += 2)
    waves.push_back({step, step + 2});

  double meanRatio = 0;
  for (uint32_t seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(seed);
    std::vector<Tenant> tenants = makeRandomTenants(seed);
    uint64_t page = seed % 2 ? 1024 : 1;
    ArenaPlan plan = planArena(tenants, page);
    expectSound(plan, tenants, page);
    expectSound(planArenaForWaves(tenants, page, waves), tenants, page);

    double ratio = static_cast<double>(plan.bytes) / getPeak(tenants);
    EXPECT_LT(ratio, 1.3);
    meanRatio += ratio / kSeeds;
  }
  EXPECT_LT(meanRatio, 1.05);
}

TEST(ArenaPlanner, KeepsAWaveApartOnlyIfThatIsCheap) {
  std::array waves = {Range{0, 2}, Range{2, 3}};
  auto planWith = [&](uint64_t bytes) {
    std::array tenants = {makeBuffer(1000, {0, 3}), makeBuffer(bytes, {0, 1}),
                          makeBuffer(bytes, {1, 2}), makeBuffer(bytes, {2, 3})};
    return planArenaForWaves(tenants, 1, waves).bytes;
  };
  EXPECT_EQ(planWith(100), 1200U);
  EXPECT_EQ(planWith(1000), 2000U);
}

} // namespace
} // namespace pumice::vulkan
