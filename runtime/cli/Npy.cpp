// A file is the magic, two version bytes, the header's length, the header, and the elements. The
// header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }

#include "cli/Npy.h"

#include "core/File.h"
#include "core/Support.h"

#include <charconv>
#include <cstring>

namespace pumice::cli {
namespace {

using enum Error::Kind;
using namespace std::string_view_literals;

constexpr std::string_view kMagic = "\x93NUMPY";

/// In the order of schema::DataType.
constexpr std::string_view kDescriptors[] = {"<f4", "<f2", "<i8", "<i4", "<i2", "|i1", "<u2",
                                             "|u1", "|b1", "<u4", "<u8", "<V2", "<f8"};
static_assert(std::size(kDescriptors) == static_cast<size_t>(schema::DataType::MAX) + 1);

/// Removes the first bytes of the text and returns them.
std::string_view take(std::string_view &text, size_t count) {
  if (text.size() < count)
    fail(BadInput, "it is truncated");
  std::string_view front = text.substr(0, count);
  text.remove_prefix(count);
  return front;
}

void skip(std::string_view &text, std::string_view letters) {
  text.remove_prefix(std::min(text.find_first_not_of(letters), text.size()));
}

/// Returns the rest of the header, from where the key's value starts.
std::string_view findValue(std::string_view header, std::string_view key) {
  std::string quoted = concat("'", key, "'");
  size_t position = header.find(quoted);
  if (position == std::string_view::npos)
    fail(BadInput, "its header has no ", quoted);
  header.remove_prefix(position + quoted.size());
  skip(header, ": ");
  return header;
}

schema::DataType parseElementType(std::string_view value) {
  skip(value, "'");
  value = value.substr(0, value.find('\''));
  const auto *found = std::ranges::find_if(kDescriptors, [&](std::string_view known) {
    return value.starts_with('>') ? known.substr(1) == value.substr(1) : known == value;
  });
  if (found == std::end(kDescriptors))
    fail(BadInput, "no model takes elements of type '", value,
         "'\n  convert the array, as in array.astype(numpy.float32)");
  return static_cast<schema::DataType>(found - kDescriptors);
}

std::vector<int64_t> parseShape(std::string_view value) {
  std::vector<int64_t> shape;
  for (skip(value, "( "); !value.starts_with(')'); skip(value, ", ")) {
    auto [end, error] =
        std::from_chars(value.data(), value.data() + value.size(), shape.emplace_back());
    if (error != std::errc())
      fail(BadInput, "its shape is not a tuple of integers");
    value.remove_prefix(end - value.data());
  }
  return shape;
}

/// Fills a tensor from elements whose first axis is the fastest.
void transposeInto(HostTensor &tensor, std::span<const std::byte> elements) {
  const HostType &type = tensor.getType();
  size_t bytes = getElementBytes(type.element);
  for (size_t number = 0; number < elements.size() / bytes; ++number) {
    size_t place = 0, rest = number;
    for (int64_t size : type.shape) {
      place = place * size + rest % size;
      rest /= size;
    }
    std::memcpy(&tensor.getBytes()[place * bytes], &elements[number * bytes], bytes);
  }
}

void swapBytes(HostTensor &tensor) {
  size_t bytes = getElementBytes(tensor.getType().element);
  for (std::span rest = tensor.getBytes(); !rest.empty(); rest = rest.subspan(bytes))
    std::ranges::reverse(rest.first(bytes));
}

HostTensor parse(std::string_view file) {
  if (!file.starts_with(kMagic))
    fail(BadInput, "it is not a .npy file\n  write one with numpy.save");
  int version = static_cast<unsigned char>(take(file, kMagic.size() + 2)[kMagic.size()]);
  if (version < 1 || version > 3)
    fail(BadInput, "it has the unknown format version ", version);
  uint32_t headerBytes = 0;
  std::string_view length = take(file, version == 1 ? 2 : 4);
  std::memcpy(&headerBytes, length.data(), length.size());

  std::string_view header = take(file, headerBytes);
  std::string_view descriptor = findValue(header, "descr");
  HostType type{parseElementType(descriptor), parseShape(findValue(header, "shape"))};
  if (!type.isValid() || type.getBytes() != file.size())
    fail(BadInput, "it has ", file.size(), " bytes for ", type.str());

  HostTensor tensor(type);
  if (findValue(header, "fortran_order").starts_with("True"))
    transposeInto(tensor, std::as_bytes(std::span(file)));
  else
    std::ranges::copy(std::as_bytes(std::span(file)), tensor.getBytes().begin());
  if (descriptor.starts_with("'>"))
    swapBytes(tensor);
  return tensor;
}

} // namespace

HostTensor readNpy(const std::filesystem::path &path) {
  MappedFile file = mapFile(path);
  try {
    return parse({reinterpret_cast<const char *>(file.bytes.get()), file.size});
  } catch (const Error &error) {
    fail(error.getKind(), "cannot read '", path.string(), "': ", error.what());
  }
}

void writeNpy(const std::filesystem::path &path, const HostView &tensor) {
  const HostType &type = tensor.type;
  std::string header = concat("{'descr': '", kDescriptors[static_cast<size_t>(type.element)],
                              "', 'fortran_order': False, 'shape': (", join(type.shape, ", "),
                              type.shape.size() == 1 ? "," : "", "), }");
  // Spaces and a line feed make the elements start at a multiple of 64 bytes.
  std::string start = concat(kMagic, "\x01\x00"sv);
  size_t before = start.size() + sizeof(uint16_t);
  header.resize(alignUp(before + header.size() + 1, 64) - before, ' ');
  header.back() = '\n';
  uint16_t length = header.size();
  writeFile(path, {std::as_bytes(std::span(start)), std::as_bytes(std::span(&length, 1)),
                   std::as_bytes(std::span(header)), tensor.getBytes()});
}

} // namespace pumice::cli
