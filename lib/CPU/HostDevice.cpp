// The back end "llvm", which runs a HostModule on one core.

#include "core/Plan.h"
#include "core/Registry.h"
#include "pumice/CPU/HostModule.h"
#include "pumice/Target/Target.h"

namespace pumice::cpu {
namespace {

class HostModel : public Model {
public:
  explicit HostModel(Description description)
      : Model(std::move(description)),
        code(dynamic_cast<const HostModule &>(getModule()).getCode()) {
    // Every tensor keeps its own memory: a reference should not depend on an arena's plan.
    for (const auto &tensor : getPlan().tensors)
      tensors.push_back(isWeight(*tensor)
                            ? const_cast<std::byte *>(getModule().getWeight(*tensor).data())
                            : owned.emplace_back(tensor->bytes).data());
  }

  std::unique_ptr<Model> clone() const override {
    return std::make_unique<HostModel>(getDescription());
  }

  Footprint getFootprint() const override {
    uint64_t bytes = 0;
    for (const std::vector<std::byte> &tensor : owned)
      bytes += tensor.size();
    return {bytes, bytes};
  }

private:
  void start(Inputs inputs, Outputs outputs) override {
    upload(inputs);
    timeSteps();
    for (auto [port, output] : llvm::zip_equal(getPlan().outputs, outputs)) {
      HostView result{HostType::of(*port), tensors[port->tensor]};
      if (const auto *bytes = std::get_if<std::span<std::byte>>(&output))
        std::ranges::copy(result.getBytes(), bytes->begin());
      else
        std::get<std::shared_ptr<pumice::Tensor>>(output)->write(result);
    }
  }

  bool isIdle() override { return true; }
  void finish(Outputs) override {}

  void upload(Inputs inputs) override {
    for (auto [port, input] : llvm::zip_equal(getPlan().inputs, inputs)) {
      std::span slot(tensors[port->tensor], HostType::of(*port).getBytes());
      if (const auto *view = std::get_if<HostView>(input))
        std::ranges::copy(view->getBytes(), slot.begin());
      else
        std::get<std::shared_ptr<pumice::Tensor>>(*input)->read(slot);
    }
  }

  Timing timePlan() override {
    Stopwatch stopwatch;
    timeSteps();
    Duration elapsed = stopwatch.getElapsed();
    return {elapsed, elapsed};
  }

  std::vector<Duration> timeSteps() override {
    std::vector<Duration> times;
    for (size_t step : llvm::seq(getPlan().steps.size())) {
      const schema::DispatchT &dispatch = getDispatch(getPlan(), step);
      auto arguments = llvm::map_to_vector(
          dispatch.tensors, [&](uint32_t number) { return static_cast<void *>(&tensors[number]); });
      Stopwatch stopwatch;
      code.kernels[dispatch.kernel](arguments.data());
      times.push_back(stopwatch.getElapsed());
    }
    return times;
  }

  Clock getClock() const override { return Clock::Host; }

  const HostCode &code;
  std::deque<std::vector<std::byte>> owned;
  std::vector<std::byte *> tensors;
};

class HostDevice : public Device {
public:
  explicit HostDevice(DeviceInfo info) : Device(std::move(info)) {}

private:
  std::unique_ptr<Model> loadPlan(Model::Description description) override {
    return std::make_unique<HostModel>(std::move(description));
  }
};

std::vector<DeviceInfo> listHost() {
  return {{"llvm", builtinTarget("llvm"), /*isSoftware=*/true}};
}

std::shared_ptr<Device> openHost(DeviceInfo info, const DeviceOptions &) {
  return std::make_shared<HostDevice>(std::move(info));
}

const BackendRegistration registration({"llvm", listHost, openHost});

} // namespace
} // namespace pumice::cpu
