// Keeps threads out of the Vulkan driver in the two states where it cannot work: in a forked child,
// which lacks the driver's threads, and during exit(), which destroys the driver's static objects.

#ifndef PUMICE_VULKAN_DEVICE_DRIVERCALL_H
#define PUMICE_VULKAN_DEVICE_DRIVERCALL_H

namespace pumice::vulkan {

/// A scope in which this thread may be inside the driver. exit() waits until other threads have
/// left theirs. Scopes may nest.
class DriverCall {
public:
  DriverCall();
  DriverCall(const DriverCall &) = delete;
  DriverCall &operator=(const DriverCall &) = delete;
  ~DriverCall();

  /// Throws in a forked child, or if another thread is exiting.
  void check() const;
  /// Whether Vulkan objects may be destroyed now. If not, the caller must leak them.
  bool mayDestroy() const;
};

/// Interrupts other threads' calls and refuses new ones, then waits for those calls to end and for
/// the GPUs to be idle. After watchForExit(), exit() calls this by itself.
void prepareForExit();

/// Installs the exit and fork handlers. Call it after loading the driver, so that they run before
/// the driver's own.
void watchForExit();

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_DEVICE_DRIVERCALL_H
