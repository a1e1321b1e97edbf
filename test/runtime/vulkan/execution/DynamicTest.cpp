// Plans whose sizes vary, and plans with branches and loops.

#include "support/Driver.h"
#include "support/Kernels.h"

namespace pumice::vulkan {
namespace {

using schema::AssignT, schema::CheckT, schema::CopyT, schema::ReadSizeT;
using enum schema::Operation;

HostView rowsOf(const Floats &values) {
  return {{DataType::F32, {static_cast<int64_t>(values.size() / 4), 4}}, values.data()};
}

/// The plans take an input x of n = 0..40 rows of four floats, and give y.
class DynamicRuns : public testing::Test {
protected:
  static constexpr uint32_t kRows = 40;

  DynamicRuns() {
    builder.setRows("x", n);
    // The number of submissions must not depend on this machine's speed.
    driver.getSetup().loopLeadTime = Duration::max();
  }

  /// A sum whose grid covers only so many rows.
  uint32_t addSum(uint32_t rows, std::vector<uint32_t> operands, uint32_t result) {
    builder.addSum(std::move(operands), result);
    getLastDispatch().groups = rows;
    return result;
  }

  schema::DispatchT &getLastDispatch() {
    return *builder.getPlan().steps.back()->action.AsDispatch();
  }

  void addCopy(uint32_t source, uint32_t target, uint32_t rows, uint32_t firstRow) {
    auto bytes = [&](uint32_t count) { return builder.apply(Multiply, count, constant(16)); };
    builder.addStep(
        CopyT{.source = source, .target = target, .bytes = bytes(rows), .offset = bytes(firstRow)});
  }

  /// Has a kernel write an expression's value to the start of a buffer of int32.
  uint32_t store(uint32_t expression) {
    uint32_t symbols = builder.addBuffer(), result = builder.addBuffer();
    *builder.getPlan().tensors[symbols] = {.shape = {INT32_MAX, INT32_MAX},
                                           .extents = {expression, expression}};
    builder.getPlan().tensors[result]->type = DataType::I32;
    builder.addDispatch(makeSizesKernel(), {symbols, result}, {.width = 5});
    return result;
  }

  /// The expression's value, after a trip through the GPU.
  uint32_t readBack(uint32_t expression) {
    ModuleBuilder::Variable variable = builder.addVariable(0, kRows);
    builder.addStep(ReadSizeT{.tensor = store(expression), .variable = variable.index});
    return variable.value;
  }

  uint32_t constant(int64_t value) { return builder.addConstant(value); }

  void load(uint32_t outputRows) {
    builder.setRows("y", outputRows);
    model = device->load(builder.build());
  }

  /// Runs on rows that count from 0.
  Floats run(size_t rows) {
    return valuesOf(model->run({{"x", rowsOf(countFrom(0, 4 * rows))}})[0]);
  }

  auto running(size_t rows) {
    return [=, this] { run(rows); };
  }

