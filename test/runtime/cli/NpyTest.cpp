#include "cli/Npy.h"

#include "core/File.h"
#include "support/Testing.h"

namespace pumice::cli {
namespace {

using namespace std::string_literals;

class Npy : public testing::Test {
protected:
  auto reading(const std::string &file) const {
    writeFile(path, {bytesOf(file)});
    return [this] { return readNpy(path); };
  }

  static std::string makeFile(std::string_view type, std::string_view order, std::string_view shape,
                              std::string_view data = "") {
    std::string header =
        concat("{'descr': '", type, "', 'fortran_order': ", order, ", 'shape': ", shape, ", }");
    return concat("\x93NUMPY\x01\x00\x76\x00"s, header, std::string(117 - header.size(), ' '), "\n",
                  data);
  }

  TemporaryFolder folder;
  std::filesystem::path path = folder / "array.npy";
};

TEST_F(Npy, WritesWhatNumPyWrites) {
  std::array<int16_t, 2> values = {1, -2};
  writeNpy(path, {{DataType::I16, {2}}, values.data()});
  MappedFile file = mapFile(path);
  EXPECT_EQ(std::string(reinterpret_cast<const char *>(file.bytes.get()), file.size),
            makeFile("<i2", "False", "(2,)", "\x01\x00\xfe\xff"s));
}

TEST_F(Npy, ReadsBackEveryTypeAndRank) {
  for (DataType element : schema::EnumValuesDataType())
    for (const auto &shape : std::vector<std::vector<int64_t>>{{}, {5}, {0, 4}, {2, 3, 4}}) {
      HostTensor written = HostTensor::random({element, shape}, 0);
      writeNpy(path, written.getView());
      HostTensor read = readNpy(path);
      EXPECT_EQ(read.getType(), written.getType());
      EXPECT_EQ(valuesOf<char>(read), valuesOf<char>(written));
    }
}

TEST_F(Npy, ReadsVersionTwoAndKeysInAnyOrder) {
  std::string header = "{'shape':(1,2),'fortran_order':False,'descr':'|u1'}";
  HostTensor tensor = reading(
      concat("\x93NUMPY\x02\x00"s, static_cast<char>(header.size()), "\0\0\0"s, header, "ab"))();
  EXPECT_EQ(tensor.getType().str(), "uint8[1, 2]");
  EXPECT_THAT(valuesOf<char>(tensor), ElementsAre('a', 'b'));
}

TEST_F(Npy, ReadsAnyOrderOfBytesAndOfAxes) {
  EXPECT_THAT(valuesOf<char>(reading(makeFile(">i2", "True", "(2, 3)", "AaDdBbEeCcFf"))()),
              testing::ElementsAreArray("aAbBcCdDeEfF"s));
  EXPECT_EQ(reading(makeFile(">f4", "True", "(0, 2)"))().getType().str(), "float32[0, 2]");
}

TEST_F(Npy, SaysHowToConvertWhatItCannotRead) {
  EXPECT_THAT(reading("PK archive"), fails(BadInput, path.string(), "numpy.save"));
  EXPECT_THAT(reading(makeFile("<c8", "False", "(0,)")), fails(BadInput, "'<c8'", "astype"));
  EXPECT_THAT(reading(makeFile(">c8", "False", "(0,)")), fails(BadInput, "'>c8'", "astype"));
}

TEST_F(Npy, RefusesDamagedFiles) {
  EXPECT_THAT(reading("\x93NUMPY\x09\x00"s), fails(BadInput, "version 9"));
  EXPECT_THAT(reading("\x93NUMPY\x01\x00\x02\x00{}"s), fails(BadInput, "header has no"));
  EXPECT_THAT(reading(makeFile("<f4", "False", "(a,)")), fails(BadInput, "tuple of integers"));
  EXPECT_THAT(reading(makeFile("|u1", "False", "(-1, -1)", "a")), fails(BadInput, "[-1, -1]"));
  EXPECT_THAT(reading(makeFile("<f4", "False", "(4611686018427387904,)")),
              fails(BadInput, "0 bytes for"));

  std::string file = makeFile("|u1", "False", "(3,)", "abc");
  for (size_t size = 0; size < file.size(); ++size)
    EXPECT_THAT(reading(file.substr(0, size)), fails(BadInput)) << size;
}

} // namespace
} // namespace pumice::cli
