// Offers a server's device through the core's interfaces, as "rpc://TOKEN@HOST:PORT".

#include "core/api/Registry.h"
#include "rpc/client/RemoteModel.h"
#include "rpc/client/RemoteTensor.h"
#include "rpc/wire/Conversions.h"

namespace pumice::rpc {
namespace {

class RemoteTimer final : public Timer {
public:
  RemoteTimer(std::shared_ptr<Device> device, Connection &connection, const wire::NewTimerT &made)
      : device(std::move(device)), handle(connection, made.timer), clock(fromWire(made.clock)) {}

  Clock getClock() const override { return clock; }

private:
  void markEnd() override { handle.connection.call(wire::StopTimerT{.timer = handle.number}); }

  Duration measure() const override {
    wire::ReadTimerT call{.timer = handle.number};
    return Duration(handle.connection.call<wire::ElapsedT>(call).seconds);
  }

  std::shared_ptr<Device> device;
  Handle handle;
  Clock clock;
};

class RemoteDevice final : public Device {
public:
  RemoteDevice(DeviceInfo info, std::unique_ptr<Connection> connection)
      : Device(std::move(info)), connection(std::move(connection)) {}

  std::unique_ptr<Timer> startTimer() override {
    return std::make_unique<RemoteTimer>(shared_from_this(), *connection,
                                         connection->call<wire::NewTimerT>(wire::StartTimerT()));
  }

  uint64_t countAllocatedBytes() const override {
    return connection->call<wire::MemoryT>(wire::CountMemoryT()).allocatedBytes;
  }

  Statistics takeStatistics(const Module &module, const StatisticsOptions &options) override {
    Digest digest = identifyModule(module.getBytes());
    wire::TakeStatisticsT call{.digest = {digest.begin(), digest.end()},
                               .withListings = options.withListings};
    auto result = connection->call<wire::StatisticsT>(call);
    if (result.isMissing)
      result = callWithModule<wire::StatisticsT>(call, module.getBytes());
    return fromWire(result);
  }

private:
  /// A file is read whole first, since an error in the middle of a call would end the connection.
  template <typename Result, typename Call>
  Result callWithModule(const Call &call, ByteSource module) {
    if (!module.isInMemory())
      return callWithModule<Result>(call, module.copy());
    return connection->call<Result>(call, {.data = {module.getMemory()}});
  }

  std::unique_ptr<Model> loadPlan(Model::Description description,
                                  const LoadOptions &options) override {
    ByteSource file = description.module->getBytes();
    Digest digest = identifyModule(file);
    wire::LoadT call{.digest = {digest.begin(), digest.end()}};
    if (options.arenaModel)
      call.arenaModel = getRemoteNumber(*options.arenaModel);
    auto made = connection->call<wire::NewModelT>(call);
    if (made.model == 0) {
      // A call cannot be abandoned without the connection, so this is the last chance to cancel.
      options.progress(0);
      made = callWithModule<wire::NewModelT>(call, file);
    }
    description.module = description.module->withoutWeights();
    return adoptRemoteModel(std::move(description), *connection, made);
  }

  std::shared_ptr<Tensor> allocate(Tensor::Description description) override {
    return std::make_shared<RemoteTensor>(std::move(description), *connection);
  }

  std::unique_ptr<Connection> connection;
};

std::shared_ptr<Device> connect(std::string_view spec, const DeviceOptions &options) {
  Address address = Address::parse(spec);
  auto connection = std::make_unique<Connection>(address, options);
  DeviceInfo info = fromWire(connection->call<wire::OpenedT>(
      wire::OpenT{.isTransient = address.isTransient, .isLowPriority = options.isLowPriority}));
  info.spec = address.getSpec();
  return std::make_shared<RemoteDevice>(std::move(info), std::move(connection));
}

const BackendRegistration registration({.name = "rpc", .connect = connect});

} // namespace
} // namespace pumice::rpc
