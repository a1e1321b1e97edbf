#include "vulkan/Backend.h"

#include "core/api/LocalModel.h"
#include "core/api/Registry.h"
#include "core/plan/PlanSelection.h"
#include "vulkan/execution/Executor.h"
#include "vulkan/execution/StateCopies.h"
#include "vulkan/pipeline/PipelineFile.h"
#include "vulkan/pipeline/Statistics.h"
#include "vulkan/timing/QueueTimer.h"

namespace pumice::vulkan {
namespace {

constexpr std::string_view kName = "vulkan";

/// What an open device has on the GPU. All its work goes to one queue, which keeps it in order.
struct Stream {
  explicit Stream(std::shared_ptr<Adapter> adapter)
      : adapter(std::move(adapter)), context(*this->adapter, this->adapter->acquireQueue()) {}

  template <typename Body>
  auto guard(Body body) const {
    return adapter->guard(body);
  }

  std::shared_ptr<Adapter> adapter;
  QueueTimer::QueryPools queryPools;
  Context context;
};

class VulkanTensor final : public Tensor {
public:
  VulkanTensor(Description description, Stream &stream, const Storage *original = nullptr)
      : Tensor(std::move(description)), stream(stream) {
    stream.guard([&] {
      stream.context.collect();
      storage.reset(new Storage(*stream.adapter, getType(), getScope(), original),
                    GuardedDeleter());
    });
  }

  /// Null for the host's memory.
  template <typename FeedOrOutput>
  static SharedStorage findStorage(const FeedOrOutput &place) {
    const auto *tensor = std::get_if<std::shared_ptr<Tensor>>(&place);
    return tensor ? static_cast<const VulkanTensor &>(**tensor).storage : nullptr;
  }

private:
  void writeBytes(std::span<const std::byte> source) override {
    stream.guard([&] { copyFromHost(stream.context, source, *storage); });
  }

  void readBytes(std::span<std::byte> destination) const override {
    stream.guard([&] { copyToHost(stream.context, storage, destination); });
  }

  void copyBytes(const Tensor &source) override {
    const SharedStorage &from = static_cast<const VulkanTensor &>(source).storage;
    stream.guard([&] { copyOnDevice(stream.context, from, storage); });
  }

  std::shared_ptr<Tensor> createAlias(Description description) const override {
    return std::make_shared<VulkanTensor>(std::move(description), stream, storage.get());
  }

  Stream &stream;
  SharedStorage storage;
};

class VulkanTimer final : public Timer {
public:
  VulkanTimer(std::shared_ptr<Device> device, Stream &stream)
      : device(std::move(device)), stream(stream) {
    stream.guard([&] { timer.reset(new QueueTimer(stream.context, stream.queryPools)); });
  }

  Clock getClock() const override { return stream.adapter->getSetup().timestamps.getClock(); }

private:
  void markEnd() override {
    stream.guard([&] { timer->markEnd(); });
  }

  Duration measure() const override {
    return stream.guard([&] { return timer->measure(); });
  }

  std::shared_ptr<Device> device;
  Stream &stream;
  std::unique_ptr<QueueTimer, GuardedDeleter> timer;
};

class VulkanModel final : public LocalModel {
public:
  VulkanModel(Description description, Stream &stream, LoadedPlan::Shared shared)
      : LocalModel(std::move(description)), stream(stream) {
    stream.guard([&] {
      loaded.reset(new LoadedPlan(stream.context, getPlan(), std::move(shared)));
      executors.resize(getPlan().entries.size());
      for (size_t entry = 0; entry < executors.size(); ++entry)
        executors[entry].reset(new Executor(*loaded, getEntry(entry)));
    });
  }

  std::unique_ptr<Model> clone() const override {
    return std::make_unique<VulkanModel>(getDescription(), stream, loaded->shared);
  }

  Footprint getFootprint() const override {
    return {loaded->arena.getBytes(), loaded->arena.countLiveBytes(), loaded->state.getBytes()};
  }

private:
  static Route findRoute(Inputs inputs) {
    Route route(inputs.size());
    std::ranges::transform(inputs, route.begin(),
                           [](const Feed *feed) { return VulkanTensor::findStorage(*feed); });
    return route;
  }

  Executor &findExecutor(const PlanValues &values) const {
    return *executors[values.getEntryNumber()];
  }

  void start(const CheckedFeeds &feeds, Outputs outputs) override {
    Route to(outputs.size());
    std::ranges::transform(outputs, to.begin(), VulkanTensor::findStorage<Output>);
    started = &findExecutor(feeds.values);
    stream.guard(
        [&] { started->start(feeds.values, feeds.inputs, findRoute(feeds.inputs), outputs, to); });
  }

  void rewind(uint32_t rows) override {
    if (rows == 0)
      stream.guard([&] { loaded->state.clear(loaded->context); });
  }

