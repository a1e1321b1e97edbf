#ifndef PUMICE_RPC_SERVER_SERVICE_H
#define PUMICE_RPC_SERVER_SERVICE_H

#include "core/api/Device.h"
#include "rpc/server/DataBuffer.h"
#include "rpc/server/ModuleCache.h"
#include "rpc/wire/Socket.h"
#include "rpc/wire/Wire_generated.h"

namespace pumice::rpc {

struct ServiceOptions {
  std::string spec;
  /// Modules are cached in its folder too.
  DeviceOptions device;
  uint64_t cacheLimit = 0;
};

/// Executes the calls of Wire.fbs for one client, and owns the objects that they create. It does no
/// networking.
class Service {
public:
  struct Answer {
    wire::ReplyT reply;
    /// Valid until the next call, or a change to the buffer.
    Parts data;
  };

  explicit Service(ServiceOptions options);

  /// The caller puts each request's data here.
  DataBuffer &getBuffer() { return buffer; }

  void release(std::span<const uint32_t> numbers);
  /// An exception from this is sent to the client as a Failure.
  Answer answer(const wire::CallUnion &call);

private:
  struct ServedModel {
    std::unique_ptr<Model> model;
    /// For each port, the memory of its elements, unless they go to a tensor.
    std::vector<std::optional<HostTensor>> outputs;
    std::unique_ptr<Submission> submission;
  };

  void dispatch(const wire::CallUnion &call, Answer &answer);

  wire::OpenedT open(const wire::OpenT &call);
  wire::NewTensorT createTensor(const wire::CreateTensorT &call);
  void writeTensor(Tensor &tensor) const;
  wire::NewTimerT startTimer();
  wire::NewModelT load(const wire::LoadT &call);
  wire::StatisticsT takeStatistics(const wire::TakeStatisticsT &call);
  /// Null if it was not sent and is not in the cache.
  std::shared_ptr<Module> findModule(const std::vector<uint8_t> &name);
  std::shared_ptr<Module> receiveModule(const Digest &digest);
  wire::NewModelT addModel(std::unique_ptr<Model> model);
  void run(const wire::RunT &call, Answer &answer);
  Submission &findSubmission(uint32_t model, bool cancels);
  void wait(const wire::WaitT &call, Answer &answer);
  void measure(const wire::MeasureT &call, Answer &answer);
  void getState(const wire::GetStateT &call, Answer &answer);
  void setState(const wire::SetStateT &call);

  Feeds gatherFeeds(const std::vector<std::unique_ptr<wire::InputT>> &inputs, const Ports &ports);
  std::vector<Output> gatherOutputs(const wire::RunT &call, const Feeds &feeds,
                                    ServedModel &served);
  static void giveOutputs(const Model::Types &types, ServedModel &served, Answer &answer);
  uint32_t takeNumber();

  ServiceOptions options;
  ModuleCache cache;
  bool isTransient = false;
  DataBuffer buffer;
  std::shared_ptr<Device> device;
  uint32_t lastNumber = 0;
  std::map<uint32_t, std::shared_ptr<Tensor>> tensors;
  std::map<uint32_t, std::unique_ptr<Timer>> timers;
  std::map<uint32_t, ServedModel> models;
};

} // namespace pumice::rpc

#endif // PUMICE_RPC_SERVER_SERVICE_H