  Driver driver;
  std::shared_ptr<Device> device = driver.open();
  std::unique_ptr<Model> model;
  ModuleBuilder builder{{.width = 8, .height = kRows / 8}};
  uint32_t x = builder.addInput("x"), y = builder.addOutput("y");
  uint32_t n = builder.addVariable(0, kRows, "n").value;
};

TEST_F(DynamicRuns, EverySizeRunsInAnyOrderWithOnlyThePortsCopiesRecorded) {
  addSum(n, {addSum(n, {x}, builder.addImage())}, y);
  load(n);
  run(1);
  driver.reset();
  for (size_t rows : {40, 0, 9, 8, 8, 1, 33}) {
    HostTensor result = std::move(model->run({{"x", rowsOf(countFrom(0, 4 * rows))}})[0]);
    EXPECT_THAT(result.getType().shape, ElementsAre(rows, 4));
    EXPECT_EQ(valuesOf(result), countFrom(2, 4 * rows));
  }
  for (const char *function : {"vkAllocateMemory", "vkCreateBuffer", "vkUpdateDescriptorSets"})
    EXPECT_EQ(driver.count(function), 0U) << function;
  EXPECT_EQ(driver.count("vkBeginCommandBuffer"), 2U * 6);
  EXPECT_EQ(driver.count("vkQueueSubmit"), 7U);
  EXPECT_EQ(valuesOf(model->clone()->run({{"x", rowsOf(Floats(4))}})[0]), Floats(4, 2));
}

TEST_F(DynamicRuns, AGridCoversOnlyItsGroups) {
  builder.addSum({}, y);
  addSum(n, {x}, y);
  load(constant(kRows));
  for (auto [rows, covered] : {std::pair{0, 0}, {3, 3}, {16, 16}}) {
    Floats expected = countFrom(1, size_t{4} * covered);
    expected.resize(size_t{4} * kRows, 1);
    EXPECT_EQ(run(rows), expected);
  }
}

TEST_F(DynamicRuns, AGridMustStayWithinItsBounds) {
  addSum(builder.apply(Add, n, n), {x}, y);
  load(n);
  EXPECT_EQ(run(20), countFrom(1, 80));
  EXPECT_THAT(running(21), fails(BadInput, "damaged", "more workgroups"));
}

TEST_F(DynamicRuns, AnInputMustSuitItsRangeAndTheOtherInputs) {
  builder.addInput("w");
  builder.setRows("w", n);
  builder.getPlan().variables[0]->min = 2;
  load(n);
  Floats values(size_t{4} * (kRows + 1));
  auto feeding = [&](std::vector<int64_t> first, int64_t second) {
    return [=, this] {
      model->run({{"x", HostView{{DataType::F32, first}, values.data()}},
                  {"w", HostView{{DataType::F32, {second, 4}}, values.data()}}});
    };
  };
  EXPECT_THAT(feeding({41, 4}, 2),
              fails(BadInput, "dimension 0 of input 'x' is 41", "2..40 of 'n'"));
  EXPECT_THAT(feeding({2, 4}, 1), fails(BadInput, "dimension 0 of input 'w' is 1", "2..40"));
  EXPECT_THAT(feeding({2, 4}, 3), fails(BadInput, "'w' is 3 and", "'x' is 2", "both are 'n'"));
  EXPECT_THAT(feeding({2, 3}, 2), fails(BadInput, "must be float32[n=2..40, 4], but is"));
  EXPECT_THAT(feeding({2}, 2), fails(BadInput, "but is float32[2]"));
}

TEST_F(DynamicRuns, ACheckOfTheInputsFailsBeforeAnyWork) {
  uint32_t rows = readBack(n);
  builder.addStep(CheckT{.condition = builder.apply(Remainder, n, constant(2)), .message = "even"});
  builder.addStep(CheckT{.condition = builder.apply(Add, rows, constant(-3)), .message = "three"});
  builder.addBranch(constant(0),
                    [&] { builder.addStep(CheckT{.condition = constant(0), .message = "never"}); });
  addSum(rows, {x}, y);
  load(n);
  driver.reset();
  EXPECT_THAT(running(2), fails(BadInput, "even"));
  EXPECT_THAT([&] { model->benchmark(); }, fails(BadInput, "even"));
  EXPECT_EQ(driver.count("vkQueueSubmit"), 0U);
  EXPECT_THAT(running(3), fails(BadInput, "three"));
  EXPECT_EQ(run(5), countFrom(1, 20));
}

TEST_F(DynamicRuns, AFailedRunDoesNotLoseTheSizes) {
  addSum(n, {x}, y);
  load(n);
  run(1);
  driver.fail("vkQueueSubmit", VK_ERROR_OUT_OF_DEVICE_MEMORY);
  EXPECT_THAT(running(7), fails(OutOfMemory));
  driver.reset();
  EXPECT_EQ(run(7), countFrom(1, 28));
}

TEST_F(DynamicRuns, AnOutputThatFollowsFromTheInputsNeedsOnlyItsActualSize) {
  addSum(n, {x}, y);
  load(builder.apply(Add, n, constant(-1)));
  Floats input = countFrom(0, 12), output(9);
  Feeds feeds = {{"x", rowsOf(input)}};
  auto into = [&](size_t floats) {
    return std::vector<Output>{std::as_writable_bytes(std::span(output).first(floats))};
  };
  EXPECT_EQ(model->predictOutputs(feeds)[0].str(), "float32[2, 4]");
  EXPECT_THAT([&] { model->run(feeds, into(7)); }, fails(BadInput, "'y'", "needs 32 bytes"));
  EXPECT_EQ(model->submit(feeds, into(9))->wait()[0].str(), "float32[2, 4]");
  EXPECT_THAT(output, ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 0));
  EXPECT_THAT(running(0), fails(BadInput, "dimension 0 of 'y' would be -1"));
}

TEST_F(DynamicRuns, AnOutputThatDependsOnElementsNeedsItsBound) {
  uint32_t half = readBack(builder.apply(Divide, n, constant(2)));
  addSum(half, {x}, y);
  load(half);
  for (size_t rows : {9, 1, 40})
    EXPECT_EQ(run(rows), countFrom(1, rows / 2 * 4));

  Floats input(8), output(4);
  std::vector<Output> outputs = {std::as_writable_bytes(std::span(output))};
  EXPECT_THAT(([&] { model->run({{"x", rowsOf(input)}}, outputs); }),
              fails(BadInput, "can be float32[40, 4]"));
}

TEST_F(DynamicRuns, TensorsMustHaveTheActualShape) {
  addSum(n, {x}, y);
  for (uint32_t rows : {n, readBack(n)}) {
    load(rows);
    auto runInto = [&](size_t given, int64_t taken) {
      Floats values = countFrom(0, 4 * given);
      auto input = device->createTensor(rowsOf(values).type);
      auto output = device->createTensor({DataType::F32, {taken, 4}});
      input->write(rowsOf(values));
      model->run({{"x", input}}, std::vector<Output>{output});
      return valuesOf(*output);
    };
    EXPECT_THAT([&] { runInto(3, 4); }, fails(BadInput, "is float32[3, 4]", "of float32[4, 4]"));
    EXPECT_EQ(runInto(3, 3), countFrom(1, 12));
    EXPECT_THAT(runInto(0, 0), IsEmpty());
  }
}

TEST_F(DynamicRuns, BothArmsOfABranchWriteOneTensor) {
  uint32_t odd = readBack(builder.apply(Remainder, n, constant(2))), chosen = builder.addBuffer();
  builder.addBranch(odd, [&] { addSum(n, {addSum(n, {x}, builder.addImage())}, chosen); });
  builder.addBranch(builder.apply(Add, odd, constant(-1)),
                    [&] { addCopy(x, chosen, n, constant(0)); });
  addSum(n, {chosen}, y);
  load(n);
  for (size_t rows : {2, 3, 5, 4, 0})
    EXPECT_EQ(run(rows), countFrom(rows % 2 ? 3 : 1, 4 * rows));
}

TEST_F(DynamicRuns, WhatALoopReadsOrCarriesOutlivesItsTemporaries) {
  uint32_t all = constant(kRows), zero = constant(0);
  uint32_t one = builder.addSum({}, builder.addImage());
  uint32_t kept = builder.addSum({}, builder.addImage()), state = builder.addBuffer();
  addCopy(builder.setWeight(builder.addBuffer(), Floats(size_t{4} * kRows)), state, all, zero);
  // Each round adds 6. `one` is last named before the temporaries are first named.
  builder.addCountedLoop(n, [&](uint32_t) {
    uint32_t last = builder.addSum({state, one}, builder.addBuffer());
    for (int step = 0; step < 3; ++step)
      last = builder.addSum({last}, step % 2 ? builder.addBuffer() : builder.addImage());
    addCopy(builder.addSum({last}, builder.addBuffer()), state, all, zero);
  });
  builder.addSum({state, kept}, y);
  load(all);
  for (size_t rounds : {3, 0, 1})
    EXPECT_THAT(run(rounds), Each(6 * rounds + 2));
  driver.reset();
  run(1);
  EXPECT_EQ(driver.count("vkQueueSubmit"), 1U);
  EXPECT_EQ(driver.count("vkBeginCommandBuffer"), 0U);
}

TEST_F(DynamicRuns, EachRoundOfALoopSeesItsOwnSizes) {
  builder.addCountedLoop(n, [&](uint32_t round) { addCopy(store(round), y, constant(1), round); });
  builder.getEntry().outputs[0]->type = DataType::I32;
  load(n);
  for (uint32_t rounds : {kRows, 2U}) {
    std::vector<uint32_t> expected;
    for (uint32_t round = 0; round < rounds; ++round)
      expected.insert(expected.end(), {round, round, 0, 0});
    EXPECT_EQ(valuesOf<uint32_t>(model->run({{"x", rowsOf(Floats(size_t{4} * rounds))}})[0]),
              expected);
  }
}

TEST_F(DynamicRuns, ACountedLoopRunsInWindowsThatWereRecordedAtLoad) {
  uint32_t all = constant(kRows), zero = constant(0),
           count = builder.apply(Multiply, n, constant(5));
  addCopy(builder.setWeight(builder.addBuffer(), Floats(size_t{4} * kRows)), y, all, zero);
  builder.addCountedLoop(count, [&](uint32_t) {
    addCopy(addSum(all, {builder.addSum({y}, builder.addImage())}, builder.addBuffer()), y, all,
            zero);
    builder.getPlan().steps.back()->action.AsCopy()->carries = true;
  });
  builder.getPlan().steps[2]->action.AsLoop()->counted = true;
  load(all);
  driver.reset();
  for (size_t rows : {0, 1, 13, 25, 40})
    EXPECT_THAT(run(rows), Each(10 * rows));
  for (const char *function : {"vkAllocateMemory", "vkUpdateDescriptorSets"})
    EXPECT_EQ(driver.count(function), 0U) << function;

  // The 200 iterations are three full windows and the rest.
  driver.reset();
  run(40);
  EXPECT_EQ(driver.count("vkBeginCommandBuffer"), 0U);
  EXPECT_EQ(driver.count("vkQueueSubmit"), 4U);
}

TEST_F(DynamicRuns, ALoopEndsByWhatTheGpuComputes) {
  ModuleBuilder::Variable left = builder.addVariable(0, kRows);
  builder.addStep(AssignT{.variable = left.index, .value = n});
  addCopy(x, y, n, constant(0));
  builder.addLoop(left.value, [&] {
    addSum(n, {y}, y);
    uint32_t half = store(builder.apply(Divide, left.value, constant(2)));
    builder.addStep(ReadSizeT{.tensor = half, .variable = left.index});
  });
  load(n);
  EXPECT_EQ(run(8), countFrom(4, 32));
  EXPECT_EQ(run(3), countFrom(2, 12));
}

TEST_F(DynamicRuns, ALongLoopIsCutForTheWatchdogAndNeverFarAheadOfTheGpu) {
  addCopy(x, y, n, constant(0));
  builder.addCountedLoop(builder.apply(Multiply, n, constant(30)),
                         [&](uint32_t) { addSum(constant(1), {y}, y); });
  load(constant(kRows));
  driver.reset();
  EXPECT_EQ(run(kRows).front(), 1200);
  EXPECT_EQ(driver.count("vkQueueSubmit"), 2U);

  // A round touches y twice, and the copy before the loop a little.
  driver.getSetup().submissionBytes = uint64_t{10} * 2 * 16 * kRows;
  driver.reset();
  EXPECT_EQ(run(1).front(), 30);
  EXPECT_EQ(driver.count("vkQueueSubmit"), 4U);
}

TEST_F(DynamicRuns, ALoopOfSlowIterationsWaitsForEach) {
  addCopy(x, y, n, constant(0));
  builder.addCountedLoop(n, [&](uint32_t) { addSum(constant(1), {y}, y); });
  load(constant(kRows));
  driver.getSetup().loopLeadTime = {};
  driver.reset();
  EXPECT_EQ(run(7).front(), 7);
  EXPECT_EQ(driver.count("vkQueueSubmit"), 7U + 1);
}

TEST_F(DynamicRuns, APlanNeedsNoDispatch) {
  uint32_t empty = builder.addBuffer();
  builder.getPlan().tensors[empty]->bytes = 0;
  addCopy(empty, y, constant(0), constant(0));
  addCopy(x, y, n, constant(0));
  addCopy(x, y, n, n);
  load(builder.apply(Add, n, n));
  EXPECT_THAT(run(1), ElementsAre(0, 1, 2, 3, 0, 1, 2, 3));
  EXPECT_THAT(running(21), fails(BadInput, "'y' would be 42"));
}

TEST_F(DynamicRuns, AProfileCountsWhatRan) {
  builder.getPlan().tensors[x]->shape = {kRows, 4};
  builder.getPlan().tensors[x]->extents = {n, constant(4)};
  builder.addBranch(constant(0), [&] { builder.addSum({}, y); });
  builder.addCountedLoop(readBack(constant(3)), [&](uint32_t round) {
    addSum(n, {x}, y);
    getLastDispatch().operations = n;
    getLastDispatch().traffic = round;
  });
  for (bool hasTimestamps : {true, false}) {
    if (!hasTimestamps)
      driver.getSetup().timestamps = {};
    load(n);
    Floats input(20);
    Profile profile = model->profile({{"x", rowsOf(input)}}, kThreeSamples);
    ASSERT_EQ(profile.rows.size(), 3U);
    EXPECT_GT(profile.runUs, 0);
    EXPECT_EQ(profile.rows[0].count, 0U);
    EXPECT_EQ(profile.rows[0].deviceUs, 0);

    const Profile::Row &row = profile.rows[2];
    EXPECT_EQ(std::tie(row.count, row.operations, row.bytes), std::tuple(3U, 15U, 0U + 1 + 2));
    EXPECT_GT(row.deviceUs, 0);
    using testing::FieldsAre;
    EXPECT_THAT(row.operands, ElementsAre(FieldsAre(rowsOf(input).type, Scope::Buffer, false),
                                          FieldsAre(testing::_, Scope::Buffer, true)));
    EXPECT_EQ(model->profile({}, kThreeSamples).rows[2].operations, 3 * kRows);
    EXPECT_GT(model->benchmark({}, kThreeSamples).deviceMs, 0);
  }
}

} // namespace
} // namespace pumice::vulkan
