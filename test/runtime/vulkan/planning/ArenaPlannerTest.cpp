#include "vulkan/planning/ArenaPlanner.h"

#include "support/Testing.h"

namespace pumice::vulkan {
namespace {

constexpr uint64_t kSteps = 60;

AllocationRequest makeBuffer(uint64_t bytes, Range lifetime) { return {bytes, 1, false, lifetime}; }

/// As in a network: each step makes a tensor, and most die soon.
std::vector<AllocationRequest> makeRandomRequests(uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<AllocationRequest> requests;
  for (uint64_t step = 0; step < kSteps; ++step) {
    uint64_t life = 2 + random() % (random() % 8 ? 3 : 20);
    requests.push_back({.bytes = 1 + random() % 100000,
                        .alignment = uint64_t{1} << random() % 10,
                        .isImage = random() % 2 == 0,
                        .lifetime = {step, step + life}});
  }
  return requests;
}

uint64_t getPeak(std::span<const AllocationRequest> requests) {
  std::vector<uint64_t> live(2 * kSteps);
  for (const AllocationRequest &request : requests)
    for (uint64_t step = request.lifetime.begin; step < request.lifetime.end; ++step)
      live[step] += request.bytes;
  return std::ranges::max(live);
}

void expectSound(const ArenaPlan &plan, std::span<const AllocationRequest> requests,
                 uint64_t page) {
  auto getPages = [&](size_t index) {
    uint64_t begin = plan.places[index].begin;
    return Range{begin / page, (begin + requests[index].bytes - 1) / page + 1};
  };
  for (size_t a = 0; a < requests.size(); ++a) {
    ASSERT_EQ(plan.places[a].begin % requests[a].alignment, 0U);
    ASSERT_EQ(plan.alignment % requests[a].alignment, 0U);
    ASSERT_LE(plan.places[a].begin + requests[a].bytes, plan.places[a].end);
    ASSERT_LE(plan.places[a].end, plan.bytes);
    for (size_t b = 0; b < a; ++b) {
      bool share = plan.places[a].overlaps(plan.places[b]);
      ASSERT_FALSE(share && requests[a].lifetime.overlaps(requests[b].lifetime));
      bool alias = requests[a].isImage != requests[b].isImage && getPages(a).overlaps(getPages(b));
      ASSERT_TRUE(share || !alias);
    }
  }
}

TEST(ArenaPlanner, AChainNeedsTwoPlaces) {
  std::vector<AllocationRequest> requests;
  requests.reserve(10);
  for (uint64_t step = 0; step < 10; ++step)
    requests.push_back(makeBuffer(100, {step, step + 2}));
  EXPECT_EQ(planArena(requests, 1).bytes, 200U);
}

TEST(ArenaPlanner, RandomPlansAreSoundAndCloseToThePeak) {
  constexpr uint32_t kSeeds = 300;
  std::vector<Range> intervals;
  for (uint64_t step = 0; step < kSteps; step += 2)
    intervals.push_back({step, step + 2});

  double meanRatio = 0;
  for (uint32_t seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(seed);
    std::vector<AllocationRequest> requests = makeRandomRequests(seed);
    uint64_t page = seed % 2 ? 1024 : 1;
    ArenaPlan plan = planArena(requests, page);
    expectSound(plan, requests, page);
    expectSound(planArenaForOverlap(requests, page, intervals), requests, page);

    double ratio = static_cast<double>(plan.bytes) / getPeak(requests);
    EXPECT_LT(ratio, 1.3);
    meanRatio += ratio / kSeeds;
  }
  EXPECT_LT(meanRatio, 1.05);
}

TEST(ArenaPlanner, AvoidsReuseInABarrierIntervalOnlyIfThatIsCheap) {
  std::array intervals = {Range{0, 2}, Range{2, 3}};
  auto planWith = [&](uint64_t bytes) {
    std::array requests = {makeBuffer(1000, {0, 3}), makeBuffer(bytes, {0, 1}),
                           makeBuffer(bytes, {1, 2}), makeBuffer(bytes, {2, 3})};
    return planArenaForOverlap(requests, 1, intervals).bytes;
  };
  EXPECT_EQ(planWith(100), 1200U);
  EXPECT_EQ(planWith(1000), 2000U);
}

} // namespace
} // namespace pumice::vulkan
