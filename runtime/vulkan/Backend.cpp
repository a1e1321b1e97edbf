// Offers Vulkan through the core's interfaces, as the devices "vulkan:0", "vulkan:1" and so on.

#include "core/Registry.h"
#include "vulkan/Boundary.h"
#include "vulkan/Executor.h"

namespace pumice::vulkan {
namespace {

constexpr std::string_view kName = "vulkan";

class VulkanModel final : public Model {
public:
  VulkanModel(std::shared_ptr<Adapter> adapter, std::shared_ptr<const Module> module,
              const schema::PlanT &plan)
      : Model(std::move(module), plan) {
    guard([&] { executor.reset(new Executor(std::move(adapter), getModule(), plan)); });
  }

private:
  void execute(Inputs inputs, Outputs outputs) override {
    guard([&] { executor->run(inputs, outputs); });
  }

  void upload(Inputs inputs) override {
    guard([&] { executor->upload(inputs); });
  }

  Timing timePlan() override {
    return guard([&] { return executor->timePlan(); });
  }

  std::vector<Duration> timeSteps() override {
    return guard([&] { return executor->timeSteps(); });
  }

  Clock getClock() const override { return executor->getClock(); }

  std::unique_ptr<Executor, Teardown> executor;
};

class VulkanDevice final : public Device {
public:
  explicit VulkanDevice(DeviceInfo info) : Device(std::move(info)) {
    size_t gpuIndex = std::stoul(getSpec().substr(kName.size() + 1));
    guard([&] { adapter = Adapter::share(gpuIndex); });
  }

private:
  std::unique_ptr<Model> loadPlan(std::shared_ptr<const Module> module,
                                  const schema::PlanT &plan) override {
    return std::make_unique<VulkanModel>(adapter, std::move(module), plan);
  }

  std::shared_ptr<Adapter> adapter;
};

std::vector<DeviceInfo> listGpus() {
  std::vector<DeviceInfo> devices;
  for (const Gpu &gpu : guard([] { return &Instance::get(); })->getGpus())
    devices.push_back({concat(kName, ":", devices.size()), gpu.setup.target, gpu.setup.isSoftware});
  return devices;
}

std::shared_ptr<Device> openGpu(DeviceInfo info) {
  return std::make_shared<VulkanDevice>(std::move(info));
}

const BackendRegistration registration({kName, listGpus, openGpu});

} // namespace
} // namespace pumice::vulkan
