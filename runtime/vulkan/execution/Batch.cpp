#include "vulkan/execution/Batch.h"

namespace pumice::vulkan {
namespace {

/// In a long loop the host outruns the GPU, and each command buffer ahead of it holds memory.
constexpr size_t kMaxLead = 1024;

} // namespace

void Batch::add(vk::CommandBuffer commands, uint64_t bytes) {
  if (lead == kMaxLead)
    finish();
  if (bytes != 0 && pendingBytes != 0 &&
      pendingBytes + bytes > context.getAdapter().getSetup().submissionBytes)
    submit();
  pending.push_back(commands);
  pendingBytes += bytes;
  ++lead;
}

void Batch::add(const std::shared_ptr<const Commands> &commands, uint64_t bytes) {
  add(**commands, bytes);
  resources.push_back(commands);
}

void Batch::endIterations(size_t count) {
  iterations += count;
  if (iterations * context.iterationTime >= context.getAdapter().getSetup().loopLeadTime)
    finish();
}

void Batch::submit() {
  if (pending.empty())
    return;
  resources.insert(resources.end(), tensors.begin(), tensors.end());
  auto fence = context.submit(pending, std::exchange(resources, {}));
  for (const SharedStorage &tensor : tensors)
    tensor->noteUse(fence);
  pending.clear();
  pendingBytes = 0;
}

void Batch::finish() {
  submit();
  context.finish();
  if (iterations != 0)
    context.iterationTime = sinceWait.getElapsed() / iterations;
  lead = iterations = 0;
  sinceWait = {};
}

} // namespace pumice::vulkan
