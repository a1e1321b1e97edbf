#include "vulkan/execution/Batch.h"

namespace pumice::vulkan {
namespace {

/// In a long loop the host outruns the GPU, and each command buffer ahead of it holds memory.
constexpr size_t kMaxLead = 1024;

/// The GPU idles for a fraction of a millisecond if the host waits for one segment before it
/// submits the next. That is negligible after a segment of this time. Shorter ones overlap instead,
/// so a cancellation has to wait for two of them.
constexpr std::chrono::milliseconds kShortSegment(50);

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
  if (job)
    job->check();
  iterations += count;
  if (iterations * context.iterationTime >= context.getAdapter().getSetup().loopLeadTime)
    finish();
}

void Batch::pace() {
  const Segment &awaited = isLastShort ? beforeLast : last;
  do
    job->check();
  while (awaited.fence && !job->shouldHurry() && !awaited.fence->waitFor(Job::kPeriod));
  job->check();
  // The pending segment becomes the last. A much smaller one says nothing about its time.
  isLastShort = awaited.fence && sinceSubmission.getElapsed() < kShortSegment &&
                pendingBytes <= 2 * awaited.bytes;
  sinceSubmission = {};
}

void Batch::submit() {
  if (pending.empty())
    return;
  if (job)
    pace();
  resources.insert(resources.end(), tensors.begin(), tensors.end());
  auto fence = context.submit(pending, std::exchange(resources, {}));
  for (const SharedStorage &tensor : tensors)
    tensor->noteUse(fence);
  if (job)
    beforeLast = std::exchange(last, {std::move(fence), pendingBytes});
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
