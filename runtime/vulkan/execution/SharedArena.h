#ifndef PUMICE_VULKAN_EXECUTION_SHAREDARENA_H
#define PUMICE_VULKAN_EXECUTION_SHAREDARENA_H

#include "core/InterruptibleMutex.h"
#include "vulkan/device/Job.h"

namespace pumice::vulkan {

/// The memory for the intermediate tensors of models that run in turn. A model that shares with
/// nobody is the only member of one. The members' arenas own the memory, which is freed with the
/// last of them.
///
/// Buffers and images cannot move to other memory. So when a member needs more than there is, the
/// others give their arenas up, and each builds its arena again when it next runs.
class SharedArena {
public:
  class Member {
  public:
    /// Gives the arena up: at once, or else as soon as the member's run has been read.
    virtual void evict() = 0;

  protected:
    ~Member() = default;
  };

  void add(Member &member);
  void remove(Member &member);

  /// Returns memory that meets these needs. An arena that exceeds one allocation numbers its parts,
  /// which get different memory. The caller must have the turn.
  std::shared_ptr<Memory> acquire(const Allocator &allocator, const vk::MemoryRequirements &needs,
                                  size_t part);

  /// Held during every call on a member.
  InterruptibleMutex turn{"a model that shares the arena"};
  /// The members' paced runs, which go on without that lock.
  JobList jobs;

private:
  /// Each part has at most one block for each type of memory.
  std::map<size_t, std::vector<std::weak_ptr<Memory>>> parts;
  /// A destructor cannot wait for the turn, so the list has a lock of its own.
  std::mutex membersMutex;
  std::vector<Member *> members;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_EXECUTION_SHAREDARENA_H
