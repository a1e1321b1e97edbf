// The calls of pumice.h with which an app controls its loads, its runs and its memory.

#include "c/pumice.h"
#include "support/ModuleBuilder.h"

namespace pumice {
namespace {

class CApp : public testing::Test {
protected:
  CApp() {
    ModuleBuilder builder = makeChain(3);
    builder.addSum({builder.setWeight(builder.addBuffer(), x)}, builder.addOutput("z"));
    std::vector<std::byte> file = builder.serialize();
    PumiceDeviceOptions options{.size = sizeof(options), .flags = PumiceLowPriority};
    EXPECT_EQ(pumiceModuleRead(file.data(), file.size(), &module), PumiceOk);
    EXPECT_EQ(pumiceDeviceOpen("vulkan", &options, &device), PumiceOk);
    EXPECT_EQ(pumiceModelLoad(device, module, &model), PumiceOk);
  }

  ~CApp() override {
    pumiceModelRelease(model);
    pumiceDeviceRelease(device);
    pumiceModuleRelease(module);
  }

  Floats x = countFrom(0, 4), y = Floats(4);
  PumiceModule *module = nullptr;
  PumiceDevice *device = nullptr;
  PumiceModel *model = nullptr;
};

TEST_F(CApp, AsksForVersions) {
  EXPECT_THAT(pumiceGetVersion(), testing::MatchesRegex("[0-9]+\\.[0-9]+\\.[0-9]+"));
  EXPECT_NE(pumiceDeviceGetDriverId(device), 0U);
  EXPECT_NE(pumiceDeviceGetDriverVersion(device), 0U);
  PumiceDeviceOptions later{.size = sizeof(later), .flags = 2};
  PumiceDevice *other = nullptr;
  EXPECT_EQ(pumiceDeviceOpen("vulkan", &later, &other), PumiceUnsupported);
}

TEST_F(CApp, FollowsALoadAndCancelsItAtAnyPoint) {
  struct Watcher {
    std::vector<double> shares;
    size_t patience = SIZE_MAX;
  } watcher;
  auto progress = [](void *context, double share) {
    auto &[shares, patience] = *static_cast<Watcher *>(context);
    shares.push_back(share);
    return shares.size() <= patience;
  };
  PumiceLoadOptions options{sizeof(options), progress, &watcher, model};
  PumiceModel *second = nullptr;
  ASSERT_EQ(pumiceModelLoadWithOptions(device, module, &options, &second), PumiceOk);
  pumiceModelRelease(second);
  EXPECT_TRUE(std::ranges::is_sorted(watcher.shares));
  EXPECT_THAT(watcher.shares, testing::IsSupersetOf({0.0, 0.5, 1.0}));
  // Other threads may compile all the kernels, so only these three calls are certain.
  for (size_t patience = 0; patience < 3; ++patience) {
    watcher = {{}, patience};
    EXPECT_EQ(pumiceModelLoadWithOptions(device, module, &options, &second), PumiceCancelled);
    EXPECT_EQ(second, nullptr);
    EXPECT_EQ(watcher.shares.size(), patience + 1);
  }
}

TEST_F(CApp, BindsPollsAndGivesTheArenaBack) {
  int64_t shape = 0;
  PumiceInput input{.data = x.data(), .bytes = 16};
  std::array<PumiceOutput, 2> outputs = {{{.data = y.data(), .bytes = 16, .shape = &shape}, {}}};
  PumiceBinding *binding = nullptr;
  EXPECT_EQ(pumiceModelBind(model, &input, 1, outputs.data(), 1, &binding), PumiceBadInput);
  ASSERT_EQ(pumiceModelBind(model, &input, 1, outputs.data(), 2, &binding), PumiceOk);
  EXPECT_EQ(pumiceBindingRun(binding), PumiceOk);
  EXPECT_EQ(y, countFrom(3, 4));
  EXPECT_EQ(shape, 4);

  PumiceMemory memory{};
  EXPECT_EQ(pumiceModelGetMemory(model, &memory), PumiceOk);
  EXPECT_TRUE(memory.weights >= 16 && memory.arena >= 5 * 16 && memory.state == 0);
  EXPECT_EQ(pumiceModelReleaseArena(model), PumiceOk);
  EXPECT_EQ(pumiceModelGetMemory(model, &memory), PumiceOk);
  EXPECT_EQ(memory.arena, 0U);

  pumiceModelRelease(std::exchange(model, nullptr));
  x[0] = 10;
  PumiceSubmission *submission = nullptr;
  ASSERT_EQ(pumiceBindingSubmit(binding, &submission), PumiceOk);
  pumiceBindingRelease(binding);
  bool isDone = false;
  EXPECT_EQ(pumiceSubmissionPoll(submission, -1, &isDone), PumiceBadInput);
  EXPECT_EQ(pumiceSubmissionPoll(submission, 3600, &isDone), PumiceOk);
  EXPECT_TRUE(isDone);
  EXPECT_EQ(pumiceSubmissionCancel(submission), PumiceOk);
  EXPECT_EQ(pumiceSubmissionWait(submission), PumiceOk);
  pumiceSubmissionRelease(submission);
  EXPECT_THAT(y, ElementsAre(13, 4, 5, 6));
}

TEST_F(CApp, IsToldOfNullsWhenItShares) {
  int64_t size = 4;
  PumiceType type{PumiceFloat32, 1, &size};
  PumiceTensor *tensor = nullptr;
  EXPECT_EQ(pumiceTensorImportHostMemory(device, type, nullptr, 4096, &tensor), PumiceBadInput);
  EXPECT_EQ(pumiceTensorImportHardwareBuffer(device, type, nullptr, &tensor), PumiceBadInput);
  EXPECT_EQ(pumiceDeviceExportSyncFile(device, nullptr), PumiceBadInput);
  PumiceVulkanDevice vulkan{.size = sizeof(vulkan)};
  PumiceDevice *adopted = nullptr;
  EXPECT_EQ(pumiceDeviceAdopt(&vulkan, nullptr, &adopted), PumiceBadInput);
  EXPECT_THAT(pumiceGetErrorMessage(), HasSubstr("getInstanceProcAddr is NULL"));
}

} // namespace
} // namespace pumice
