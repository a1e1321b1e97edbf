#include "core/api/Model.h"

#include "core/api/Device.h"
#include "core/api/LocalModel.h"
#include "support/ModuleBuilder.h"

#include <atomic>
#include <cmath>
#include <thread>

namespace pumice {
namespace {

using namespace std::chrono_literals;

class FakeDevice : public Device {
public:
  FakeDevice() : Device({}) {}

private:
  std::unique_ptr<Model> loadPlan(Model::Description, const LoadOptions &) override {
    return nullptr;
  }
};

/// Copies its second input to its output, and takes the times of a script.
class FakeModel : public LocalModel {
public:
  explicit FakeModel(const std::shared_ptr<Module> &module)
      : LocalModel({std::make_shared<FakeDevice>(), module, *module->getPlans().front()}) {}

  std::vector<int> script = {1000, 5, 1, 9, 3};
  size_t timings = 0;
  std::vector<std::vector<std::byte>> uploaded;
  std::atomic<bool> hasOverlapped = false;

private:
  void start(const CheckedFeeds &feeds, Outputs outputs) override {
    if (isBusy.exchange(true))
      hasOverlapped = true;
    std::this_thread::yield();
    std::ranges::copy(std::get<HostView>(*feeds.inputs[1]).getBytes(),
                      std::get<0>(outputs[0]).begin());
  }

  Types finish(Outputs) override {
    isBusy = false;
    return {HostType::of(*getEntry(0).outputs[0])};
  }

  void readStateMemory(uint32_t, std::span<std::byte>) override {}
  void writeStateMemory(uint32_t, std::span<const std::byte>) override {}
  Footprint getFootprint() const override { return {}; }
  std::unique_ptr<Model> clone() const override { return nullptr; }

  void upload(const CheckedFeeds &feeds) override {
    for (const Feed *input : feeds.inputs) {
      std::span bytes = std::get<HostView>(*input).getBytes();
      uploaded.emplace_back(bytes.begin(), bytes.end());
    }
  }

  Timing timePlan(PlanWalk &) override {
    int time = script[timings++ % script.size()];
    return {time * 2ms, time * 1ms};
  }

  std::vector<Duration> timeSteps(PlanWalk &) override {
    int time = script[(timings - 1) % script.size()];
    return {time * 3ms, time * 4ms};
  }

  Clock getClock() const override { return Clock::Host; }

  std::atomic<bool> isBusy = false;
};

std::shared_ptr<Module> makeModule() {
  ModuleBuilder builder;
  uint32_t sum =
      builder.addSum({builder.addInput("z"), builder.addInput("a")}, builder.addBuffer());
  builder.addSum({sum}, builder.addOutput("y"));
  return builder.build();
}

class AnyModel : public testing::Test {
protected:
  auto running() {
    return [this] { model.run(feeds); };
  }

  FakeModel model{makeModule()};
  Floats z = countFrom(0, 4), a = countFrom(10, 4);
  Feeds feeds = {{"z", viewOf(z)}, {"a", viewOf(a)}};
};

TEST_F(AnyModel, PassesFeedsInTheModulesOrder) {
  std::vector<HostTensor> outputs = model.run(feeds);
  EXPECT_EQ(outputs.at(0).getType().str(), "float32[4]");
  EXPECT_EQ(valuesOf(outputs[0]), a);
}

TEST_F(AnyModel, NamesAMissingOrUnknownInput) {
  feeds.erase("a");
  EXPECT_THAT(running(), fails(BadInput, "input 'a' is missing", "'a' as float32[4]"));
  feeds["A"] = viewOf(a);
  EXPECT_THAT(running(), fails(BadInput, "no input 'A'", "'z' as float32[4], 'a' as"));
}

TEST_F(AnyModel, SaysWhatWasExpectedAndWhatWasGiven) {
  std::get<HostView>(feeds["a"]).type.shape = {1, 4};
  EXPECT_THAT(running(),
              fails(BadInput, "'a' must be float32[4], but is float32[1, 4]", "reshape"));
  std::get<HostView>(feeds["a"]).type = {DataType::I32, {4}};
  EXPECT_THAT(running(), fails(BadInput, "but is int32[4]", "convert"));
  EXPECT_THAT([&] { model.benchmark(feeds); }, fails(BadInput, "but is int32[4]"));
}

TEST_F(AnyModel, ChecksTheCallersOutputs) {
  std::array<std::byte, 15> memory;
  std::array outputs = {Output(memory)};
  EXPECT_THAT([&] { model.run(feeds, outputs); }, fails(BadInput, "'y'", "16 bytes", "given 15"));
  EXPECT_THAT([&] { model.run(feeds, {}); }, fails(BadInput, "1 outputs", "for 0"));
}

TEST_F(AnyModel, CallsAreSerialized) {
  auto runOften = [&] {
    for (int run = 0; run < 500; ++run)
      model.run(feeds);
  };
  std::thread other(runOften);
  runOften();
  other.join();
  EXPECT_FALSE(model.hasOverlapped);
}

TEST_F(AnyModel, ABenchmarkGivesTheMediansAfterAWarmUp) {
  Benchmark benchmark = model.benchmark(feeds, {.warmUp = 0s, .duration = 1h, .maxSamples = 4});
  EXPECT_EQ(benchmark.samples.size(), 4U);
  EXPECT_DOUBLE_EQ(benchmark.deviceMs, 4);
  EXPECT_DOUBLE_EQ(benchmark.hostMs, 8);
  EXPECT_EQ(benchmark.clock, Clock::Host);
  ASSERT_EQ(model.uploaded.size(), 2U);
  EXPECT_TRUE(std::ranges::equal(model.uploaded[1], viewOf(a).getBytes()));
}

TEST_F(AnyModel, WithoutFeedsEachInputGetsItsOwnRandomValues) {
  model.benchmark({}, kThreeSamples);
  ASSERT_THAT(model.uploaded, ElementsAre(testing::SizeIs(16), testing::SizeIs(16)));
  EXPECT_NE(model.uploaded[0], model.uploaded[1]);
}

TEST_F(AnyModel, AProfileHasTheMedianOfEachDispatch) {
  Profile profile = model.profile(feeds, kThreeSamples);
  EXPECT_DOUBLE_EQ(profile.runUs, 5000);
  ASSERT_EQ(profile.rows.size(), 2U);
  EXPECT_EQ(profile.rows[0].kernel, "sum2");
  EXPECT_THAT(profile.rows[1].nodes, ElementsAre("node1"));
  EXPECT_DOUBLE_EQ(profile.rows[0].deviceUs, 15000);
  EXPECT_DOUBLE_EQ(profile.rows[1].deviceUs, 20000);
}

TEST_F(AnyModel, EachSampleFollowsACoolDown) {
  Stopwatch stopwatch;
  model.benchmark(feeds, {.warmUp = 0s, .duration = 0s, .coolDown = 2ms, .minSamples = 3});
  EXPECT_GE(stopwatch.getElapsed(), 6ms);
}

TEST_F(AnyModel, RefusesImpossibleTimes) {
  EXPECT_THAT([&] { model.benchmark(feeds, {.coolDown = -1s}); }, fails(BadInput, "cool-down"));
  EXPECT_THAT([&] { model.profile(feeds, {.warmUp = 25h}); }, fails(BadInput, "warm-up"));
  EXPECT_THAT([&] { model.profile(feeds, {.duration = Duration(NAN)}); },
              fails(BadInput, "duration"));
}

} // namespace
} // namespace pumice
