#include "vulkan/memory/SyncFiles.h"

#include "vulkan/memory/Import.h"

#include <fcntl.h>

#include <cerrno>

namespace pumice::vulkan {
namespace {

constexpr auto kSyncFile = vk::ExternalSemaphoreHandleTypeFlagBits::eSyncFd;

void requireSyncFiles(const Adapter &adapter, vk::ExternalSemaphoreFeatureFlagBits feature) {
  requireExtension(adapter, vk::KHRExternalSemaphoreFdExtensionName, "a sync file");
  auto properties = adapter.getGpu().getExternalSemaphoreProperties({.handleType = kSyncFile});
  if (!(properties.externalSemaphoreFeatures & feature))
    fail(Error::Kind::Unsupported, "the driver has no sync files\n  wait on the host instead");
}

} // namespace

FileDescriptor duplicateForDriver(int original) {
  FileDescriptor file(fcntl(original, F_DUPFD_CLOEXEC, 0));
  if (int code = errno; file < 0)
    fail(Error::Kind::BadInput, "cannot use the file descriptor ", original, ": ",
         std::generic_category().message(code));
  return file;
}

void waitSyncFile(Context &context, int file) {
  const vk::raii::Device &device = context.getAdapter().getDevice();
  requireSyncFiles(context.getAdapter(), vk::ExternalSemaphoreFeatureFlagBits::eImportable);
  FileDescriptor duplicate = duplicateForDriver(file);
  auto semaphore = std::make_shared<vk::raii::Semaphore>(device, vk::SemaphoreCreateInfo());
  device.importSemaphoreFdKHR({.semaphore = *semaphore,
                               .flags = vk::SemaphoreImportFlagBits::eTemporary,
                               .handleType = kSyncFile,
                               .fd = duplicate});
  duplicate.release();
  context.submitSemaphore({.semaphore = *semaphore}, {semaphore});
}

int exportSyncFile(Context &context) {
  const vk::raii::Device &device = context.getAdapter().getDevice();
  requireSyncFiles(context.getAdapter(), vk::ExternalSemaphoreFeatureFlagBits::eExportable);
  vk::ExportSemaphoreCreateInfo exporting{.handleTypes = kSyncFile};
  auto semaphore =
      std::make_shared<vk::raii::Semaphore>(device, vk::SemaphoreCreateInfo{.pNext = &exporting});
  context.submitSemaphore({.semaphore = *semaphore, .isSignal = true}, {semaphore});
  return device.getSemaphoreFdKHR({.semaphore = *semaphore, .handleType = kSyncFile});
}

} // namespace pumice::vulkan
