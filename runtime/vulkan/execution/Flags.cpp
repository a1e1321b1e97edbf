#include "vulkan/execution/Flags.h"

#include "core/plan/Plan.h"

namespace pumice::vulkan {
namespace {

/// Every device can start a texel buffer at a multiple of 256 bytes.
constexpr size_t kAlignmentInWords = 64;

} // namespace

Flags::Flags(const Adapter &adapter, const schema::PlanT &plan, const schema::EntryT &entry)
    : plan(plan) {
  for (size_t step : getSteps(entry)) {
    if (const schema::DispatchT *dispatch = findDispatch(plan, step);
        dispatch && !dispatch->checks.empty()) {
      offsets[step] = words.size();
      words.resize(alignUp(words.size() + dispatch->checks.size(), kAlignmentInWords));
    }
  }
  if (words.empty())
    return;
  buffer.emplace(adapter, words.size() * sizeof(uint32_t), Memory::Use::ReadBack,
                 vk::BufferUsageFlagBits::eStorageTexelBuffer);
  for (auto [step, offset] : offsets)
    views.try_emplace(step, adapter.getDevice(),
                      vk::BufferViewCreateInfo{.buffer = buffer->getHandle(),
                                               .format = vk::Format::eR32Uint,
                                               .offset = offset * sizeof(uint32_t),
                                               .range = findDispatch(plan, step)->checks.size() *
                                                        sizeof(uint32_t)});
}

void Flags::prepare() {
  if (std::exchange(isClear, false) || empty())
    return;
  std::ranges::fill(words, 0);
  buffer->getMemory().write(0, std::as_bytes(std::span(words)));
}

void Flags::report() {
  if (empty())
    return;
  buffer->getMemory().read(0, std::as_writable_bytes(std::span(words)));
  for (auto [step, offset] : offsets)
    reportFailedCheck(*findDispatch(plan, step), std::span(words).subspan(offset));
  isClear = true;
}

} // namespace pumice::vulkan
