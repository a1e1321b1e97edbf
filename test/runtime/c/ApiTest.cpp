#include "c/pumice.h"
#include "core/File.h"
#include "support/ModuleBuilder.h"

#include <fcntl.h>
#include <unistd.h>

#include <fstream>

namespace pumice {
namespace {

/// Matches a status, and the message that came with it.
auto failsWith(PumiceStatus status, const std::string &fragment) {
  return testing::AllOf(
      status,
      testing::ResultOf([](PumiceStatus) { return pumiceGetErrorMessage(); }, HasSubstr(fragment)));
}

int64_t countResidentBytes() {
  int64_t size = 0, resident = 0;
  EXPECT_TRUE(std::ifstream("/proc/self/statm") >> size >> resident);
  return resident * sysconf(_SC_PAGESIZE);
}

class CApi : public testing::Test {
protected:
  void SetUp() override {
    ASSERT_EQ(pumiceModuleRead(file.data(), file.size(), &module), PumiceOk);
    ASSERT_EQ(pumiceDeviceOpen("vulkan", nullptr, &device), PumiceOk);
    ASSERT_EQ(pumiceModelLoad(device, module, &model), PumiceOk);
  }

  ~CApi() override {
    pumiceModuleRelease(module);
    pumiceDeviceRelease(device);
    pumiceModelRelease(model);
  }

  PumiceStatus reload(const ModuleBuilder &builder) {
    file = builder.serialize();
    pumiceModuleRelease(module);
    pumiceModelRelease(model);
    EXPECT_EQ(pumiceModuleRead(file.data(), file.size(), &module), PumiceOk);
    return pumiceModelLoad(device, module, &model);
  }

  std::vector<std::byte> file = makeChain(2).serialize();
  TemporaryFolder folder;
  PumiceModule *module = nullptr;
  PumiceDevice *device = nullptr;
  PumiceModel *model = nullptr;
  Floats x = countFrom(0, 4), y = Floats(4);
  PumiceInput input{x.data(), 16};
  PumiceOutput output{y.data(), 16};
};

TEST_F(CApi, RunsEntryPointsThroughHandlesOnOneModel) {
  ASSERT_EQ(reload(makeTwoEntries()), PumiceOk);
  ASSERT_EQ(pumiceModelCountEntries(model), 2U);
  const char *name = nullptr;
  ASSERT_EQ(pumiceModelGetEntryName(model, 1, &name), PumiceOk);
  EXPECT_STREQ(name, "peek");
  EXPECT_THAT(pumiceModelGetEntryName(model, 2, &name), failsWith(PumiceBadInput, "among 2"));
  EXPECT_EQ(pumiceModelCountInputs(model), 0U);
  EXPECT_THAT(pumiceModelRun(model, &input, 1, &output, 1), failsWith(PumiceBadInput, "several"));

  PumiceModel *add = nullptr, *peek = nullptr, *clone = nullptr;
  EXPECT_THAT(pumiceModelGetEntry(model, "poke", &peek), failsWith(PumiceBadInput, "'poke'"));
  EXPECT_THAT(pumiceModelGetEntry(model, nullptr, &peek), failsWith(PumiceBadInput, "NULL"));
  ASSERT_EQ(pumiceModelGetEntry(model, "main", &add), PumiceOk);
  ASSERT_EQ(pumiceModelGetEntry(add, "peek", &peek), PumiceOk);
  pumiceModelRelease(std::exchange(model, nullptr));
  PumicePort port;
  ASSERT_EQ(pumiceModelGetOutput(peek, 0, &port), PumiceOk);
  EXPECT_STREQ(port.name, "z");

  ASSERT_EQ(pumiceModelRun(add, &input, 1, &output, 1), PumiceOk);
  ASSERT_EQ(pumiceModelRun(peek, &input, 1, &output, 1), PumiceOk);
  EXPECT_THAT(y, ElementsAre(2, 4, 6, 8));
  ASSERT_EQ(pumiceModelClone(peek, &clone), PumiceOk);
  ASSERT_EQ(pumiceModelRun(clone, &input, 1, &output, 1), PumiceOk);
  EXPECT_EQ(y, countFrom(1, 4));
  for (PumiceModel *each : {add, peek, clone})
    pumiceModelRelease(each);
}

TEST_F(CApi, ListsPortsAndRunsIntoTheCallersMemory) {
  ASSERT_EQ(pumiceModelRun(model, &input, 1, &output, 1), PumiceOk);
  EXPECT_EQ(y, countFrom(2, 4));
  EXPECT_EQ(pumiceModelCountInputs(model), 1U);
  EXPECT_EQ(pumiceModelCountOutputs(model), 1U);
  PumicePort port;
  ASSERT_EQ(pumiceModelGetOutput(model, 0, &port), PumiceOk);
  using testing::FieldsAre;
  EXPECT_THAT(port, FieldsAre(testing::StrEq("y"), FieldsAre(PumiceFloat32, 1, testing::Pointee(4)),
                              16, testing::Pointee(4)));
}

TEST_F(CApi, KeepsState) {
  ASSERT_EQ(reload(makeCache()), PumiceOk);
  std::array<int64_t, 2> row = {1, 4};
  input.shape = row.data();
  y.assign(32, 0);
  output = {y.data(), 128};
  for (int run = 0; run < 8; ++run)
    ASSERT_EQ(pumiceModelRun(model, &input, 1, &output, 1), PumiceOk);
  EXPECT_THAT(std::span(y).last(5), ElementsAre(4, 1, 2, 3, 4));
  EXPECT_THAT(pumiceModelRun(model, &input, 1, &output, 1),
              failsWith(PumiceBadInput, "is full: it holds 8 of 8"));
  EXPECT_THAT(pumiceModelTruncate(model, 9), failsWith(PumiceBadInput, "cannot keep 9"));
  ASSERT_EQ(pumiceModelTruncate(model, 3), PumiceOk);
  EXPECT_THAT(pumiceModelTruncate(model, 9), failsWith(PumiceBadInput, "the model holds 3"));
  ASSERT_EQ(pumiceModelReset(model), PumiceOk);
  EXPECT_THAT(pumiceModelTruncate(model, 9), failsWith(PumiceBadInput, "the model holds 0"));
}

TEST_F(CApi, ListsBoundsAndGivesActualShapes) {
  ASSERT_EQ(reload(makeRows()), PumiceOk);
  PumicePort port;
  ASSERT_EQ(pumiceModelGetInput(model, 0, &port), PumiceOk);
  EXPECT_THAT(std::span(port.minShape, port.type.rank), ElementsAre(1, 4));
  EXPECT_THAT(std::span(port.type.shape, port.type.rank), ElementsAre(4, 4));

  std::array<int64_t, 2> given = {2, 4}, actual = {};
  x = countFrom(0, 16);
  y.assign(16, 0);
  input = {.data = x.data(), .bytes = 32, .shape = given.data()};
  output = {.data = y.data(), .bytes = port.bytes, .shape = actual.data()};
  ASSERT_EQ(pumiceModelRun(model, &input, 1, &output, 1), PumiceOk);
  EXPECT_EQ(actual, given);
  EXPECT_THAT(std::span(y).first(9), ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 0));

