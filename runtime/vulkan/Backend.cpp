#include "vulkan/Backend.h"

#include "core/api/LocalModel.h"
#include "core/api/Registry.h"
#include "core/plan/PlanSelection.h"
#include "vulkan/execution/PlanRunner.h"
#include "vulkan/memory/Import.h"
#include "vulkan/memory/SyncFiles.h"
#include "vulkan/pipeline/FragmentProbe.h"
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

  /// Calls `body` once all earlier work is in the queue.
  template <typename Body>
  auto afterEarlierWork(Body body) {
    return guard([&] {
      jobs.hurryAndJoin();
      return body();
    });
  }

  std::shared_ptr<Adapter> adapter;
  QueueTimer::QueryPools queryPools;
  Context context;
  JobList jobs;
};

/// Keeps an import until the GPU is done with it. Its owner may free the memory right after that.
struct HeldImport {
  ~HeldImport() {
    if (!storage)
      return;
    for (const auto &job : storage->getJobs().get())
      while (!job->hasEndedWithin(std::chrono::seconds(1))) {
      }
    storage->waitQuietly();
  }

  std::unique_ptr<Import> import;
  SharedStorage storage;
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

  VulkanTensor(Description description, Stream &stream, std::unique_ptr<Import> import)
      : Tensor(std::move(description)), stream(stream), held(new HeldImport{std::move(import)}) {
    storage = held->storage = std::make_shared<Storage>(*stream.adapter, getType(), *held->import);
  }

  /// Null for the host's memory.
  template <typename FeedOrOutput>
  static SharedStorage findStorage(const FeedOrOutput &place) {
    const auto *tensor = std::get_if<std::shared_ptr<Tensor>>(&place);
    return tensor ? static_cast<const VulkanTensor &>(**tensor).storage : nullptr;
  }

private:
  void writeBytes(std::span<const std::byte> source) override {
    stream.guard([&] {
      storage->getJobs().join();
      whileAcquired(stream.context, {&storage, 1},
                    [&] { copyFromHost(stream.context, source, *storage); });
    });
  }

  void readBytes(std::span<std::byte> destination) const override {
    stream.guard([&] {
      storage->getJobs().join();
      whileAcquired(stream.context, {&storage, 1},
                    [&] { copyToHost(stream.context, storage, destination); });
    });
  }

  void copyBytes(const Tensor &source) override {
    const SharedStorage &from = static_cast<const VulkanTensor &>(source).storage;
    stream.guard([&] {
      from->getJobs().hurryAndJoin();
      storage->getJobs().hurryAndJoin();
      whileAcquired(stream.context, std::array{from, storage},
                    [&] { copyOnDevice(stream.context, from, storage); });
    });
  }

  std::shared_ptr<Tensor> createAlias(Description description) const override {
    return std::make_shared<VulkanTensor>(std::move(description), stream, storage.get());
  }

  Stream &stream;
  SharedStorage storage;
  std::unique_ptr<HeldImport, GuardedDeleter> held;
};

class VulkanTimer final : public Timer {
public:
  VulkanTimer(std::shared_ptr<Device> device, Stream &stream)
      : device(std::move(device)), stream(stream) {
    stream.afterEarlierWork(
        [&] { timer.reset(new QueueTimer(stream.context, stream.queryPools)); });
  }

