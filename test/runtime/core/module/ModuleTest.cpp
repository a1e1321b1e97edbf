#include "core/module/Module.h"

#include "core/File.h"
#include "schema/Container.h"
#include "support/ModuleBuilder.h"

#include <sys/stat.h>

#include <fstream>

namespace pumice {
namespace {

namespace fs = std::filesystem;

ModuleBuilder makeWeighted(const Floats &weight) {
  ModuleBuilder builder({.width = static_cast<uint32_t>(weight.size() / 4)});
  builder.addSum({builder.setWeight(builder.addBuffer(), weight), builder.addInput("x")},
                 builder.addOutput("y"));
  return builder;
}

bool holds(const Module &module, const Floats &weight) {
  return std::ranges::equal(module.getWeight(*module.getPlans()[0]->tensors[0]).copy(),
                            std::as_bytes(std::span(weight)));
}

class ModuleFile : public testing::Test {
protected:
  auto opening(std::span<const std::byte> bytes) const {
    writeFile(path, {bytes});
    return [this] { Module::open(path); };
  }

  /// As `cp` does.
  void writeInPlace(std::span<const std::byte> bytes) const {
    std::ofstream(path).write(reinterpret_cast<const char *>(bytes.data()), bytes.size());
  }

  /// Too many to be copied at once, and no whole number of blocks.
  Floats large = countFrom(0, 300'000);
  TemporaryFolder folder;
  std::filesystem::path path = folder / "model.pumice";
  ModuleBuilder builder = makeWeighted({1, 2, 3, 4});
  std::vector<std::byte> file = builder.serialize();
};

TEST_F(ModuleFile, IsReadBackAsItWasSaved) {
  builder.build()->save(path);
  std::shared_ptr<Module> module = Module::open(path);
  EXPECT_THAT(module->getPlans(), ElementsAre(testing::Pointee(builder.getPlan())));
  EXPECT_EQ(module->getEntries()[0]->inputs[0]->name, "x");
  EXPECT_EQ(module->getEntries()[0]->outputs[0]->name, "y");
  EXPECT_TRUE(holds(*module, {1, 2, 3, 4}));
}

TEST_F(ModuleFile, IsReplacedWithoutHarmToThoseWhoOpenedIt) {
  makeWeighted(large).build()->save(path);
  std::shared_ptr<Module> old = Module::open(path);
  makeWeighted({5, 6, 7, 8}).build()->save(path);
  EXPECT_TRUE(holds(*old, large));
  EXPECT_TRUE(holds(*Module::open(path), {5, 6, 7, 8}));
  old->save(path);
  EXPECT_TRUE(holds(*Module::open(path), large));
  EXPECT_EQ(folder.countEntries(), 1U);
}

TEST_F(ModuleFile, NeverGivesWhatWasWrittenOverIt) {
  std::vector<std::byte> original = makeWeighted(large).serialize(), altered = original;
  altered[altered.size() / 2] ^= std::byte{1};
  for (const std::vector<std::byte> &other : {altered, file, {}}) {
    writeFile(path, {original});
    std::shared_ptr<Module> module = Module::open(path);
    fs::file_time_type time = fs::last_write_time(path);
    writeInPlace(other);
    fs::last_write_time(path, time);
    EXPECT_THAT([&] { holds(*module, large); }, fails(BadInput, path.string(), "written over"));
    EXPECT_THAT([&] { module->save(folder / "copy"); }, fails(BadInput, "written over"));
    EXPECT_EQ(folder.countEntries(), 1U);
    writeInPlace(original);
    EXPECT_TRUE(holds(*module, large));
  }
}

TEST_F(ModuleFile, OutlastsBeingWrittenOverIfItIsSmall) {
  writeFile(path, {file});
  std::shared_ptr<Module> module = Module::open(path);
  writeInPlace({});
  EXPECT_TRUE(holds(*module, {1, 2, 3, 4}));
}

TEST_F(ModuleFile, KeepsItsWeightsInTheFileAtAnyOffset) {
  std::vector<std::byte> asset = makeWeighted(large).serialize();
  for (size_t offset : {0, 1, 4}) {
    writeFile(path, {std::vector<std::byte>(offset), asset, bytesOf("more")});
    std::shared_ptr<Module> module = Module::open(openForReading(path), offset, asset.size());
    EXPECT_FALSE(module->getBytes().isInMemory());
    EXPECT_TRUE(holds(*module, large));
  }
}

TEST_F(ModuleFile, IsSavedThroughLinks) {
  fs::create_directory(folder / "links");
  fs::create_symlink("../model.pumice", folder / "links/near");
  fs::create_symlink(folder / "links/near", folder / "far");
  // The first time, the links lead to nothing yet.
  for (const Floats &weight : {Floats{1, 2, 3, 4}, Floats{5, 6, 7, 8}}) {
    makeWeighted(weight).build()->save(folder / "far");
    EXPECT_TRUE(holds(*Module::open(path), weight));
    EXPECT_TRUE(fs::is_symlink(folder / "far") && fs::is_symlink(folder / "links/near"));
  }
  fs::create_symlink("circle", folder / "circle");
  EXPECT_THAT([&] { builder.build()->save(folder / "circle"); }, fails(BadInput, "symbolic links"));
}

TEST_F(ModuleFile, KeepsItsPermissionsWhenItIsSavedAgain) {
  writeFile(path, {});
  for (fs::perms permissions : {fs::perms{0600}, fs::perms{0666}}) {
    fs::permissions(path, permissions);
    builder.build()->save(path);
    EXPECT_EQ(fs::status(path).permissions(), permissions);
  }
}

TEST_F(ModuleFile, AFailedSaveLeavesNothingBehind) {
  std::filesystem::create_directory(path);
  EXPECT_THAT([&] { builder.build()->save(path); }, fails(BadInput, "cannot write", path.string()));
  EXPECT_EQ(folder.countEntries(), 1U);
}

TEST_F(ModuleFile, NeverReplacesAPipeOrADevice) {
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  EXPECT_THAT([&] { builder.build()->save(path); }, fails(BadInput, "not a regular file"));
  EXPECT_TRUE(std::filesystem::is_fifo(path));
}

TEST_F(ModuleFile, MustBeAFile) {
  EXPECT_THAT([&] { Module::open(path); }, fails(BadInput, path.string(), "No such file"));
  EXPECT_THAT([&] { Module::open(folder / "."); }, fails(BadInput, "not a regular file"));
}

TEST_F(ModuleFile, MustBeAModule) {
  EXPECT_THAT(opening({}), fails(BadInput, path.string(), "not a Pumice module"));
  EXPECT_THAT(opening(bytesOf("a text that is as long as the preamble is")),
              fails(BadInput, "not a Pumice module"));
  EXPECT_THAT(opening(bytesOf("version https://git-lfs.github.com/spec/v1\n")),
              fails(BadInput, path.string(), "Git LFS pointer", "git lfs pull"));
}

TEST_F(ModuleFile, MustHaveThisVersion) {
  file[offsetof(schema::Preamble, version)] = std::byte{77};
  EXPECT_THAT(opening(file), fails(Unsupported, "version 77", "compile the model again"));
}

TEST_F(ModuleFile, FindsItsEntryPointsByName) {
  EXPECT_EQ(builder.build()->findEntry(std::nullopt), 0U);
  std::shared_ptr<Module> module = makeTwoEntries().build();
  EXPECT_EQ(module->findEntry("peek"), 1U);
  EXPECT_THAT([&] { module->findEntry("poke"); }, fails(BadInput, "'poke'", "'main', 'peek'"));
  EXPECT_THAT([&] { module->findEntry(std::nullopt); }, fails(BadInput, "several entry points"));
}

TEST_F(ModuleFile, MustHaveItsExactLength) {
  for (size_t size = schema::kMagic.size(); size < file.size(); ++size)
    ASSERT_THAT([&] { readModule(std::span(file).first(size)); }, fails(BadInput, "truncated"));
  file.emplace_back();
  EXPECT_THAT(opening(file), fails(BadInput, "goes on after"));
}

TEST_F(ModuleFile, MustMatchItsChecksums) {
  file.back() ^= std::byte{1};
  EXPECT_THAT(opening(file), fails(BadInput, "weights do not match"));
  file[sizeof(schema::Preamble) + 100] ^= std::byte{1};
  EXPECT_THAT(opening(file), fails(BadInput, "header does not match"));
}

TEST_F(ModuleFile, DamageThatNoChecksumCatchesIsHarmless) {
  size_t refused = 0;
  for (std::byte &byte : file)
    for (std::byte flip : {std::byte{0x01}, std::byte{0x04}, std::byte{0xff}}) {
      byte ^= flip;
      try {
        readModule(file);
      } catch (const Error &) {
        ++refused;
      }
      byte ^= flip;
    }
  EXPECT_GT(refused, 500U);
}

TEST_F(ModuleFile, MustHaveItsOffsetsAligned) {
  builder.getPlan().steps[0]->action.AsDispatch()->offsets = {1, 0};
  file = builder.serialize();
  const schema::Plan *plan = schema::GetModule(&file[sizeof(schema::Preamble)])->plans()->Get(0);
  const auto *table = static_cast<const flatbuffers::Table *>(plan->steps()->Get(0)->action());
  const uint8_t *field = table->GetAddressOf(schema::Dispatch::VT_OFFSETS);
  // Four bytes on, the first offset is taken for the length of a vector.
  *reinterpret_cast<uint32_t *>(const_cast<uint8_t *>(field)) += 4;
  EXPECT_THAT([&] { readModule(file); }, fails(BadInput, "not a valid FlatBuffer"));
}

TEST_F(ModuleFile, NeverHoldsAPlanForTheCpu) {
  builder.getPlan().needs->backend = schema::Backend::LLVM;
  builder.getPlan().kernels[0]->spirv.clear();
  std::shared_ptr<Module> module = builder.build();
  EXPECT_THAT([&] { module->save(path); }, fails(Unsupported, "'llvm' cannot be saved"));
  EXPECT_THAT(opening(builder.serialize()), fails(Unsupported, "'llvm'"));
}

} // namespace
} // namespace pumice
