#ifndef PUMICE_CORE_API_DEVICE_H
#define PUMICE_CORE_API_DEVICE_H

#include "core/api/Model.h"
#include "core/api/Statistics.h"
#include "core/api/Timer.h"

#include <functional>
#include <string>
#include <string_view>

namespace pumice {

struct DeviceInfo {
  /// The spec that opens exactly this device, such as "vulkan:1". It never holds a token.
  std::string spec;
  /// Its name, and all that it offers to the compiler.
  schema::TargetT target;
  /// Whether the host's processor does the work.
  bool isSoftware = false;
};

/// What a back end throws if its driver cannot compile a kernel. Another plan may still load.
class KernelRefusal : public Error {
public:
  explicit KernelRefusal(const Error &error) : Error(error) {}
};

struct DeviceOptions {
  /// Where compiled pipelines are kept between processes. If empty, they are not.
  std::filesystem::path cacheFolder;
  /// Receives warnings, on the calling thread.
  std::function<void(const std::string &)> log;
  /// Receives the progress of a long upload to a remote device, on the calling thread.
  std::function<void(uint64_t sent, uint64_t total)> progress;
  /// Asks the driver to put the GPU's other work first, such as drawing the screen.
  bool isLowPriority = false;
};

struct LoadOptions {
  /// Receives the share of the load that is done, from 0 to 1, on the calling thread. It cancels
  /// the load by throwing.
  std::function<void(double share)> progress;
  /// A model of the same device, whose arena the new one is to share. The two then run in turn.
  const Model *arenaModel = nullptr;
};

/// A local or remote GPU, or the CPU. Its work takes effect in the order of the calls. Any thread
/// may use it. Its models, tensors and timers keep it alive.
class Device : public std::enable_shared_from_this<Device> {
public:
  virtual ~Device() = default;

  const std::string &getSpec() const { return info.spec; }
  const std::string &getName() const { return info.target.name; }
  const schema::TargetT &getTarget() const { return info.target; }
  bool isSoftware() const { return info.isSoftware; }

  /// Prepares the module's plan that suits this device best, as PlanSelection.h says. If the driver
  /// refuses one of its kernels, the next best is taken, and the model has a warning.
  std::unique_ptr<Model> load(std::shared_ptr<const Module> module,
                              const LoadOptions &options = {});

  /// The new tensor's elements are undefined.
  std::shared_ptr<Tensor> createTensor(HostType type, schema::Scope scope = schema::Scope::Buffer);

  /// Does not wait for the device.
  virtual std::unique_ptr<Timer> startTimer();

  /// Returns the bytes of GPU memory that this process holds, or 0 if the device uses the host's
  /// heap.
  virtual uint64_t countAllocatedBytes() const { return 0; }

  /// Compiles the plan that this device would load, and runs nothing. Throws if the device has no
  /// driver to ask.
  virtual Statistics takeStatistics(const Module &module, const StatisticsOptions &options);

protected:
  explicit Device(DeviceInfo info) : info(std::move(info)) {}

  /// For a feature that only the open device shows.
  void addFeature(schema::Feature feature) { info.target.features.push_back(feature); }

private:
  /// The options always have a `progress`.
  virtual std::unique_ptr<Model> loadPlan(Model::Description description,
                                          const LoadOptions &options) = 0;
  /// This and `startTimer` use the host's memory and clock, unless a back end overrides them.
  virtual std::shared_ptr<Tensor> allocate(Tensor::Description description);

  DeviceInfo info;
};

/// A spec is a back end's name and perhaps a selector: "vulkan", "vulkan:1", "llvm" or
/// "rpc://TOKEN@HOST:PORT".
std::shared_ptr<Device> openDevice(std::string_view spec, const DeviceOptions &options = {});

/// The devices of every back end that is linked in and works on this machine.
std::vector<DeviceInfo> listDevices();

/// Whether a spec names a device that exists. If not, `openDevice` says why.
bool isAvailable(std::string_view spec);

} // namespace pumice

#endif // PUMICE_CORE_API_DEVICE_H
