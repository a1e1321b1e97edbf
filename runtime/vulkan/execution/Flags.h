#ifndef PUMICE_VULKAN_EXECUTION_FLAGS_H
#define PUMICE_VULKAN_EXECUTION_FLAGS_H

#include "vulkan/memory/Buffer.h"

#include <map>

namespace pumice::vulkan {

/// The words that kernels set when a run-time check fails. They lie in memory that the host can
/// read, so a run that passes its checks needs no command to clear them or to copy them back.
///
/// Each dispatch binds its own words as a storage texel buffer. That counts against the limit on
/// storage images, which kernels reach far less often than the one on storage buffers.
class Flags {
public:
  Flags(const Adapter &adapter, const schema::PlanT &plan, const schema::EntryT &entry);

  bool empty() const { return views.empty(); }
  vk::BufferView getView(size_t step) const { return views.at(step); }

  /// Call this before each submission of the entry point's steps, while the GPU is done with the
  /// last one.
  void prepare();
  /// Throws the message of the first check that failed. The GPU must be done with the run.
  void report();

private:
  const schema::PlanT &plan;
  /// Neither has memory if the entry point has no checks.
  std::optional<Buffer> buffer;
  std::vector<uint32_t> words;
  /// For each step with checks, its offset in words and its view of the buffer.
  std::map<size_t, size_t> offsets;
  std::map<size_t, vk::raii::BufferView> views;
  /// Whether the buffer is known to hold only zeros.
  bool isClear = false;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_EXECUTION_FLAGS_H
