// Keeps threads out of the driver where it cannot work: in a forked child, which lacks the driver's
// own threads, and while the process exits, which destroys the driver's static objects.

#ifndef PUMICE_VULKAN_DEVICE_DRIVERCALL_H
#define PUMICE_VULKAN_DEVICE_DRIVERCALL_H

namespace pumice::vulkan {

/// While one lives, an exit waits for its thread. They may nest.
class DriverCall {
public:
  DriverCall();
  DriverCall(const DriverCall &) = delete;
  DriverCall &operator=(const DriverCall &) = delete;
  ~DriverCall();

  /// Throws unless this thread may go on into the driver.
  void check() const;
  /// Whether objects may be destroyed. If not, they are left to the end of the process.
  bool mayDestroy() const;
};

/// Interrupts the calls of other threads and refuses further ones, then waits for them and for the
/// GPUs. exit() does this by itself, provided that `watchForExit` has been called.
void prepareForExit();

/// Call it once the driver is loaded.
void watchForExit();

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_DEVICE_DRIVERCALL_H