  PumiceSubmission *submission;
  input = {x.data(), port.bytes};
  ASSERT_EQ(pumiceModelSubmit(model, &input, 1, &output, 1, &submission), PumiceOk);
  EXPECT_EQ(pumiceSubmissionWait(submission), PumiceOk);
  pumiceSubmissionRelease(submission);
  EXPECT_THAT(actual, ElementsAre(4, 4));
  EXPECT_EQ(y, countFrom(1, 16));

  input.shape = given.data();
  EXPECT_THAT(pumiceModelRun(model, &input, 1, &output, 1), failsWith(PumiceBadInput, "32 bytes"));
  given = {-4, -4};
  EXPECT_THAT(pumiceModelRun(model, &input, 1, &output, 1), failsWith(PumiceBadInput, "[-4, -4]"));
}

TEST_F(CApi, TellsAndChecksTheMultipleOfASize) {
  ModuleBuilder builder = makeRows();
  builder.getPlan().variables[0]->min = builder.getPlan().variables[0]->multipleOf = 2;
  ASSERT_EQ(reload(builder), PumiceOk);
  int64_t rows = 0, columns = 0;
  ASSERT_EQ(pumiceModelGetInputMultiple(model, 0, 0, &rows), PumiceOk);
  ASSERT_EQ(pumiceModelGetInputMultiple(model, 0, 1, &columns), PumiceOk);
  EXPECT_EQ(rows, 2);
  EXPECT_EQ(columns, 1);
  EXPECT_THAT(pumiceModelGetInputMultiple(model, 0, 2, &rows),
              failsWith(PumiceBadInput, "no axis 2"));

  std::array<int64_t, 2> given = {3, 4};
  x = y = countFrom(0, 16);
  input = {.data = x.data(), .bytes = 48, .shape = given.data()};
  output = {.data = y.data(), .bytes = 64};
  EXPECT_THAT(pumiceModelRun(model, &input, 1, &output, 1),
              failsWith(PumiceBadInput, "must be a multiple of 2"));
}

TEST_F(CApi, SubmitsTensorsToACloneUnderATimer) {
  PumicePort port;
  PumiceTensor *buffer, *image, *alias;
  PumiceModel *clone;
  PumiceTimer *timer;
  PumiceSubmission *submission;
  ASSERT_EQ(pumiceModelGetInput(model, 0, &port), PumiceOk);
  ASSERT_EQ(pumiceTensorCreate(device, port.type, "global", &buffer), PumiceOk);
  ASSERT_EQ(pumiceTensorCreate(device, port.type, "global.texture", &image), PumiceOk);
  ASSERT_EQ(pumiceTensorAlias(buffer, port.type, "global", &alias), PumiceOk);
  ASSERT_EQ(pumiceModelClone(model, &clone), PumiceOk);
  ASSERT_EQ(pumiceTimerStart(device, &timer), PumiceOk);

  EXPECT_EQ(pumiceTensorWrite(buffer, x.data(), 16), PumiceOk);
  EXPECT_EQ(pumiceTensorCopy(image, buffer), PumiceOk);
  input = {.tensor = image};
  output = {.tensor = buffer};
  ASSERT_EQ(pumiceModelSubmit(clone, &input, 1, &output, 1, &submission), PumiceOk);
  pumiceModelRelease(clone);
  EXPECT_EQ(pumiceTimerStop(timer), PumiceOk);
  EXPECT_EQ(pumiceSubmissionWait(submission), PumiceOk);
  EXPECT_EQ(pumiceTensorRead(alias, y.data(), 16), PumiceOk);
  EXPECT_EQ(y, countFrom(2, 4));

  double elapsed = 0;
  EXPECT_EQ(pumiceTimerGetMicroseconds(timer, &elapsed), PumiceOk);
  EXPECT_GT(elapsed, 0);
  EXPECT_FALSE(pumiceTimerUsesHostClock(timer));
  pumiceTimerRelease(timer);
  pumiceSubmissionRelease(submission);
  for (PumiceTensor *tensor : {buffer, image, alias})
    pumiceTensorRelease(tensor);
}

TEST_F(CApi, OpensAModuleAtAnyOffsetOfAFile) {
  for (size_t offset : {0, 4100, 4104}) {
    writeFile(folder / "app.apk", {std::vector<std::byte>(offset), file, bytesOf("more")});
    int apk = open((folder / "app.apk").c_str(), O_RDONLY);
    PumiceModule *asset = nullptr;
    EXPECT_THAT(pumiceModuleOpenRange(apk, offset + 5, file.size(), &asset),
                failsWith(PumiceBadInput, "which has"));
    EXPECT_EQ(pumiceModuleOpenRange(apk, offset, file.size(), &asset), PumiceOk);
    close(apk);
    pumiceModelRelease(model);
    ASSERT_EQ(pumiceModelLoad(device, asset, &model), PumiceOk);
    pumiceModuleRelease(asset);
    EXPECT_EQ(pumiceModelRun(model, &input, 1, &output, 1), PumiceOk);
    EXPECT_EQ(std::exchange(y[3], 0), 5);
  }
}

TEST_F(CApi, LeavesTheWeightsOfAnAssetInItsFile) {
  // The allocator gives so large a block fresh pages.
  constexpr Extent kFortyMegabytes{2500, 1000};
  ModuleBuilder builder(kFortyMegabytes);
  builder.addSum({builder.setWeight(builder.addBuffer(), Floats(kFortyMegabytes.countFloats()))},
                 builder.addOutput("y"));
  file = builder.serialize();
  writeFile(folder / "app.apk", {bytesOf("four"), file});
  pumiceModuleRelease(module);
  int64_t before = countResidentBytes();
  ASSERT_EQ(pumiceModuleOpenRange(openForReading(folder / "app.apk"), 4, file.size(), &module),
            PumiceOk);
  EXPECT_LT(countResidentBytes() - before, 10'000'000);

  std::filesystem::resize_file(folder / "app.apk", 1'000'000);
  pumiceModelRelease(model);
  EXPECT_THAT(pumiceModelLoad(device, module, &model), failsWith(PumiceBadInput, "written over"));
}

TEST_F(CApi, UsesTheCacheFolderAndTheLog) {
  std::string log, cache = folder / "a file";
  writeFile(cache, {});
  auto append = [](void *text, const char *message) {
    *static_cast<std::string *>(text) += message;
  };
  PumiceDeviceOptions options{0, cache.c_str(), append, &log};
  pumiceDeviceRelease(device);
  pumiceModelRelease(std::exchange(model, nullptr));
  EXPECT_THAT(pumiceDeviceOpen("vulkan", &options, &device), failsWith(PumiceBadInput, "`size`"));
  EXPECT_EQ(device, nullptr);
  options.size = sizeof(options);
  ASSERT_EQ(pumiceDeviceOpen("vulkan", &options, &device), PumiceOk);
  EXPECT_EQ(pumiceModelLoad(device, module, &model), PumiceOk);
  EXPECT_THAT(log, HasSubstr(cache));
}

TEST_F(CApi, TakesTheOptionsOfAnEarlierOrALaterRelease) {
  std::string cache = folder / "cache";
  struct {
    PumiceDeviceOptions options;
    size_t later;
  } given{{.cacheFolder = cache.c_str()}};
  auto openWithSize = [&](size_t size) {
    given.options.size = size;
    pumiceDeviceRelease(device);
    return pumiceDeviceOpen("vulkan", &given.options, &device);
  };

  ASSERT_EQ(openWithSize(offsetof(PumiceDeviceOptions, cacheFolder)), PumiceOk);
  EXPECT_EQ(reload(makeChain(1)), PumiceOk);
  EXPECT_EQ(folder.countEntries(), 0U);
  ASSERT_EQ(openWithSize(sizeof(given)), PumiceOk);
  EXPECT_EQ(reload(makeChain(1)), PumiceOk);
  EXPECT_EQ(folder.countEntries(), 1U);

  given.later = 1;
  EXPECT_THAT(openWithSize(sizeof(given)), failsWith(PumiceUnsupported, "does not know"));
  for (size_t size : {sizeof(given.options) - 1, size_t{1} << 20})
    EXPECT_THAT(openWithSize(size), failsWith(PumiceBadInput, "`size`"));
}

TEST_F(CApi, TurnsMistakesIntoCodesAndMessages) {
  EXPECT_TRUE(pumiceIsAvailable("vulkan"));
  EXPECT_FALSE(pumiceIsAvailable("cuda") || pumiceIsAvailable(nullptr));
  EXPECT_THAT(pumiceModelRun(nullptr, &input, 1, &output, 1), failsWith(PumiceBadInput, "NULL"));
  EXPECT_THAT(pumiceModelSeed(nullptr, 1), failsWith(PumiceBadInput, "NULL"));
  EXPECT_EQ(pumiceModelSeed(model, UINT64_MAX), PumiceOk);
  EXPECT_THAT(pumiceModelRun(model, &input, 0, &output, 1), failsWith(PumiceBadInput, "1 inputs"));
  input.bytes = 12;
  EXPECT_THAT(pumiceModelRun(model, &input, 1, &output, 1), failsWith(PumiceBadInput, "'x'"));
  PumicePort port;
  EXPECT_THAT(pumiceModelGetInput(model, 1, &port), failsWith(PumiceBadInput, "no port 1"));

  PumiceModule *other;
  EXPECT_THAT(pumiceModuleOpen("absent", &other), failsWith(PumiceBadInput, "'absent'"));
  EXPECT_THAT(pumiceModuleRead(file.data(), 50, &other), failsWith(PumiceBadInput, "truncated"));

  PumiceTensor *tensor;
  std::array<int64_t, 2> shape = {1LL << 40, 4};
  PumiceType huge{PumiceInt8, shape.size(), shape.data()};
  EXPECT_EQ(pumiceTensorCreate(device, huge, "global", &tensor), PumiceOutOfMemory);
  EXPECT_EQ(pumiceTensorCreate(device, huge, "global.texture", &tensor), PumiceUnsupported);
}

TEST_F(CApi, ListsAndFindsMetadata) {
  ModuleBuilder builder = makeChain(2);
  std::string labels("a\0b", 3);
  builder.getHeader().metadata.emplace_back(new schema::PropertyT{.key = "rate", .value = "8000"});
  builder.getHeader().metadata.emplace_back(
      new schema::PropertyT{.key = "labels", .value = labels});
  ASSERT_EQ(reload(builder), PumiceOk);
  EXPECT_EQ(pumiceModuleCountMetadata(module), 2);

  PumiceProperty property;
  ASSERT_EQ(pumiceModuleGetMetadata(module, 0, &property), PumiceOk);
  EXPECT_STREQ(property.key, "rate");
  EXPECT_STREQ(property.value, "8000");
  ASSERT_EQ(pumiceModuleFindMetadata(module, "labels", &property), PumiceOk);
  EXPECT_EQ(std::string(property.value, property.bytes), labels);
  EXPECT_THAT(pumiceModuleGetMetadata(module, 2, &property), failsWith(PumiceBadInput, "among 2"));
  EXPECT_THAT(pumiceModuleFindMetadata(module, "rat", &property),
              failsWith(PumiceBadInput, "no metadata 'rat'"));
}

} // namespace
} // namespace pumice
