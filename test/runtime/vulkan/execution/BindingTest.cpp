// Runs that use the caller's tensors in place, and the copies that ordinary runs make.

#include "core/api/Binding.h"

#include "support/Driver.h"

namespace pumice::vulkan {
namespace {

/// With unified memory, and without.
class Bindings : public testing::TestWithParam<bool> {
protected:
  Bindings() { driver.getSetup().hasUnifiedMemory = GetParam(); }

  std::shared_ptr<Tensor> upload(const Floats &values, Scope scope = Scope::Buffer) {
    auto tensor = device->createTensor(viewOf(values).type, scope);
    tensor->write(viewOf(values));
    return tensor;
  }

  /// How many copies a call records.
  size_t countCopies(const std::function<void()> &call) {
    driver.reset();
    call();
    return driver.count("vkCmdCopyBuffer") + driver.count("vkCmdCopyBufferToImage") +
           driver.count("vkCmdCopyImageToBuffer");
  }

  Driver driver;
  std::shared_ptr<Device> device = driver.open();
  Floats values = countFrom(0, 4);
};

INSTANTIATE_TEST_SUITE_P(Memory, Bindings, testing::Bool());

TEST_P(Bindings, AreNotNeededToSpareUnifiedMemoryItsStaging) {
  auto run = [&] {
    EXPECT_EQ(runOn(*device->load(makeChain(3).build()), values), countFrom(3, 4));
  };
  EXPECT_EQ(countCopies(run), GetParam() ? 0U : 2U);
}

TEST_P(Bindings, RecordNoCopyAndOnlyOnce) {
  auto model = device->load(makeChain(3).build());
  auto x = upload(values), y = upload(values);
  Binding there(*model, {{"x", x}}, {y}), back(*model, {{"x", y}}, {x});
  auto runBoth = [&] {
    there.run();
    back.submit()->wait();
  };
  EXPECT_EQ(countCopies(runBoth), 0U);
  countCopies(runBoth);
  EXPECT_EQ(driver.count("vkQueueSubmit"), 2U);
  for (const char *function : {"vkUpdateDescriptorSets", "vkBeginCommandBuffer", "vkCreateBuffer"})
    EXPECT_EQ(driver.count(function), 0U) << function;
  EXPECT_EQ(valuesOf(*x), countFrom(12, 4));

  model->releaseArena();
  EXPECT_EQ(runOn(*model, values), countFrom(3, 4));
  runBoth();
  EXPECT_EQ(valuesOf(*x), countFrom(18, 4));
}

TEST_P(Bindings, CopyOnlyWhatKernelsCannotUseInPlace) {
  auto model = device->load(makeChain(1).build());
  auto x = upload(values), texture = upload(values, Scope::Texture);
  EXPECT_EQ(countCopies([&] { Binding(*model, {{"x", texture}}, {x}).run(); }), 1U);
  EXPECT_EQ(countCopies([&] { Binding(*model, {{"x", x}}, {texture}).run(); }), 1U);
  EXPECT_EQ(valuesOf(*texture), countFrom(2, 4));
  // The one kernel would overwrite what it reads.
  auto alias = x->alias(x->getType(), Scope::Buffer);
  EXPECT_EQ(countCopies([&] { Binding(*model, {{"x", x}}, {alias}).run(); }), 1U);
  EXPECT_EQ(valuesOf(*x), countFrom(2, 4));
}

TEST_P(Bindings, TakeSizesThatVary) {
  auto model = device->load(makeRows().build());
  for (int64_t rows : {4, 2}) {
    HostType type{DataType::F32, {rows, 4}};
    auto x = device->createTensor(type), y = device->createTensor(type);
    x->write({type, countFrom(0, 4 * rows).data()});
    EXPECT_EQ(countCopies([&] { Binding(*model, {{"x", x}}, {y}).run(); }), rows == 4 ? 0U : 2U);
    EXPECT_EQ(valuesOf(*y), countFrom(1, 4 * rows));
  }
}

TEST_P(Bindings, AndRunsLeaveOutputsOut) {
  ModuleBuilder builder = makeChain(1);
  builder.addSum({builder.getEntry().outputs[0]->tensor}, builder.addOutput("z"));
  auto model = device->load(builder.build());
  auto x = upload(values), z = upload(values);
  EXPECT_EQ(countCopies([&] { Binding(*model, {{"x", x}}, {std::monostate(), z}).run(); }), 0U);
  EXPECT_EQ(valuesOf(*z), countFrom(2, 4));

  Floats y(4);
  std::vector<Output> outputs = {std::as_writable_bytes(std::span(y)), std::monostate()};
  EXPECT_EQ(countCopies([&] { model->run({{"x", viewOf(values)}}, outputs); }),
            GetParam() ? 0U : 2U);
  EXPECT_EQ(y, countFrom(1, 4));
}

TEST_P(Bindings, CarryTheStateAndAreCheckedAtOnce) {
  auto model = device->load(makeRunningSum().build());
  auto x = upload(Floats(4, 1)), y = upload(values);
  EXPECT_THAT(([&] { Binding(*model, {{"x", x}}, {upload({1})}); }), fails(BadInput, "'y'"));
  Binding binding(*model, {{"x", x}}, {y});
  binding.run();
  binding.submit();
  EXPECT_THAT(valuesOf(*y), Each(5));
}

TEST_P(Bindings, OfTensorsThatAreGoneLeaveNoRecordings) {
  auto model = device->load(makeChain(1).build());
  driver.reset();
  for (int frame = 0; frame < 10; ++frame)
    Binding(*model, {{"x", upload(values)}}, {upload(values)}).run();
  EXPECT_EQ(driver.count("vkCreateDescriptorPool"), 10U);
  EXPECT_EQ(driver.count("vkDestroyDescriptorPool"), 9U);
}

} // namespace
} // namespace pumice::vulkan
