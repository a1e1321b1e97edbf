#include "core/Device.h"

#include "core/Registry.h"
#include "support/Testing.h"

namespace pumice {
namespace {

class FakeDevice : public Device {
public:
  explicit FakeDevice(DeviceInfo info) : Device(std::move(info)) {}

private:
  std::unique_ptr<Model> loadPlan(std::shared_ptr<const Module>, const schema::PlanT &) override {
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

std::shared_ptr<Device> openFake(DeviceInfo info) {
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

} // namespace
} // namespace pumice
