#include "vulkan/planning/Hazards.h"

#include "support/Testing.h"

namespace pumice::vulkan {
namespace {

using Steps = std::vector<std::vector<Access>>;

Access reads(uint64_t begin, uint64_t end) { return {{begin, end}, false}; }
Access writes(uint64_t begin, uint64_t end) { return {{begin, end}, true}; }

size_t countIntervals(Access first, Access second) {
  return findBarrierIntervals(Steps{{first}, {second}}).size();
}

TEST(Hazards, NeedAWriteAndASharedByte) {
  EXPECT_EQ(countIntervals(writes(0, 8), reads(7, 9)), 2U);
  EXPECT_EQ(countIntervals(reads(7, 9), writes(0, 8)), 2U);
  EXPECT_EQ(countIntervals(writes(0, 8), writes(2, 3)), 2U);
  EXPECT_EQ(countIntervals(reads(0, 8), reads(0, 8)), 1U);
  EXPECT_EQ(countIntervals(writes(0, 8), writes(8, 9)), 1U);
  EXPECT_EQ(countIntervals(writes(8, 9), writes(0, 8)), 1U);
}

TEST(Hazards, TheBranchesOfADiamondOverlap) {
  Steps steps = {{writes(0, 1)},
                 {reads(0, 1), writes(1, 2)},
                 {reads(0, 1), writes(2, 3)},
                 {reads(1, 2), reads(2, 3), writes(3, 4)}};
  EXPECT_THAT(findBarrierIntervals(steps), ElementsAre(Range{0, 1}, Range{1, 3}, Range{3, 4}));
}

TEST(Hazards, ReachBackOverIndependentSteps) {
  EXPECT_THAT(findBarrierIntervals(Steps{{writes(0, 1)}, {}, {writes(1, 2)}, {reads(0, 1)}}),
              ElementsAre(Range{0, 3}, Range{3, 4}));
}

TEST(Hazards, AStepIsNoHazardToItself) {
  EXPECT_THAT(findBarrierIntervals(Steps{{writes(1, 2)}, {reads(0, 1), writes(0, 1)}}),
              ElementsAre(Range{0, 2}));
  EXPECT_THAT(findBarrierIntervals({}), IsEmpty());
}

} // namespace
} // namespace pumice::vulkan
