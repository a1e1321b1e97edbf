#include "pumice/Target/Workarounds.h"

#include <gtest/gtest.h>

namespace pumice {
namespace {

using enum Workaround;
using Workarounds = std::vector<Workaround>;

constexpr uint32_t kUnknown = 0, kPowerVr = 7, kQualcomm = 8, kTurnip = 18;

Workarounds findNeeded(std::string_view profile, uint32_t driver) {
  Target target = builtinTarget(profile);
  target.driverId = driver;
  Workarounds needed{ScalarMinMax, SlantSamples, RoundBySelect};
  std::erase_if(needed, [&](Workaround each) { return !needsWorkaround(target, each); });
  return needed;
}

TEST(Workarounds, AKnownDriverGetsOnlyItsOwn) {
  EXPECT_EQ(findNeeded("adreno-660", kQualcomm), Workarounds{ScalarMinMax});
  EXPECT_EQ(findNeeded("adreno-660", kTurnip), (Workarounds{SlantSamples, RoundBySelect}));
  EXPECT_EQ(findNeeded("adreno-750", kTurnip), Workarounds{});
  EXPECT_EQ(findNeeded("vulkan", kPowerVr), Workarounds{});
}

TEST(Workarounds, AnUnknownDriverGetsThoseOfAllThatItMayBe) {
  Workarounds all{ScalarMinMax, SlantSamples, RoundBySelect};
  EXPECT_EQ(findNeeded("android-2022", kUnknown), all);
  EXPECT_EQ(findNeeded("adreno-660", kUnknown), all);
  EXPECT_EQ(findNeeded("adreno-750", kUnknown), Workarounds{ScalarMinMax});
  EXPECT_EQ(findNeeded("mali-g610", kUnknown), Workarounds{});
  EXPECT_EQ(findNeeded("llvm", kUnknown), Workarounds{});
}

TEST(Workarounds, AFileWithoutAGenerationGetsItFromItsName) {
  auto reread = [](std::string_view profile, std::string_view name, uint32_t generation = 0) {
    Target target = builtinTarget(profile);
    target.name = name;
    target.generation = generation;
    return parseTargetJson(printTargetJson(target));
  };
  EXPECT_TRUE(needsWorkaround(reread("adreno-750", "Turnip Adreno (TM) 660"), SlantSamples));
  EXPECT_FALSE(needsWorkaround(reread("adreno-660", "Adreno (TM) 750"), SlantSamples));
  EXPECT_EQ(reread("adreno-660", "Adreno X1-85").generation, 0);
  EXPECT_EQ(reread("mali-g610", "Mali-G610").generation, 0);
  EXPECT_EQ(reread("adreno-660", "phone 5", 7).generation, 7);
}

} // namespace
} // namespace pumice
