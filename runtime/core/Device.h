#ifndef PUMICE_CORE_DEVICE_H
#define PUMICE_CORE_DEVICE_H

#include "core/Model.h"

#include <string>
#include <string_view>

namespace pumice {

struct DeviceInfo {
  /// What opens exactly this device, such as "vulkan:1".
  std::string spec;
  /// Its name, and all that it offers to the compiler.
  schema::TargetT target;
  /// Whether the host's processor does the work.
  bool isSoftware = false;
};

/// Something that runs modules. Any thread may use it.
class Device {
public:
  virtual ~Device() = default;

  const std::string &getSpec() const { return info.spec; }
  const std::string &getName() const { return info.target.name; }
  const schema::TargetT &getTarget() const { return info.target; }
  bool isSoftware() const { return info.isSoftware; }

  /// Prepares the module's first plan whose needs this device meets.
  std::unique_ptr<Model> load(std::shared_ptr<const Module> module);

protected:
  explicit Device(DeviceInfo info) : info(std::move(info)) {}

private:
  virtual std::unique_ptr<Model> loadPlan(std::shared_ptr<const Module> module,
                                          const schema::PlanT &plan) = 0;

  DeviceInfo info;
};

/// A spec is a back end's name and perhaps a selector: "vulkan", "vulkan:1" or "llvm".
std::shared_ptr<Device> openDevice(std::string_view spec);

/// The devices of every back end that is linked in and works on this machine.
std::vector<DeviceInfo> listDevices();

/// Whether a spec names a device that exists. If not, `openDevice` says why.
bool isAvailable(std::string_view spec);

} // namespace pumice

#endif // PUMICE_CORE_DEVICE_H
