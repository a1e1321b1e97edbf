// Copies among the host's memory, buffers and images. None is empty.

#ifndef PUMICE_VULKAN_MEMORY_COPIES_H
#define PUMICE_VULKAN_MEMORY_COPIES_H

#include "vulkan/memory/Storage.h"

namespace pumice::vulkan {

using SharedStorage = std::shared_ptr<const Storage>;

/// Both return once they are done with the host's memory.
void copyFromHost(Context &context, std::span<const std::byte> source, const Storage &destination);
void copyToHost(Context &context, const SharedStorage &source, std::span<std::byte> destination);

/// Does not wait. The two may have any scopes, and may share memory.
void copyOnDevice(Context &context, const SharedStorage &source, const SharedStorage &destination);

/// Gives an image that is not readable a layout, so that copies read garbage from it safely.
void prepareToRead(Context &context, const SharedStorage &storage);

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_MEMORY_COPIES_H