  Clock getClock() const override { return stream.adapter->getSetup().timestamps.getClock(); }

private:
  void markEnd() override {
    stream.afterEarlierWork([&] { timer->markEnd(); });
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
  VulkanModel(Description description, Stream &stream, LoadedPlan::Shared shared,
              const Model *arenaModel = nullptr)
      : LocalModel(std::move(description)), stream(stream) {
    auto arena = arenaModel ? static_cast<const VulkanModel *>(arenaModel)->runner->getSharedArena()
                            : std::make_shared<SharedArena>();
    stream.guard([&] {
      runner.reset(new PlanRunner(stream.context, getPlan(), std::move(shared), std::move(arena)));
    });
  }

  std::unique_ptr<Model> clone() const override {
    return std::make_unique<VulkanModel>(getDescription(), stream, runner->getShared());
  }

  Footprint getFootprint() const override { return runner->getFootprint(); }

private:
  static Run describeRun(const CheckedFeeds &feeds, Outputs outputs) {
    Run run{.values = feeds.values,
            .from = Route(feeds.inputs.size()),
            .inputBytes = countBytes(feeds.inputs),
            .access = feeds.access};
    std::ranges::transform(feeds.inputs, run.from.begin(),
                           [](const Feed *feed) { return VulkanTensor::findStorage(*feed); });
    for (const Output &output : outputs) {
      const auto *tensor = std::get_if<std::shared_ptr<Tensor>>(&output);
      run.to.push_back(VulkanTensor::findStorage(output));
      run.leftOut.push_back(std::holds_alternative<std::monostate>(output));
      run.tensorTypes.push_back(tensor ? (*tensor)->getType() : HostType());
    }
    for (const Route *route : {&run.from, &run.to})
      for (const SharedStorage &tensor : *route)
        if (tensor)
          run.tensors.push_back(tensor);
    return run;
  }

  template <typename Body>
  auto withPlan(Body body) {
    return stream.guard([&] { return runner->withPlan(body); });
  }

  template <typename Body>
  auto withExecutor(Body body) {
    return stream.guard([&] { return runner->withExecutor(body); });
  }

  void start(const CheckedFeeds &feeds, Outputs outputs) override {
    stream.guard([&] { runner->start(describeRun(feeds, outputs), feeds.inputs); });
  }

  std::shared_ptr<PendingRun> launch(const CheckedFeeds &feeds, Outputs outputs) override {
    auto job =
        stream.guard([&] { return runner->launch(describeRun(feeds, outputs), feeds.inputs); });
    if (job->mayStopEarly())
      stream.jobs.add(job);
    return job;
  }

  Types finish(Outputs outputs) override {
    return stream.guard([&] { return runner->finish(outputs); });
  }

  bool freeArena() override {
    stream.guard([&] { runner->releaseArena(); });
    return true;
  }

  void rewind(uint32_t rows) override {
    if (rows == 0)
      withPlan([](LoadedPlan &loaded) { loaded.state.clear(loaded.context); });
  }

  void readStateMemory(uint32_t tensor, std::span<std::byte> bytes) override {
    withPlan([&](LoadedPlan &loaded) { loaded.state.download(loaded.context, tensor, bytes); });
  }

  void writeStateMemory(uint32_t tensor, std::span<const std::byte> bytes) override {
    withPlan([&](LoadedPlan &loaded) { loaded.state.upload(loaded.context, tensor, bytes); });
  }

  void upload(const CheckedFeeds &feeds) override {
    stream.guard([&] { runner->upload(describeRun(feeds, {}), feeds.inputs); });
  }

  Timing timePlan(PlanWalk &walk) override {
    return withExecutor([&](Executor &executor) { return executor.timePlan(walk); });
  }

  std::vector<Duration> timeSteps(PlanWalk &walk) override {
    return withExecutor([&](Executor &executor) { return executor.timeSteps(walk); });
  }

  Clock getClock() const override { return stream.adapter->getSetup().timestamps.getClock(); }

  Stream &stream;
  std::unique_ptr<PlanRunner, GuardedDeleter> runner;
};

class VulkanDevice final : public Device, public Interop {
public:
  VulkanDevice(const Instance &instance, const Gpu &gpu, DeviceInfo info,
               const DeviceOptions &options)
      : Device(std::move(info)), gpu(gpu), options(options) {
    guard([&] { stream.reset(new Stream(Adapter::share(instance, gpu, options.isLowPriority))); });
    probe();
  }

