#include "core/plan/PlanSelection.h"

#include "support/ModuleBuilder.h"

namespace pumice {
namespace {

using schema::Feature;

class PlanSelection : public testing::Test {
protected:
  PlanSelection() {
    device.name = "Tiny GPU";
    device.vulkanVersion = 11;
    device.subgroupSize = 64;
    device.features = {Feature::SubgroupArithmetic};
    device.limits = std::make_unique<schema::LimitsT>(schema::LimitsT{.storageBufferBytes = 1024,
                                                                      .sharedMemoryBytes = 512,
                                                                      .workgroupSize = 128,
                                                                      .workgroupCount = 4,
                                                                      .storageBuffers = 2,
                                                                      .sampledImages = 1,
                                                                      .storageImages = 1,
                                                                      .imageExtent = 4,
                                                                      .imageLayers = 2});
  }

  auto choosing() {
    return [this] { return choosePlan(*builder.build(), device).needs->name; };
  }

  schema::TargetT device;
  ModuleBuilder builder = makeChain(2, {4, 4, 2});
  schema::TargetT &needs = *builder.getPlan().needs;
};

TEST_F(PlanSelection, TakesTheFirstPlanThatFits) {
  Plans &plans = builder.getHeader().plans;
  for (const char *name : {"second", "third"})
    plans.emplace_back(new schema::PlanT(builder.getPlan()))->needs->name = name;
  needs.name = "first";
  needs.features = {Feature::Float16};
  EXPECT_EQ(choosing()(), "second");
  device.features.push_back(Feature::Float16);
  EXPECT_EQ(choosing()(), "first");
}

TEST_F(PlanSelection, PrefersAPlanThatWasMadeForTheGpu) {
  using enum schema::Family;
  needs.name = "adreno-660";
  needs.family = Adreno;
  for (auto [name, family] :
       {std::pair("vulkan", Portable), {"adreno-750", Adreno}, {"mali-g610", Mali}}) {
    Plans &plans = builder.getHeader().plans;
    schema::TargetT &other = *plans.emplace_back(new schema::PlanT(builder.getPlan()))->needs;
    other.name = name;
    other.family = family;
  }
  auto chooseOn = [&](const char *name, schema::Family family) {
    device.name = name;
    device.family = family;
    return choosing()();
  };
  EXPECT_EQ(chooseOn("Adreno (TM) 750", Adreno), "adreno-750");
  EXPECT_EQ(chooseOn("Turnip Adreno (TM) 740", Adreno), "adreno-660");
  EXPECT_EQ(chooseOn("Mali-G78", Mali), "mali-g610");
  EXPECT_EQ(chooseOn("NVIDIA H100", Desktop), "vulkan");
  builder.getHeader().plans[3]->needs->features = {Feature::Float16};
  EXPECT_EQ(chooseOn("Mali-G610 MC4", Mali), "vulkan");
}

TEST_F(PlanSelection, NamesAllThatIsLacking) {
  needs.vulkanVersion = 13;
  needs.features = {Feature::SubgroupArithmetic, Feature::Float16};
  needs.subgroupSize = 32;
  needs.matrixShapes.emplace_back(
      new schema::MatrixShapeT{.m = 16, .n = 8, .k = 16, .operand = DataType::F16});
  needs.limits = std::make_unique<schema::LimitsT>(schema::LimitsT{.sharedMemoryBytes = 513});
  EXPECT_THAT(choosing(), fails(Unsupported, R"(compiled for 'test', and 'Tiny GPU' lacks:
    Vulkan 1.3 (it has 1.1)
    the feature Float16
    16x8x16 cooperative matrices of F16 with F32 sums
    subgroups of 32 threads (it has 64)
    513 bytes of shared memory (it has 512)
  compile)"));
}

TEST_F(PlanSelection, SeesNeedsThatAPlanDoesNotState) {
  builder = makeChain(2, {5, 5, 3});
  uint32_t buffer = builder.addBuffer(), image = builder.addImage();
  builder.addSum({buffer, buffer, image, image}, builder.addBuffer());
  builder.getPlan().kernels[0]->workgroupSize = 256;
  builder.getPlan().kernels[0]->subgroupSize = 16;
  EXPECT_THAT(choosing(), fails(Unsupported, "1200 bytes in a storage buffer", "256 threads",
                                "5 workgroups", "3 storage buffers", "2 sampled images", "5 texels",
                                "3 layers", "FixedSubgroupSize", "subgroups of 16"));
}

TEST_F(PlanSelection, MentionsTheSkippedPlansIfNoOtherFits) {
  schema::TargetT &later =
      *builder.getHeader().plans.emplace_back(new schema::PlanT(builder.getPlan()))->needs;
  later.name = "later";
  later.features = {static_cast<Feature>(static_cast<int>(Feature::MAX) + 1)};
  EXPECT_EQ(choosing()(), "test");
  needs.features = {Feature::Float16};
  EXPECT_THAT(choosing(), fails(Unsupported, "Float16", "'later' has an unknown feature"));
}

TEST_F(PlanSelection, KeepsBackEndsApart) {
  needs.backend = schema::Backend::LLVM;
  EXPECT_THAT(choosing(), fails(Unsupported, "the LLVM back end"));
  device = {};
  device.backend = schema::Backend::LLVM;
  EXPECT_EQ(choosing()(), "test");
}

} // namespace
} // namespace pumice
