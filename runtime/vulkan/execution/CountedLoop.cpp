#include "vulkan/execution/CountedLoop.h"

#include "core/plan/Plan.h"
#include "vulkan/memory/Barriers.h"
#include "vulkan/planning/Segments.h"

#include <bit>
#include <cstring>

namespace pumice::vulkan {
namespace {

/// A window's upload and copies cost as much as a few dispatches, so more than these gain little.
constexpr size_t kMaxSlots = 64, kMaxDispatches = 256;
/// The most that vkCmdUpdateBuffer can write.
constexpr uint64_t kMaxTableBytes = 65536;
/// This bounds the memory that a loop takes beside the arena.
constexpr uint64_t kMaxScratchBytes = 16 << 20;
/// Every device binds a storage buffer at a multiple of this.
constexpr uint64_t kBindingAlignment = 256;
/// A longer loop records the transfers of its windows in each run.
constexpr size_t kKeptTransfers = 64;

/// A dispatch in a loop often reads one row of a long tensor, which its own estimate knows.
uint64_t countMovedBytes(const schema::PlanT &plan, size_t step, const PlanValues &largest) {
  uint64_t bytes = countTouchedBytes(plan, {step, step + 1});
  std::optional<uint32_t> traffic = findDispatch(plan, step)->traffic;
  return traffic ? std::min<uint64_t>(bytes, largest.evaluate(*traffic)) : bytes;
}

} // namespace

CountedLoop::CountedLoop(Context &context, const schema::PlanT &plan, const Program &program,
                         Range body, Buffers &buffers)
    : context(context), plan(plan), program(program), body(body), table(buffers.table),
      scratch(buffers.scratch) {
  const Adapter &adapter = context.getAdapter();
  layOut(adapter.getSetup().uniformAlignment);
  slots = chooseSlots();
  if (slots < 2 || dispatches == 0)
    return;

  uint64_t scratchBytes = 0;
  for (auto &[step, handover] : handovers) {
    handover.offset = scratchBytes;
    handover.targets.resize(slots);
    scratchBytes += handover.stride * (handover.copy->carries ? 1 : slots);
  }
  if (scratchBytes != 0 && !scratch)
    scratch.emplace(adapter, scratchBytes, Memory::Use::Device);
  rows.resize(slots * rowBytes);
  if (!rows.empty() && !table)
    table.emplace(adapter, rows.size(), Memory::Use::Device);

  descriptorPool = program.createDescriptorPool(body, slots);
  for (size_t slot = 0; slot < slots; ++slot)
    for (size_t step = body.begin; step < body.end; ++step)
      if (findDispatch(plan, step))
        descriptorSets[{slot, step}] =
            program.createDescriptorSet(descriptorPool, step, findSubstitutes(slot, step));
  for (size_t count = 1; count <= slots; count *= 2)
    windows.push_back(record([&](const Commands &commands) { recordWindow(commands, count); }));
  transfers.resize(kKeptTransfers);
}

void CountedLoop::layOut(uint64_t recordAlignment) {
  PlanValues largest(plan);
  for (uint32_t variable = 0; variable < plan.variables.size(); ++variable)
    largest.setVariable(variable, plan.variables[variable]->max);
  auto take = [&](uint64_t bytes, uint64_t alignment) {
    rowBytes = alignUp(rowBytes, alignment) + bytes;
    return rowBytes - bytes;
  };
  for (size_t step = body.begin; step < body.end; ++step) {
    if (const schema::CopyT *copy = plan.steps[step]->action.AsCopy())
      handovers[step] = {
          copy, 0, alignUp(plan.tensors[copy->source]->bytes, kBindingAlignment), {}};
    const schema::DispatchT *dispatch = findDispatch(plan, step);
    if (!dispatch)
      continue;
    ++dispatches;
    touchedBytes += countMovedBytes(plan, step, largest);
    std::map<uint32_t, uint64_t> &own = records[step];
    for (uint32_t tensor : getSizedTensors(plan, step))
      own[tensor] = take(sizeof(schema::SizesRecord), recordAlignment);
    if (dispatch->groups)
      grids[step] = take(sizeof(vk::DispatchIndirectCommand), sizeof(uint32_t));
  }
  rowBytes = alignUp(rowBytes, recordAlignment);
}

uint64_t CountedLoop::countScratchBytes(size_t count) const {
  uint64_t bytes = 0;
  for (const auto &[step, handover] : handovers)
    bytes += std::min(handover.stride, kMaxScratchBytes + 1) * (handover.copy->carries ? 1 : count);
  return bytes;
}

size_t CountedLoop::chooseSlots() const {
  auto fits = [&](size_t count) {
    return count * dispatches <= kMaxDispatches && count * rowBytes <= kMaxTableBytes &&
           touchedBytes <= context.getAdapter().getSetup().submissionBytes / count &&
           countScratchBytes(count) <= kMaxScratchBytes;
  };
  size_t count = kMaxSlots;
  while (count > 1 && !fits(count))
    count /= 2;
  return count;
}

Program::Substitutes CountedLoop::findSubstitutes(size_t slot, size_t step) const {
  Program::Substitutes substitutes;
  for (auto [tensor, offset] : records.at(step))
    substitutes.records[tensor] = {table->getHandle(), slot * rowBytes + offset,
                                   sizeof(schema::SizesRecord)};
  for (const auto &[copyStep, handover] : handovers) {
    const schema::CopyT &copy = *handover.copy;
    vk::DescriptorBufferInfo own{scratch->getHandle(),
                                 handover.offset + (copy.carries ? 0 : slot * handover.stride),
                                 plan.tensors[copy.source]->bytes};
    bool isSwapped = copy.carries && slot % 2 == 1;
    substitutes.buffers[copy.source] = isSwapped ? program.getBuffer(copy.target) : own;
    if (isSwapped)
      substitutes.buffers[copy.target] = own;
  }
  return substitutes;
}

std::shared_ptr<const Commands> CountedLoop::record(const Context::Recorder &recorder) {
  return std::make_shared<Commands>(
      context.record(recorder, vk::CommandBufferUsageFlagBits::eSimultaneousUse));
}

void CountedLoop::recordWindow(const Commands &commands, size_t count) const {
  for (size_t slot = 0; slot < count; ++slot)
    program.recordIteration(commands, body, /*followsCopies=*/slot == 0, [&](size_t step) {
      const schema::DispatchT &dispatch = *findDispatch(plan, step);
      program.recordBindings(commands, step, descriptorSets.at({slot, step}));
      if (dispatch.groups)
        commands.dispatchIndirect(table->getHandle(), slot * rowBytes + grids.at(step));
      else
        commands.dispatch(dispatch.groupsX, dispatch.groupsY, dispatch.groupsZ);
    });
}

/// `targets` has the same number of ranges for each handover.
void CountedLoop::recordCopies(const Commands &commands, std::span<const Range> targets) const {
  recordBarrier(commands, kKernels | kCopies, kCopies);
  size_t count = targets.size() / handovers.size();
  for (const auto &[step, handover] : handovers) {
    vk::DescriptorBufferInfo to = program.getBuffer(handover.copy->target);
    std::vector<vk::BufferCopy> regions;
    for (size_t slot = 0; slot < count; ++slot) {
      vk::BufferCopy next{handover.offset + slot * handover.stride, to.offset + targets[slot].begin,
                          targets[slot].end - targets[slot].begin};
      vk::BufferCopy *last = regions.empty() ? nullptr : &regions.back();
      if (last && last->srcOffset + last->size == next.srcOffset &&
          last->dstOffset + last->size == next.dstOffset)
        last->size += next.size;
      else if (next.size != 0)
        regions.push_back(next);
    }
    if (!regions.empty())
      commands.copyBuffer(scratch->getHandle(), to.buffer, regions);
    targets = targets.subspan(count);
  }
}

void CountedLoop::begin() {
  pending = windowsAdded = 0;
  for (auto &[step, handover] : handovers)
    std::ranges::fill(handover.targets, Range());
}

void CountedLoop::noteDispatches(Range block, const PlanValues &values) {
  std::byte *row = rows.data() + pending * rowBytes;
  for (size_t step = block.begin; step < block.end; ++step) {
    const schema::DispatchT *dispatch = findDispatch(plan, step);
    if (!dispatch)
      continue;
    for (auto [tensor, offset] : records.at(step)) {
      schema::SizesRecord sizes = values.getRecord(*plan.tensors[tensor]);
      std::memcpy(row + offset, &sizes, kUnpaddedRecordBytes);
    }
    if (dispatch->groups) {
      vk::DispatchIndirectCommand grid = getGrid(*dispatch, values);
      std::memcpy(row + grids.at(step), &grid, sizeof(grid));
    }
  }
}

void CountedLoop::noteCopy(size_t step, uint64_t bytes, uint64_t offset) {
  handovers.at(step).targets[pending] = {offset, offset + bytes};
}

/// Adds `count` of the pending iterations, from `first` on. They take the slots from 0 on.
void CountedLoop::addWindow(Batch &batch, size_t first, size_t count) {
  Transfers &kept = transfers[std::min(windowsAdded++, kKeptTransfers - 1)];
  if (table) {
    std::span contents = std::span(rows).subspan(first * rowBytes, count * rowBytes);
    if (!std::ranges::equal(kept.table, contents)) {
      kept.upload = record([&](const Commands &commands) {
        recordBarrier(commands, kReadersOfSizes | kCopies, kCopies);
        commands.updateBuffer<std::byte>(table->getHandle(), 0, contents);
        recordBarrier(commands, kCopies, kReadersOfSizes);
      });
      kept.table.assign(contents.begin(), contents.end());
    }
    batch.add(kept.upload, 0);
  }
  batch.add(windows[std::countr_zero(count)], count * touchedBytes);

  // After an even number of iterations, a carried value is back in its own tensor.
  std::vector<Range> targets;
  for (auto &[step, handover] : handovers) {
    for (Range &target : std::span(handover.targets).subspan(first, count)) {
      targets.push_back(handover.copy->carries && count > 1 ? Range() : target);
      target = {};
    }
  }
  if (std::ranges::any_of(targets, [](Range target) { return target != Range(); })) {
    if (kept.targets != targets) {
      kept.copies = record([&](const Commands &commands) { recordCopies(commands, targets); });
      kept.targets = std::move(targets);
    }
    batch.add(kept.copies, 0);
  }
  batch.endIterations(count);
}

void CountedLoop::endIteration(Batch &batch) {
  if (++pending < slots)
    return;
  addWindow(batch, 0, std::exchange(pending, 0));
  // The GPU runs this window while the host works out the sizes of the next.
  batch.submit();
}

void CountedLoop::end(Batch &batch) {
  for (size_t first = 0; first < pending;) {
    size_t count = std::bit_floor(pending - first);
    addWindow(batch, first, count);
    first += count;
  }
}

} // namespace pumice::vulkan
