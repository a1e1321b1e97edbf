#include "vulkan/execution/Arena.h"

#include "support/Driver.h"

namespace pumice::vulkan {
namespace {

class ArenaOnDevice : public testing::Test {
protected:
  static constexpr Extent kExtent{64, 64};
  static constexpr uint64_t kTensorBytes = 64 * 64 * 16;

  std::shared_ptr<Adapter> adapter = shareBestAdapter();
  ModuleBuilder builder{kExtent};
};

TEST_F(ArenaOnDevice, BuffersAndImagesShareMemory) {
  builder = makeChain(30, kExtent);
  uint32_t last = builder.getEntry().inputs[0]->tensor;
  for (int step = 0; step < 4; ++step)
    last = builder.addSum({last}, step < 2 ? builder.addImage() : builder.addBuffer());
  // The two ports, and one step's operand and result.
  Arena arena(*adapter, builder.getPlan());
  EXPECT_EQ(arena.getBytes(), 4 * kTensorBytes);
  EXPECT_EQ(arena.countLiveBytes(), 4 * kTensorBytes);
}

TEST_F(ArenaOnDevice, EntryPointsShareMemoryAlsoForTheirPorts) {
  builder = makeChain(3, kExtent);
  builder.addEntry("other");
  uint32_t x = builder.addInput("x");
  builder.addSum({builder.addSum({x}, builder.addBuffer())}, builder.addOutput("y"));
  EXPECT_EQ(Arena(*adapter, builder.getPlan()).getBytes(), 4 * kTensorBytes);
}

TEST_F(ArenaOnDevice, IndependentStepsFormOneBarrierInterval) {
  uint32_t x = builder.addInput("x");
  uint32_t left = builder.addSum({x}, builder.addImage());
  uint32_t right = builder.addSum({x}, builder.addImage());
  builder.addSum({left, right}, builder.addOutput("y"));

  Arena arena(*adapter, builder.getPlan());
  EXPECT_THAT(arena.getBarrierIntervals(), ElementsAre(Range{0, 2}, Range{2, 3}));
  EXPECT_THAT(arena.getFreshImages({0, 2}),
              ElementsAre(arena.getImage(left).getHandle(), arena.getImage(right).getHandle()));
  EXPECT_THAT(arena.getFreshImages({2, 3}), IsEmpty());
}

TEST_F(ArenaOnDevice, ReusedMemoryPutsABarrierBetweenIndependentSteps) {
  builder.addSum({}, builder.addBuffer());
  builder.addSum({}, builder.addImage());
  Arena arena(*adapter, builder.getPlan());
  ASSERT_EQ(arena.getBytes(), kTensorBytes);
  EXPECT_EQ(arena.getBarrierIntervals().size(), 2U);
}

TEST_F(ArenaOnDevice, ATransitionCountsAsAWrite) {
  // Both steps only read the memory that they share.
  builder.addSum({builder.addBuffer()}, builder.addOutput("a"));
  builder.addSum({builder.addImage()}, builder.addOutput("b"));
  Arena arena(*adapter, builder.getPlan());
  ASSERT_EQ(arena.getBytes(), 3 * kTensorBytes);
  EXPECT_EQ(arena.getBarrierIntervals().size(), 2U);
}

} // namespace
} // namespace pumice::vulkan
