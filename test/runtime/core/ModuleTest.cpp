#include "core/Module.h"

#include "core/File.h"
#include "schema/Container.h"
#include "support/ModuleBuilder.h"

#include <sys/stat.h>

namespace pumice {
namespace {

ModuleBuilder makeWeighted(const Floats &weight) {
  ModuleBuilder builder;
  builder.addSum({builder.setWeight(builder.addBuffer(), weight), builder.addInput("x")},
                 builder.addOutput("y"));
  return builder;
}

bool holds(const Module &module, const Floats &weight) {
  return std::ranges::equal(module.getWeight(*module.getPlans()[0]->tensors[0]),
                            std::as_bytes(std::span(weight)));
}

class ModuleFile : public testing::Test {
protected:
  auto opening(std::span<const std::byte> bytes) const {
    writeFile(path, {bytes});
    return [this] { Module::open(path); };
  }

  TemporaryFolder folder;
  std::filesystem::path path = folder / "model.pumice";
  ModuleBuilder builder = makeWeighted({1, 2, 3, 4});
  std::vector<std::byte> file = builder.serialize();
};

TEST_F(ModuleFile, IsReadBackAsItWasSaved) {
  builder.build()->save(path);
  std::shared_ptr<Module> module = Module::open(path);
  EXPECT_THAT(module->getPlans(), ElementsAre(testing::Pointee(builder.getPlan())));
  EXPECT_EQ(module->getInputs()[0]->name, "x");
  EXPECT_EQ(module->getOutputs()[0]->name, "y");
  EXPECT_TRUE(holds(*module, {1, 2, 3, 4}));
}

TEST_F(ModuleFile, IsReplacedWithoutHarmToThoseWhoMappedIt) {
  builder.build()->save(path);
  std::shared_ptr<Module> old = Module::open(path);
  makeWeighted({5, 6, 7, 8}).build()->save(path);
  EXPECT_TRUE(holds(*old, {1, 2, 3, 4}));
  EXPECT_TRUE(holds(*Module::open(path), {5, 6, 7, 8}));
  EXPECT_EQ(folder.countEntries(), 1U);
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
