// Copies whole tensors between host memory, buffers and images. The tensors must not be empty.

#ifndef PUMICE_VULKAN_MEMORY_COPIES_H
#define PUMICE_VULKAN_MEMORY_COPIES_H

#include "vulkan/memory/Storage.h"

namespace pumice::vulkan {

using SharedStorage = std::shared_ptr<const Storage>;

/// Calls `use`, which submits work on the tensors. Those on the memory of another driver or device
/// are acquired from their owner before that, and released afterwards.
void whileAcquired(Context &context, std::span<const SharedStorage> tensors,
                   const std::function<void()> &use);

/// These two block until they no longer need the host memory.
void copyFromHost(Context &context, std::span<const std::byte> source, const Storage &destination);
void copyToHost(Context &context, const SharedStorage &source, std::span<std::byte> destination);

/// Submits a copy without waiting for it. Either side may be a buffer or an image, and the two may
/// alias.
void copyOnDevice(Context &context, const SharedStorage &source, const SharedStorage &destination);

/// Transitions an image with undefined contents to Image::kLayout, so that it is valid to copy from
/// it. It does nothing if the storage is readable already.
void prepareToRead(Context &context, const SharedStorage &storage);

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_MEMORY_COPIES_H
