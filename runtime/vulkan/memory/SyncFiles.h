// Orders a context's work against Linux's sync files, which Android calls fences.

#ifndef PUMICE_VULKAN_MEMORY_SYNCFILES_H
#define PUMICE_VULKAN_MEMORY_SYNCFILES_H

#include "core/File.h"
#include "vulkan/device/Context.h"

namespace pumice::vulkan {

/// Duplicates the caller's file descriptor. The driver owns the result only once an import
/// succeeds.
FileDescriptor duplicateForDriver(int original);

/// Holds back the queue's later work until the file is signaled. It does not block.
void waitSyncFile(Context &context, int file);

/// Returns a file that is signaled after the queue's earlier work, or -1 if that is done.
int exportSyncFile(Context &context);

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_MEMORY_SYNCFILES_H
