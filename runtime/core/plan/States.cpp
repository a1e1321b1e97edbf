#include "core/plan/States.h"

#include "core/module/FormatErrors.h"
#include "core/plan/Plan.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <ranges>

namespace pumice {
namespace {

using namespace schema;

constexpr int64_t kComponents = 4;

size_t findRowAxis(const StateT &ring) {
  return std::ranges::find(ring.axisLengths, static_cast<int32_t>(*ring.length)) -
         ring.axisLengths.begin();
}

float loadFloat(DataType type, const std::byte *source) {
  if (type == DataType::F16) {
    _Float16 half = 0;
    std::memcpy(&half, source, sizeof(half));
    return half;
  }
  // A bfloat16 is the upper half of a float.
  uint32_t bits = 0;
  std::memcpy(&bits, source, getElementBytes(type));
  return std::bit_cast<float>(type == DataType::BF16 ? bits << 16 : bits);
}

void storeFloat(DataType type, float value, std::byte *target) {
  auto bits = std::bit_cast<uint32_t>(value);
  if (type == DataType::F16)
    bits = std::bit_cast<uint16_t>(static_cast<_Float16>(value));
  else if (type == DataType::BF16)
    bits = std::isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  std::memcpy(target, &bits, getElementBytes(type));
}

bool isFloat(DataType type) {
  return type == DataType::F32 || type == DataType::F16 || type == DataType::BF16;
}

/// Returns, for each axis and each coordinate along it, what that adds to an element's position in
/// the memory. It is -1 for a row that a ring has dropped.
std::vector<std::vector<int64_t>> findOffsets(const TensorT &tensor, const StateT &state,
                                              std::span<const int64_t> shape) {
  std::vector<int64_t> strides(tensor.shape.size());
  int64_t stride = kComponents;
  for (uint32_t axis : std::views::reverse(state.order)) {
    int64_t size = tensor.shape[axis];
    strides[axis] = stride;
    stride *= axis == state.packedAxis ? (size + kComponents - 1) / kComponents : size;
    require(stride * getElementBytes(tensor.type) <= tensor.bytes, "a state outgrows its tensor");
  }

  std::vector<std::vector<int64_t>> offsets(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    bool isRing = state.window && axis == findRowAxis(state);
    require(isRing || shape[axis] <= tensor.shape[axis], "a state is longer than its tensor");
    for (int64_t at = 0; at < shape[axis]; ++at) {
      int64_t place = at % tensor.shape[axis];
      int64_t offset = axis == state.packedAxis
                           ? place / kComponents * strides[axis] + place % kComponents
                           : place * strides[axis];
      offsets[axis].push_back(isRing && at + *state.window < shape[axis] ? -1 : offset);
    }
  }
  return offsets;
}

/// Calls `visit` with the byte offsets of each stored element: in row-major order, and in memory.
template <typename Visit>
void forEachElement(const TensorT &tensor, const StateT &state, const HostType &type, Visit visit) {
  require(tensor.type == type.element || (isFloat(tensor.type) && isFloat(type.element)),
          "a state is stored in a type that does not suit it");
  std::vector<std::vector<int64_t>> offsets = findOffsets(tensor, state, type.shape);
  size_t given = getElementBytes(type.element), stored = getElementBytes(tensor.type);
  auto walk = [&](auto &self, size_t axis, int64_t number, int64_t place) -> void {
    if (axis == offsets.size())
      return visit(number * given, place * stored);
    number *= type.shape[axis];
    for (int64_t offset : offsets[axis]) {
      if (offset >= 0)
        self(self, axis + 1, number, place + offset);
      ++number;
    }
  };
  walk(walk, 0, 0, 0);
}

void convert(DataType from, const std::byte *source, DataType to, std::byte *target) {
  if (from == to)
    std::memcpy(target, source, getElementBytes(to));
  else
    storeFloat(to, loadFloat(from, source), target);
}

} // namespace

std::optional<uint32_t> findMainCounter(const PlanT &plan) {
  for (const auto &entry : plan.entries)
    for (const auto &length : entry->lengths)
      if (!length->followsInput)
        return length->counter;
  return std::nullopt;
}

uint32_t countSpareRows(const PlanT &plan, const StateT &ring) {
  return plan.tensors[ring.tensor]->shape[findRowAxis(ring)] - *ring.window;
}

void unpackState(const PlanT &plan, const StateT &state, std::span<const std::byte> memory,
                 HostTensor &elements) {
  const TensorT &tensor = *plan.tensors[state.tensor];
  const HostType &type = elements.getType();
  std::span<std::byte> bytes = elements.getBytes();
  std::ranges::fill(bytes, std::byte());
  forEachElement(tensor, state, type, [&](size_t inOrder, size_t inMemory) {
    convert(tensor.type, &memory[inMemory], type.element, &bytes[inOrder]);
  });
}

std::vector<std::byte> packState(const PlanT &plan, const StateT &state, const HostView &elements) {
  const TensorT &tensor = *plan.tensors[state.tensor];
  std::span<const std::byte> bytes = elements.getBytes();
  std::vector<std::byte> memory(tensor.bytes);
  forEachElement(tensor, state, elements.type, [&](size_t inOrder, size_t inMemory) {
    convert(elements.type.element, &bytes[inOrder], tensor.type, &memory[inMemory]);
  });
  return memory;
}

} // namespace pumice