  VulkanDevice(std::unique_ptr<const Instance> instance, const ForeignDevice &foreign,
               DeviceInfo info, const DeviceOptions &options)
      : Device(std::move(info)), borrowed(std::move(instance)), gpu(borrowed->getGpus().front()),
        options(options) {
    guard([&] { stream.reset(new Stream(std::make_shared<Adapter>(*borrowed, foreign))); });
    probe();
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

  std::shared_ptr<Tensor> importTensor(Tensor::Description description,
                                       const ForeignMemory &memory) override {
    return stream->guard([&] {
      std::unique_ptr<Import> import = importMemory(*stream->adapter, description.type, memory);
      description.isReadOnly = import->isReadOnly;
      return std::make_shared<VulkanTensor>(std::move(description), *stream, std::move(import));
    });
  }

  void waitSemaphore(uint64_t semaphore, uint64_t value) override {
    submitSemaphore(semaphore, value, /*isSignal=*/false);
  }

  void signalSemaphore(uint64_t semaphore, uint64_t value) override {
    submitSemaphore(semaphore, value, /*isSignal=*/true);
  }

  void waitSyncFile(int file) override {
    if (file != -1)
      stream->afterEarlierWork([&] { vulkan::waitSyncFile(stream->context, file); });
  }

  int exportSyncFile() override {
    return stream->afterEarlierWork([&] { return vulkan::exportSyncFile(stream->context); });
  }

private:
  /// Finds what only an open device shows, and logs what it lacks.
  void probe() {
    if (stream->guard([&] { return hasFragmentLayout(stream->context); }))
      addFeature(schema::Feature::FragmentLayout);
    if (options.log && gpu.setup.timestamps.getClock() == Clock::Host)
      options.log(concat(getName(), " has no timestamps, so its times come from the host's clock"));
    if (options.log && options.isLowPriority && !gpu.setup.hasGlobalPriority())
      options.log(concat(getName(), " has no global priorities, so other work may not come first"));
  }

  void submitSemaphore(uint64_t semaphore, uint64_t value, bool isSignal) {
    requireBorrowed(*stream->adapter, semaphore, "VkSemaphore");
    stream->afterEarlierWork([&] {
      stream->context.submitSemaphore({toHandle<vk::Semaphore>(semaphore), value, isSignal});
    });
  }

  std::unique_ptr<Model> loadPlan(Model::Description description,
                                  const LoadOptions &loading) override {
    return stream->guard([&] {
      // This comes first, so that a refused plan costs no upload. Each counts as half of the load.
      Pipelines pipelines =
          compile(description.plan.kernels, [&](double share) { loading.progress(share / 2); });
      LoadedPlan::Shared shared{
          std::make_shared<Weights>(stream->context, *description.module, description.plan,
                                    [&](double share) { loading.progress((1 + share) / 2); }),
          std::move(pipelines)};
      if (options.log && !description.warning.empty())
        options.log(description.warning);
      description.module = description.module->withoutWeights();
      return std::make_unique<VulkanModel>(std::move(description), *stream, std::move(shared),
                                           loading.arenaModel);
    });
  }

  Pipelines compile(Kernels kernels, const std::function<void(double)> &progress) const try {
    return compileWithFile(*stream->adapter, kernels, options, progress);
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

  /// Null unless the VkDevice is the application's.
  std::unique_ptr<const Instance> borrowed;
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

std::shared_ptr<Device> adoptGpu(const ForeignDevice &foreign, const DeviceOptions &options) {
  if (options.isLowPriority)
    fail(Error::Kind::BadInput, "a queue of your own VkDevice has the priority that you gave it"
                                "\n  leave the option out");
  auto instance = guard([&] { return std::make_unique<const Instance>(foreign); });
  const DeviceSetup &setup = instance->getGpus().front().setup;
  DeviceInfo info{std::string(kName), setup.target, setup.isSoftware};
  return std::make_shared<VulkanDevice>(std::move(instance), foreign, std::move(info), options);
}

const BackendRegistration registration({kName, listGpus, openListedGpu, nullptr, adoptGpu});

} // namespace

std::shared_ptr<Device> openGpu(const Instance &instance, const Gpu &gpu, DeviceInfo info,
                                const DeviceOptions &options) {
  return std::make_shared<VulkanDevice>(instance, gpu, std::move(info), options);
}

} // namespace pumice::vulkan
