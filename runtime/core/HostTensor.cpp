#include "core/HostTensor.h"

#include "core/Support.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <random>

namespace pumice {

using schema::DataType;

static_assert(std::endian::native == std::endian::little, "modules and tensors are little-endian");

namespace {

struct ElementInfo {
  std::string_view name;
  size_t bytes;
};

/// In the order of schema::DataType.
constexpr ElementInfo kElements[] = {{"float32", 4}, {"float16", 2}, {"int64", 8},  {"int32", 4},
                                     {"int16", 2},   {"int8", 1},    {"uint16", 2}, {"uint8", 1},
                                     {"bool", 1},    {"uint32", 4},  {"uint64", 8}, {"bfloat16", 2},
                                     {"float64", 8}};
static_assert(std::size(kElements) == static_cast<size_t>(DataType::MAX) + 1);

uint64_t drawElementBits(DataType type, std::mt19937 &engine) {
  if (type == DataType::F64)
    return std::bit_cast<uint64_t>(std::normal_distribution<double>()(engine));
  if (type != DataType::F32 && type != DataType::F16 && type != DataType::BF16)
    return engine() & 1;
  constexpr float kSmallestNormalHalf = 0x1p-14f;
  float value = std::normal_distribution<float>()(engine);
  value = std::copysign(std::max(std::abs(value), kSmallestNormalHalf), value);
  // Both narrow types take the value truncated. A half has 13 bits of fraction fewer than a float.
  auto bits = std::bit_cast<uint32_t>(value);
  if (type == DataType::F16)
    return std::bit_cast<uint16_t>(static_cast<_Float16>(std::bit_cast<float>(bits >> 13 << 13)));
  return bits >> (type == DataType::BF16 ? 16 : 0);
}

} // namespace

size_t getElementBytes(DataType type) { return kElements[static_cast<size_t>(type)].bytes; }

std::string_view getTypeName(DataType type) { return kElements[static_cast<size_t>(type)].name; }

bool HostType::isValid() const {
  ptrdiff_t bytes = getElementBytes(element);
  return std::ranges::all_of(shape, [&](int64_t extent) {
    return extent >= 0 && !__builtin_mul_overflow(bytes, extent, &bytes);
  });
}

size_t HostType::getBytes() const {
  size_t bytes = getElementBytes(element);
  for (int64_t extent : shape)
    bytes *= extent;
  return bytes;
}

std::string HostType::str() const {
  return concat(getTypeName(element), "[", join(shape, ", "), "]");
}

HostTensor::HostTensor(HostType type)
    : type(std::move(type)), data(new std::byte[this->type.getBytes()]) {}

HostTensor HostTensor::random(HostType type, uint32_t seed) {
  HostTensor tensor(std::move(type));
  DataType element = tensor.type.element;
  size_t stride = getElementBytes(element);
  std::span<std::byte> bytes = tensor.getBytes();
  std::mt19937 engine(seed);
  for (size_t offset = 0; offset < bytes.size(); offset += stride) {
    uint64_t bits = drawElementBits(element, engine);
    std::memcpy(&bytes[offset], &bits, stride);
  }
  return tensor;
}

} // namespace pumice
