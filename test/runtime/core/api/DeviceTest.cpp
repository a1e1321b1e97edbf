#include "core/api/Device.h"

#include "core/api/Registry.h"
#include "support/Testing.h"

namespace pumice {
namespace {

class FakeDevice : public Device {
public:
  explicit FakeDevice(DeviceInfo info) : Device(std::move(info)) {}

private:
  std::unique_ptr<Model> loadPlan(Model::Description, const LoadOptions &) override {
    return nullptr;
  }
};

/// What listing the fake devices fails with, if anything.
std::optional<Error::Kind> failure;

std::vector<DeviceInfo> listFakes() {
  if (failure)
    fail(*failure, "install the fake driver");
  return {{.spec = "fake:0"}, {.spec = "fake:1"}};
}

std::shared_ptr<Device> openFake(DeviceInfo info, const DeviceOptions &) {
  return std::make_shared<FakeDevice>(std::move(info));
}

const BackendRegistration registration({"fake", listFakes, openFake});

class Devices : public testing::Test {
protected:
  ~Devices() override { failure.reset(); }

  static bool isListed(const std::string &spec) {
    return std::ranges::count(listDevices(), spec, &DeviceInfo::spec) == 1;
  }
};

TEST_F(Devices, AreOpenedByTheirSpec) {
  EXPECT_EQ(openDevice("fake")->getSpec(), "fake:0");
  EXPECT_EQ(openDevice("fake:1")->getSpec(), "fake:1");
  EXPECT_TRUE(isAvailable("fake") && isAvailable("fake:1") && isListed("fake:1"));
}

TEST_F(Devices, AWrongSpecGetsTheChoices) {
  EXPECT_THAT([] { openDevice("cuda:0"); }, fails(BadInput, "'cuda:0'", "fake", "vulkan"));
  for (const char *spec : {"fake:2", "fake:", "fake:one"}) {
    EXPECT_THAT([&] { openDevice(spec); }, fails(BadInput, spec, "fake:0", "fake:1"));
    EXPECT_FALSE(isAvailable(spec));
  }
  EXPECT_FALSE(isAvailable("cuda"));
}

TEST_F(Devices, ABackEndWithoutADriverIsUnavailableAndSaysWhy) {
  failure = Unsupported;
  EXPECT_FALSE(isAvailable("fake") || isListed("fake:0"));
  EXPECT_TRUE(isListed("vulkan:0"));
  EXPECT_THAT([] { openDevice("fake"); }, fails(Unsupported, "install the fake driver"));
}

TEST_F(Devices, OtherFailuresAreNotHidden) {
  failure = Internal;
  EXPECT_THAT([] { isAvailable("fake"); }, fails(Internal));
  EXPECT_THAT(listDevices, fails(Internal));
}

TEST_F(Devices, HaveTensorsAndTimersOnTheHostByDefault) {
  auto device = openDevice("fake");
  auto timer = device->startTimer();
  Floats values = countFrom(1, 4);
  auto tensor = device->createTensor(viewOf(values).type);
  auto front = tensor->alias({DataType::F32, {2}}, Scope::Buffer);
  tensor->write(viewOf(values));
  EXPECT_EQ(valuesOf(*tensor->to(Scope::Texture)), values);
  EXPECT_THAT(valuesOf(*front), ElementsAre(1, 2));
  EXPECT_THAT(([&] { front->alias({DataType::F32, {5}}, Scope::Buffer); }),
              fails(BadInput, "needs 20 bytes"));
  EXPECT_THAT([&] { front->copyFrom(*tensor); }, fails(BadInput, "float32[4]", "float32[2]"));
  EXPECT_THAT([&] { front->read({}); }, fails(BadInput, "needs 8 bytes"));

  timer->stop();
  EXPECT_GT(timer->getElapsed().count(), 0);
  EXPECT_EQ(timer->getClock(), Clock::Host);
}

TEST_F(Devices, RefuseTensorsThatAScopeCannotHold) {
  auto creating = [](const HostType &type) {
    return [=] { openDevice("fake")->createTensor(type, Scope::Texture); };
  };
  EXPECT_THAT(creating({DataType::F32, {-1, 4}}), fails(BadInput, "no tensor can be"));
  EXPECT_THAT(creating({DataType::F32, {4, 3}}), fails(BadInput, "the last is 4"));
  EXPECT_THAT(creating({DataType::F32, {1, 1, 1, 1, 1, 4}}), fails(BadInput, "five axes"));
  EXPECT_THAT(creating({DataType::F32, {0, 4}}), fails(BadInput, "never empty"));
  EXPECT_THAT(creating({DataType::I64, {4}}), fails(BadInput, "32 bits"));
}

TEST(Scopes, LayOutTheAxesAsDocumented) {
  using testing::FieldsAre;
  auto getExtent = [](std::string_view scope) {
    return getTextureExtent({DataType::F16, {2, 3, 5, 7, 4}}, parseScope(scope));
  };
  EXPECT_THAT(getExtent("global.texture"), FieldsAre(7, 5, 6));
  EXPECT_THAT(getExtent("global.texture-nhwc"), FieldsAre(35, 3, 2));
  EXPECT_THAT(getExtent("global.texture-weight"), FieldsAre(105, 2, 1));
  EXPECT_THAT([] { parseScope("shared"); }, fails(BadInput, "'shared'", "global, global.texture"));
}

} // namespace
} // namespace pumice
