// All other tests rely on validation to notice mistakes. These show that it does.

#include "vulkan/device/Validation.h"

#include "support/Driver.h"
#include "support/Execution.h"
#include "vulkan/execution/Program.h"

namespace pumice::vulkan {
namespace {

TEST(Validation, IsChosenByName) {
  EXPECT_EQ(parseValidation(nullptr), Validation::Off);
  EXPECT_EQ(parseValidation("0"), Validation::Off);
  EXPECT_EQ(parseValidation("1"), Validation::Synchronization);
  EXPECT_EQ(parseValidation("gpu"), Validation::GpuAssisted);
  EXPECT_THAT([] { parseValidation("yes"); }, fails(BadInput, "'yes'", "0, 1 or gpu"));
}

TEST(Validation, ReportsAMissingBarrierBetweenDispatches) {
  std::shared_ptr<Adapter> adapter = shareBestAdapter();
  Context context(*adapter, adapter->acquireQueue());
  for (bool throughImage : {false, true}) {
    ModuleBuilder builder;
    uint32_t middle = builder.addSum({}, throughImage ? builder.addImage() : builder.addBuffer());
    builder.addSum({middle}, builder.addOutput("y"));
    const schema::PlanT &plan = builder.getPlan();
    Weights weights(context, *builder.build(), plan);
    State state(context, plan);
    Arena arena(*adapter, plan);
    Sizes sizes(context, plan, builder.getEntry());
    Flags flags(*adapter, plan, builder.getEntry());
    Program program(*adapter, plan, builder.getEntry(),
                    adapter->getPipelineCache().getPipelines(plan.kernels),
                    {weights, state, arena, sizes, flags});

    auto recordAsOneInterval = [&] {
      context.record(
          [&](const Commands &commands) { program.recordBarrierInterval(commands, {0, 2}); });
    };
    EXPECT_THAT([&] { guard(recordAsOneInterval); },
                fails(Internal, "SYNC-HAZARD-READ-AFTER-WRITE"));
  }
}

TEST(Validation, GpuAssistedReportsAnAccessOutOfBounds) {
  Instance instance(openLoader(), Validation::GpuAssisted);
  EXPECT_THAT(execute(instance, makeChain(3), {0, 1, 2, 3}), ElementsAre(3, 4, 5, 6));

  ModuleBuilder builder = makeChain(1);
  builder.getPlan().steps[0]->action.AsDispatch()->groupsX = 2;
  EXPECT_THAT([&] { execute(instance, builder, Floats(4)); }, fails(Internal, "out of bounds"));
}

} // namespace
} // namespace pumice::vulkan
