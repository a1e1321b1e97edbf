#include "vulkan/planning/AllocationTree.h"

#include "support/Testing.h"

namespace pumice::vulkan {
namespace {

TEST(RangeSet, HoldsWhatWasInsertedAndNoMore) {
  RangeSet set;
  for (Range range : {Range{10, 12}, {2, 4}, {6, 8}, {4, 7}, {3, 5}})
    set.insert(range);
  EXPECT_EQ(set.findGap({1, 3}, 1), (Range{8, 10}));
  EXPECT_EQ(set.findGap({1, 3}, 2), (Range{13, 15}));
  EXPECT_TRUE(set.overlaps({8, 11}));
  EXPECT_FALSE(set.overlaps({8, 10}));
}

TEST(AllocationTree, FindsTheSamePlacesAsTryingEveryOffset) {
  struct Taken {
    Range lifetime, place;
  };
  constexpr uint64_t kSteps = 37;
  for (uint32_t seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    AllocationTree tree(kSteps);
    std::vector<Taken> all;
    while (all.size() < 100) {
      uint64_t first = random() % kSteps, bytes = 1 + random() % 20;
      uint64_t alignment = uint64_t{1} << random() % 4;
      Range lifetime{first, random() % 10 == 0 ? UINT64_MAX : first + 1 + random() % 12};

      Range lowest{0, bytes};
      auto isInTheWay = [&](const Taken &other) {
        return other.lifetime.overlaps(lifetime) && other.place.overlaps(lowest);
      };
      while (std::ranges::any_of(all, isInTheWay))
        lowest = {lowest.begin + alignment, lowest.end + alignment};

      ASSERT_EQ(tree.findFreeRange(lifetime, bytes, alignment), lowest);
      tree.allocate(lifetime, lowest);
      all.push_back({lifetime, lowest});
    }
  }
}

} // namespace
} // namespace pumice::vulkan
