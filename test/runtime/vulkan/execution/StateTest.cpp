// Plans with tensors that keep their contents between runs.

#include "support/Driver.h"

namespace pumice::vulkan {
namespace {

using enum schema::Operation;

class StatefulRuns : public testing::Test {
protected:
  void load(const ModuleBuilder &builder) { model = device->load(builder.build()); }

  /// Adds rows that count from `first`.
  Floats append(float first, int64_t rows) {
    Floats values = countFrom(first, 4 * rows);
    return valuesOf(model->run({{"x", HostView{{DataType::F32, {rows, 4}}, values.data()}}})[0]);
  }

  Driver driver;
  std::shared_ptr<Device> device = driver.open();
  std::unique_ptr<Model> model;
  Floats ones = Floats(4, 1);
};

TEST_F(StatefulRuns, AFixedStateIsCarriedOverUntilItIsReset) {
  load(makeRunningSum());
  EXPECT_EQ(model->getFootprint().stateBytes, 16U);
  for (int round = 0; round < 2; ++round) {
    for (float expected : {3.F, 5.F, 7.F})
      EXPECT_THAT(runOn(*model, ones), Each(expected));
    EXPECT_THAT(runOn(*model->clone(), ones), Each(3));
    model->reset();
  }
}

TEST_F(StatefulRuns, ADroppedSubmissionCountsButAMeasurementDoesNot) {
  load(makeRunningSum());
  Floats y(4);
  model->submit({{"x", viewOf(ones)}}, std::array<Output, 1>{std::as_writable_bytes(std::span(y))});
  model->benchmark({}, kThreeSamples);
  model->profile({}, kThreeSamples);
  EXPECT_THAT(runOn(*model, ones), Each(5));
}

TEST_F(StatefulRuns, ARunThatFailsHalfwayChangesNothing) {
  ModuleBuilder builder = makeRunningSum();
  uint32_t flag = builder.addInput("flag");
  builder.getPlan().tensors[flag]->type = DataType::I32;
  ModuleBuilder::Variable read = builder.addVariable(0, 1);
  builder.addStep(schema::ReadSizeT{.tensor = flag, .variable = read.index});
  builder.addStep(schema::CheckT{.condition = read.value, .message = "the flag is 0"});
  load(builder);
  Floats zeros(4);
  auto run = [&](const Floats &given) {
    return valuesOf(model->run({{"x", viewOf(ones)}, {"flag", viewOf(given)}})[0]);
  };
  EXPECT_THAT(run(ones), Each(3));
  EXPECT_THAT([&] { run(zeros); }, fails(BadInput, "the flag is 0"));
  EXPECT_THAT(run(ones), Each(5));
}

TEST_F(StatefulRuns, ACacheGrowsUntilItIsFull) {
  load(makeCache());
  EXPECT_EQ(append(0, 3), countFrom(1, 12));
  EXPECT_THAT([&] { append(0, 6); }, fails(BadInput, "holds 3 of 8", "needs 9", "'past'"));
  EXPECT_EQ(append(12, 5), countFrom(1, 32));
  EXPECT_THAT([&] { append(0, 1); }, fails(BadInput, "the context is full", "8 of 8"));
  EXPECT_THAT([&] { model->truncate(9); }, fails(BadInput, "cannot keep 9", "0 to 8"));
  model->truncate(2);
  EXPECT_EQ(append(8, 1), countFrom(1, 12));
  EXPECT_EQ(model->getLength(), 3U);
}

TEST_F(StatefulRuns, AnInputOfTheLengthsDimensionMustHaveIt) {
  ModuleBuilder builder = makeCache();
  builder.addInput("mask");
  builder.setRows("mask", builder.getPlan().expressions[builder.getEntry().lengths[0]->next]->left);
  load(builder);
  HostView row{{DataType::F32, {1, 4}}, ones.data()};
  EXPECT_THAT(([&] { model->run({{"x", row}, {"mask", row}}); }),
              fails(BadInput, "'mask' is 1 and the model's length is 0"));
}

TEST_F(StatefulRuns, AStepIsOneSubmissionAndRecordsNothingThoughItsPortsGrow) {
  ModuleBuilder builder = makeCache();
  // A Copy is recorded for its offset, but the compiler's appends are kernels.
  builder.clearSteps();
  builder.addSum({}, builder.getEntry().outputs[0]->tensor);
  load(builder);
  append(0, 3);
  driver.reset();
  for (size_t rows = 4; rows <= 8; ++rows)
    EXPECT_EQ(append(0, 1), Floats(4 * rows, 1));
  EXPECT_EQ(driver.count("vkBeginCommandBuffer"), 0U);
  EXPECT_EQ(driver.count("vkQueueSubmit"), 5U);
}

TEST_F(StatefulRuns, AnImageKeepsItsTexelsAcrossRunsAndBranches) {
  ModuleBuilder builder;
  uint32_t x = builder.addInput("x"), y = builder.addOutput("y");
  ModuleBuilder::Variable past = builder.addVariable(0, 3, "past");
  uint32_t one = builder.addConstant(1);
  uint32_t next = builder.apply(Add, past.value, one), isFirst = builder.apply(Divide, one, next);
  uint32_t cache = builder.addCache("first", builder.addImage(), past, next);
  builder.addBranch(isFirst, [&] { builder.addSum({x}, cache); });
  builder.addSum({cache}, y);
  load(builder);
  EXPECT_THAT(runOn(*model, ones), Each(3));
  EXPECT_THAT(runOn(*model, Floats(4, 9)), Each(3));
}

TEST_F(StatefulRuns, AnotherEntryPointReadsWhatOneWrote) {
  load(makeTwoEntries());
  auto peek = [&] { return valuesOf(model->runEntry({{"w", viewOf(ones)}}, 1)[0]); };
  EXPECT_THAT(peek(), Each(2));
  EXPECT_THAT(runOn(*model, ones), Each(3));
  driver.reset();
  EXPECT_THAT(peek(), Each(4));
  EXPECT_THAT(runOn(*model, ones), Each(5));
  EXPECT_THAT(peek(), Each(6));
  EXPECT_EQ(driver.count("vkBeginCommandBuffer"), 0U);
  EXPECT_EQ(driver.count("vkQueueSubmit"), 3U);
  EXPECT_THAT([&] { model->runEntry({}, 1); }, fails(BadInput, "'peek' takes 'w'"));
  EXPECT_THAT([&] { model->runEntry({}, 2); }, fails(BadInput, "no entry point 2"));
}

TEST_F(StatefulRuns, ARunTakesTheFirstSpecializationWhoseGuardHolds) {
  ModuleBuilder builder({.width = 4});
  uint32_t x = builder.addInput("x"), y = builder.addOutput("y");
  uint32_t rows = builder.addVariable(1, 4, "n").value;
  builder.setRows("x", rows);
  builder.setRows("y", rows);
  builder.addSum({x}, y);
  builder.endSpecialization(builder.apply(Divide, builder.addConstant(1), rows));
  builder.addSum({builder.addSum({x}, builder.addImage())}, y);
  builder.endSpecialization(builder.apply(Divide, builder.addConstant(2), rows));
  uint32_t isNotThree = builder.apply(Add, rows, builder.addConstant(-3));
  builder.addStep(schema::CheckT{.condition = builder.apply(Divide, rows, builder.addConstant(3)),
                                 .message = "never"});
  builder.addStep(schema::CheckT{.condition = isNotThree, .message = "three rows"});
  builder.addSum({}, y);
  load(builder);
  EXPECT_EQ(append(0, 1), countFrom(1, 4));
  EXPECT_EQ(append(0, 2), countFrom(2, 8));
  EXPECT_THAT([&] { append(0, 3); }, fails(BadInput, "three rows"));
  EXPECT_EQ(append(0, 4), Floats(16, 1));
}

} // namespace
} // namespace pumice::vulkan