  void readStateMemory(uint32_t tensor, std::span<std::byte> bytes) override {
    stream.guard([&] { downloadState(*loaded, tensor, bytes); });
  }

  void writeStateMemory(uint32_t tensor, std::span<const std::byte> bytes) override {
    stream.guard([&] { uploadState(*loaded, tensor, bytes); });
  }

  Types finish(Outputs outputs) override {
    return stream.guard([&] { return started->finish(outputs); });
  }

  void upload(const CheckedFeeds &feeds) override {
    stream.guard([&] { findExecutor(feeds.values).upload(feeds.inputs, findRoute(feeds.inputs)); });
  }

  Timing timePlan(PlanWalk &walk) override {
    return stream.guard([&] { return findExecutor(walk.getValues()).timePlan(walk); });
  }

  std::vector<Duration> timeSteps(PlanWalk &walk) override {
    return stream.guard([&] { return findExecutor(walk.getValues()).timeSteps(walk); });
  }

  Clock getClock() const override { return executors.front()->getClock(); }

  Stream &stream;
  std::unique_ptr<LoadedPlan, GuardedDeleter> loaded;
  /// One for each entry point.
  std::vector<std::unique_ptr<Executor, GuardedDeleter>> executors;
  /// The one that started the last run.
  Executor *started = nullptr;
};

class VulkanDevice final : public Device, public StatisticsSource {
public:
  VulkanDevice(const Instance &instance, const Gpu &gpu, DeviceInfo info,
               const DeviceOptions &options)
      : Device(std::move(info)), gpu(gpu), options(options) {
    guard([&] { stream.reset(new Stream(Adapter::share(instance, gpu))); });
    if (options.log && gpu.setup.timestamps.getClock() == Clock::Host)
      options.log(concat(getName(), " has no timestamps, so its times come from the host's clock"));
  }

  std::unique_ptr<Timer> startTimer() override {
    return std::make_unique<VulkanTimer>(shared_from_this(), *stream);
  }

  uint64_t countAllocatedBytes() const override {
    return guard([&] { return stream->adapter->getAllocator().countAllocatedBytes(); });
  }

  Statistics takeStatistics(const Module &module, const StatisticsOptions &wanted) override {
    const schema::PlanT &plan = choosePlan(module, getTarget());
    return guard([&] { return vulkan::takeStatistics(gpu, plan.kernels, wanted); });
  }

private:
  std::unique_ptr<Model> loadPlan(Model::Description description) override {
    return stream->guard([&] {
      // This comes first, so that a refused plan costs no upload.
      Pipelines pipelines = compile(description.plan.kernels);
      LoadedPlan::Shared shared{
          std::make_shared<Weights>(stream->context, *description.module, description.plan),
          std::move(pipelines)};
      if (options.log && !description.warning.empty())
        options.log(description.warning);
      return std::make_unique<VulkanModel>(std::move(description), *stream, std::move(shared));
    });
  }

  Pipelines compile(Kernels kernels) const try {
    Adapter &adapter = *stream->adapter;
    PipelineFile file(adapter.getDevice(), adapter.getSetup().pipelineIdentity, kernels, options);
    Pipelines pipelines = adapter.getPipelineCache().getPipelines(kernels, file.getCache());
    file.save();
    return pipelines;
  } catch (const vk::SystemError &error) {
    if (error.code() == vk::Result::eErrorDeviceLost)
      throw;
    // Drivers refuse a kernel with any code, even that for a lack of memory. If validation has
    // something to say, the fault is not theirs.
    throwOnValidationMessages();
    throw KernelRefusal(translateError(error));
  }

  std::shared_ptr<Tensor> allocate(Tensor::Description description) override {
    return std::make_shared<VulkanTensor>(std::move(description), *stream);
  }

  const Gpu &gpu;
  DeviceOptions options;
  std::unique_ptr<Stream, GuardedDeleter> stream;
};

std::vector<DeviceInfo> listGpus() {
  std::vector<DeviceInfo> devices;
  for (const Gpu &gpu : Instance::get().getGpus())
    devices.push_back({concat(kName, ":", devices.size()), gpu.setup.target, gpu.setup.isSoftware});
  return devices;
}

std::shared_ptr<Device> openListedGpu(DeviceInfo info, const DeviceOptions &options) {
  const Instance &instance = Instance::get();
  const Gpu &gpu = instance.getGpus().at(std::stoul(info.spec.substr(kName.size() + 1)));
  return openGpu(instance, gpu, std::move(info), options);
}

const BackendRegistration registration({kName, listGpus, openListedGpu});

} // namespace

std::shared_ptr<Device> openGpu(const Instance &instance, const Gpu &gpu, DeviceInfo info,
                                const DeviceOptions &options) {
  return std::make_shared<VulkanDevice>(instance, gpu, std::move(info), options);
}

} // namespace pumice::vulkan
