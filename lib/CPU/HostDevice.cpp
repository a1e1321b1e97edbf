// The back end "llvm", which runs a HostModule on one core.

#include "core/api/LocalModel.h"
#include "core/api/Registry.h"
#include "core/plan/Plan.h"
#include "pumice/CPU/HostModule.h"
#include "pumice/Target/Target.h"

namespace pumice::cpu {
namespace {

class HostModel : public LocalModel, private StepRunner {
public:
  explicit HostModel(Description description)
      : LocalModel(std::move(description)),
        code(dynamic_cast<const HostModule &>(getModule()).getCode()) {
    // Every tensor keeps its own memory: a reference should not depend on an arena's plan.
    for (const auto &tensor : getPlan().tensors)
      tensors.push_back(isWeight(*tensor) ? const_cast<std::byte *>(
                                                getModule().getWeight(*tensor).getMemory().data())
                                          : owned.emplace_back(tensor->bytes).data());
  }

  std::unique_ptr<Model> clone() const override {
    return std::make_unique<HostModel>(getDescription());
  }

  Footprint getFootprint() const override {
    uint64_t bytes = 0, weightBytes = 0, stateBytes = 0;
    for (const auto &tensor : getPlan().tensors)
      (isWeight(*tensor) ? weightBytes : bytes) += tensor->bytes;
    for (const auto &state : getPlan().states)
      stateBytes += memoryOf(state->tensor).size();
    return {bytes - stateBytes, bytes - stateBytes, stateBytes, weightBytes};
  }

private:
  std::span<std::byte> memoryOf(uint32_t tensor) const {
    return {tensors[tensor], getPlan().tensors[tensor]->bytes};
  }

  void start(const CheckedFeeds &feeds, Outputs outputs) override {
    const schema::EntryT &entry = feeds.values.getEntry();
    upload(feeds);
    PlanWalk walk(feeds.values);
    flags.clear();
    timeSteps(walk);
    for (const auto &[dispatch, words] : flags)
      reportFailedCheck(*dispatch, words);
    outputTypes = settleOutputs(outputs, walk.getValues());
    for (auto [port, type, output] : llvm::zip_equal(entry.outputs, outputTypes, outputs)) {
      HostView result{type, tensors[port->tensor]};
      if (const auto *bytes = std::get_if<std::span<std::byte>>(&output))
        std::ranges::copy(result.getBytes(), bytes->begin());
      else if (const auto *tensor = std::get_if<std::shared_ptr<pumice::Tensor>>(&output))
        (*tensor)->write(result);
    }
    for (const auto &carry : entry.carries)
      std::ranges::copy(memoryOf(carry->next), tensors[getPlan().states[carry->state]->tensor]);
  }

  void rewind(uint32_t rows) override {
    for (const auto &state : getPlan().states)
      if (rows == 0 && !isCache(*state))
        std::ranges::fill(memoryOf(state->tensor), std::byte());
  }

  void readStateMemory(uint32_t tensor, std::span<std::byte> bytes) override {
    std::ranges::copy(memoryOf(tensor), bytes.begin());
  }

  void writeStateMemory(uint32_t tensor, std::span<const std::byte> bytes) override {
    std::ranges::copy(bytes, tensors[tensor]);
  }

  Types finish(Outputs) override { return outputTypes; }

  void upload(const CheckedFeeds &feeds) override {
    for (auto [port, input] : llvm::zip_equal(feeds.values.getEntry().inputs, feeds.inputs)) {
      std::span slot(tensors[port->tensor], getFeedType(*input).getBytes());
      if (const auto *view = std::get_if<HostView>(input))
        std::ranges::copy(view->getBytes(), slot.begin());
      else
        std::get<std::shared_ptr<pumice::Tensor>>(*input)->read(slot);
    }
  }

  Timing timePlan(PlanWalk &walk) override {
    Stopwatch stopwatch;
    timeSteps(walk);
    Duration elapsed = stopwatch.getElapsed();
    return {elapsed, elapsed};
  }

  std::vector<Duration> timeSteps(PlanWalk &walk) override {
    times.assign(getPlan().steps.size(), Duration());
    walk.run(*this);
    return times;
  }

  Clock getClock() const override { return Clock::Host; }

  void dispatch(size_t begin, size_t end, const PlanValues &values) override {
    for (size_t step : llvm::seq(begin, end)) {
      const schema::DispatchT *dispatch = findDispatch(getPlan(), step);
      if (dispatch && (!dispatch->groups || values.evaluate(*dispatch->groups) > 0))
        times[step] += call(*dispatch, values);
    }
  }

  /// A kernel takes the address of each binding's memory, which for sizes is their record.
  Duration call(const schema::DispatchT &dispatch, const PlanValues &values) {
    std::deque<schema::SizesRecord> records;
    llvm::SmallVector<void *> addresses;
    for (auto [kind, tensor] :
         llvm::zip_equal(getPlan().kernels[dispatch.kernel]->bindings, dispatch.tensors)) {
      if (kind == schema::BindingKind::Sizes)
        addresses.push_back(&records.emplace_back(values.getRecord(*getPlan().tensors[tensor])));
      else if (kind == schema::BindingKind::Flags)
        addresses.push_back(
            flags.try_emplace(&dispatch, dispatch.checks.size()).first->second.data());
      else
        addresses.push_back(tensors[tensor]);
    }
    auto arguments = llvm::map_to_vector(
        addresses, [](void *&address) { return static_cast<void *>(&address); });
    Stopwatch stopwatch;
    code.kernels[dispatch.kernel](arguments.data());
    return stopwatch.getElapsed();
  }

  void copy(size_t step, uint64_t bytes, uint64_t offset) override {
    const schema::CopyT &copy = *getPlan().steps[step]->action.AsCopy();
    std::copy_n(tensors[copy.source], bytes, tensors[copy.target] + offset);
  }

  void read(size_t step, std::span<std::byte> element) override {
    uint32_t tensor = getPlan().steps[step]->action.AsReadSize()->tensor;
    std::copy_n(tensors[tensor], element.size(), element.begin());
  }

  const HostCode &code;
  std::deque<std::vector<std::byte>> owned;
  std::vector<std::byte *> tensors;
  /// Of the last run.
  Types outputTypes;
  std::vector<Duration> times;
  /// Those of the dispatches with checks, in the order in which they first ran.
  llvm::MapVector<const schema::DispatchT *, std::vector<uint32_t>> flags;
};

class HostDevice : public Device {
public:
  explicit HostDevice(DeviceInfo info) : Device(std::move(info)) {}

private:
  std::unique_ptr<Model> loadPlan(Model::Description description, const LoadOptions &) override {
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
