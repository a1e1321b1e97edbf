// The back end "llvm", which runs a HostModule on one core.

#include "core/Plan.h"
#include "core/Registry.h"
#include "pumice/CPU/HostModule.h"
#include "pumice/Target/Target.h"

namespace pumice::cpu {
namespace {

class HostModel : public Model {
public:
  HostModel(std::shared_ptr<const Module> module, const schema::PlanT &plan)
      : Model(std::move(module), plan),
        code(dynamic_cast<const HostModule &>(getModule()).getCode()) {
    // Every tensor keeps its own memory: a reference should not depend on an arena's plan.
    for (const auto &tensor : plan.tensors)
      tensors.push_back(isWeight(*tensor)
                            ? const_cast<std::byte *>(getModule().getWeight(*tensor).data())
                            : owned.emplace_back(tensor->bytes).data());
  }

private:
  void execute(Inputs inputs, Outputs outputs) override {
    upload(inputs);
    timeSteps();
    for (auto [port, output] : llvm::zip_equal(getPlan().outputs, outputs))
      std::copy_n(tensors[port->tensor], output.size(), output.begin());
  }

  void upload(Inputs inputs) override {
    for (auto [port, input] : llvm::zip_equal(getPlan().inputs, inputs))
      std::ranges::copy(input, tensors[port->tensor]);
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
  std::unique_ptr<Model> loadPlan(std::shared_ptr<const Module> module,
                                  const schema::PlanT &plan) override {
    return std::make_unique<HostModel>(std::move(module), plan);
  }
};

std::vector<DeviceInfo> listHost() {
  return {{"llvm", builtinTarget("llvm"), /*isSoftware=*/true}};
}

std::shared_ptr<Device> openHost(DeviceInfo info) {
  return std::make_shared<HostDevice>(std::move(info));
}

const BackendRegistration registration({"llvm", listHost, openHost});

} // namespace
} // namespace pumice::cpu
