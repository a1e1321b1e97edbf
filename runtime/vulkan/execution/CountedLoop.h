// Runs many iterations of a counted loop from one command buffer, with no upload or copy between
// them. Such a run of iterations is a *window*, and each of its iterations has a *slot*:
//
// - A slot has its own descriptor sets, and its own row in a table of sizes and grids. One upload
//   before the window fills the table.
// - A carried tensor alternates with a spare buffer. Even slots read the tensor and write the
//   spare, and odd ones do the opposite.
// - A slot writes each stacked row to memory of its own. One copy after the window moves them all.
//
// Windows of 1, 2, 4 and so on iterations are recorded at load, and add up to any trip count. So
// 200 iterations are windows of 64, 64, 64 and 8.

#ifndef PUMICE_VULKAN_EXECUTION_COUNTEDLOOP_H
#define PUMICE_VULKAN_EXECUTION_COUNTEDLOOP_H

#include "vulkan/execution/Batch.h"
#include "vulkan/execution/Program.h"

namespace pumice::vulkan {

class CountedLoop {
public:
  /// A loop's memory beside the arena. Each buffer exists only if it has contents. Nothing in them
  /// outlasts a window, so the recordings of all of an entry point's bindings share them.
  struct Buffers {
    std::optional<Buffer> table, scratch;
  };

  /// `body` holds the steps of a counted loop. This allocates the buffers that do not exist yet.
  CountedLoop(Context &context, const schema::PlanT &plan, const Program &program, Range body,
              Buffers &buffers);

  /// False if a window would hold only one iteration. No other method may then be called.
  bool isRecorded() const { return !windows.empty(); }

  // These follow a PlanWalk through the loop.

  void begin();
  void noteDispatches(Range block, const PlanValues &values);
  void noteCopy(size_t step, uint64_t bytes, uint64_t offset);
  /// Submits the window if it is full.
  void endIteration(Batch &batch);
  /// Adds the remaining iterations to the batch.
  void end(Batch &batch);

private:
  /// A Copy step, whose source the slots replace.
  struct Handover {
    const schema::CopyT *copy;
    /// Where its spare buffer or its first slot's row lies in `scratch`, and the size of either.
    uint64_t offset, stride;
    /// The bytes of the target that each of the pending iterations copies to.
    std::vector<Range> targets;
  };

  /// The commands before and after a window. They are reused while their contents stay the same.
  struct Transfers {
    std::vector<std::byte> table;
    std::vector<Range> targets;
    std::shared_ptr<const Commands> upload, copies;
  };

  void layOut(uint64_t recordAlignment);
  uint64_t countScratchBytes(size_t count) const;
  size_t chooseSlots() const;
  Program::Substitutes findSubstitutes(size_t slot, size_t step) const;
  void recordWindow(const Commands &commands, size_t count) const;
  void recordCopies(const Commands &commands, std::span<const Range> targets) const;
  std::shared_ptr<const Commands> record(const Context::Recorder &recorder);
  void addWindow(Batch &batch, size_t first, size_t count);

  Context &context;
  const schema::PlanT &plan;
  const Program &program;
  Range body;
  std::optional<Buffer> &table, &scratch;
  /// The bytes that one iteration moves, at most.
  uint64_t touchedBytes = 0;
  size_t dispatches = 0;
  /// Offsets in a row of the table: of the records by step and tensor, and of the grids by step.
  std::map<size_t, std::map<uint32_t, uint64_t>> records;
  std::map<size_t, uint64_t> grids;
  uint64_t rowBytes = 0;
  /// The key is the step.
  std::map<size_t, Handover> handovers;

  size_t slots = 0;
  vk::raii::DescriptorPool descriptorPool = nullptr;
  /// By slot and step.
  std::map<std::pair<size_t, size_t>, vk::DescriptorSet> descriptorSets;
  /// Element i has 2^i iterations.
  std::vector<std::shared_ptr<const Commands>> windows;
  /// By the position of the window in the loop.
  std::vector<Transfers> transfers;

  /// The table's rows for the iterations that are not yet in a batch, and the number of those.
  std::vector<std::byte> rows;
  size_t pending = 0;
  size_t windowsAdded = 0;
};

/// The key is a loop's step.
using LoopBuffers = std::map<size_t, CountedLoop::Buffers>;

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_EXECUTION_COUNTEDLOOP_H
