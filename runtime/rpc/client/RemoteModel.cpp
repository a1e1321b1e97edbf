#include "rpc/client/RemoteModel.h"

#include "core/Support.h"
#include "rpc/client/RemoteTensor.h"
#include "rpc/wire/Conversions.h"

namespace pumice::rpc {
namespace {

/// Returns the server's number for a tensor, or 0 for the host's memory.
template <typename FeedOrOutput>
uint32_t findNumber(const FeedOrOutput &place) {
  const auto *tensor = std::get_if<std::shared_ptr<Tensor>>(&place);
  return tensor ? RemoteTensor::getNumber(**tensor) : 0;
}

/// Names the inputs in a call, and gives the data that goes with it.
template <typename Call>
Parts addInputs(Call &call, Model::Inputs inputs) {
  Parts data;
  for (const Feed *feed : inputs) {
    wire::InputT &input = *call.inputs.emplace_back(std::make_unique<wire::InputT>());
    input.tensor = findNumber(*feed);
    if (const auto *view = std::get_if<HostView>(feed)) {
      input.type = box(toWire(view->type));
      data.push_back(view->getBytes());
    }
  }
  return data;
}

bool suits(const HostType &type, const schema::PortT &port) {
  if (port.extents.empty())
    return type == HostType::of(port);
  return type.element == port.type && std::ranges::equal(type.shape, port.shape, std::less_equal());
}

class RemoteRun final : public PendingRun {
public:
  explicit RemoteRun(const Handle &model) : model(model) {}

  bool waitFor(Duration time) override {
    std::scoped_lock lock(mutex);
    wire::PollT call{.model = model.number, .seconds = time.count(), .cancels = isCancelled};
    return isReplaced || model.connection.call<wire::PolledT>(call).isDone;
  }

  void cancel() override {
    isCancelled = true;
    waitFor({});
  }

  bool mayStopEarly() const override { return isCancelled; }

  /// The server knows only a model's last submission. Call this before anything that drops that.
  void replace() {
    std::scoped_lock lock(mutex);
    isReplaced = true;
  }

  /// A thread that is waiting has the connection most of the time, so it passes this on.
  std::atomic<bool> isCancelled = false;

private:
  const Handle &model;
  InterruptibleMutex mutex{"the submission"};
  bool isReplaced = false;
};

class RemoteModel final : public Model {
public:
  RemoteModel(Description description, Connection &connection, const wire::NewModelT &made)
      : Model(std::move(description)), handle(connection, made.model),
        footprint{made.arenaBytes, made.liveBytes, made.stateBytes, made.weightBytes} {}

  std::unique_ptr<Model> clone() const override {
    auto made = handle.connection.call<wire::NewModelT>(wire::CloneT{.model = handle.number});
    return adoptRemoteModel(getDescription(), handle.connection, made);
  }

  Footprint getFootprint() const override { return footprint; }

  uint32_t getNumber() const { return handle.number; }

private:
  Types runWhole(const CheckedFeeds &feeds, Outputs outputs) override {
    wire::RunT call = describeRun(feeds, outputs);
    Parts data = addInputs(call, feeds.inputs);
    return collect(std::move(call), std::move(data), outputs).value();
  }

  void start(const CheckedFeeds &feeds, Outputs outputs) override {
    wire::RunT call = describeRun(feeds, outputs);
    call.isSubmission = true;
    Parts data = addInputs(call, feeds.inputs);
    handle.connection.call(std::move(call), {.data = std::move(data)});
  }

  std::shared_ptr<PendingRun> launch(const CheckedFeeds &feeds, Outputs outputs) override {
    start(feeds, outputs);
    return submitted = std::make_shared<RemoteRun>(handle);
  }

  Types finish(Outputs outputs) override {
    // The wait is split into short calls, so that a cancellation can get through.
    constexpr double kSeconds = 0.05;
    for (Stopwatch waiting;; handle.connection.checkPatience(waiting.getElapsed())) {
      wire::WaitT call{
          .model = handle.number, .seconds = kSeconds, .cancels = submitted->isCancelled};
      if (std::optional<Types> types = collect(call, {}, outputs))
        return std::move(*types);
    }
  }

  void replaceSubmission() {
    if (submitted)
      submitted->replace();
    submitted = nullptr;
  }

  bool freeArena() override {
    handle.connection.call(wire::ReleaseArenaT{.model = handle.number});
    return true;
  }

  void reseed(uint64_t seed) override {
    handle.connection.call(wire::SeedT{.model = handle.number, .seed = seed});
  }

  void rewind(uint32_t rows) override {
    handle.connection.call(wire::TruncateT{.model = handle.number, .rows = rows});
  }

  void readState(size_t state, HostTensor &elements) override {
    auto place = [&](const wire::OutputsT &result) -> MutableParts {
      if (result.types.size() != 1 || fromWire(*result.types[0]) != elements.getType())
        fail(Error::Kind::DeviceLost, "it gave a state of another type");
      return {elements.getBytes()};
    };
    handle.connection.call<wire::OutputsT>(
        wire::GetStateT{.model = handle.number, .state = static_cast<uint32_t>(state)},
        {{}, place});
  }

  void writeStates(std::span<const HostView> states) override {
    wire::SetStateT call;
    call.model = handle.number;
    Parts data;
    for (const HostView &state : states) {
      call.types.push_back(box(toWire(state.type)));
      data.push_back(state.getBytes());
    }
    handle.connection.call(std::move(call), {.data = std::move(data)});
  }

  Benchmark takeBenchmark(Inputs inputs, const Sampling &sampling, size_t entry) override {
    return fromWire(measure<wire::BenchmarkT>(inputs, sampling, entry));
  }

  Profile takeProfile(Inputs inputs, const Sampling &sampling, size_t entry) override {
    return fromWire(measure<wire::ProfileT>(inputs, sampling, entry));
  }

  wire::RunT describeRun(const CheckedFeeds &feeds, Outputs outputs) {
    replaceSubmission();
    started = feeds.values.getEntryNumber();
    wire::RunT call;
    call.entry = started;
    call.model = handle.number;
    call.isBound = feeds.access == Access::InPlace;
    for (const Output &output : outputs)
      call.outputs.push_back(std::holds_alternative<std::monostate>(output) ? kLeftOut
                                                                            : findNumber(output));
    return call;
  }

  /// Makes a call whose reply is read straight into the outputs. It gives nothing if a wait
  /// ends before the run does.
  template <typename Call>
  std::optional<Types> collect(Call call, Parts data, Outputs outputs) {
    std::optional<Types> types;
    auto place = [&](const wire::OutputsT &result) {
      if (result.isPending && std::is_same_v<Call, wire::WaitT>)
        return MutableParts();
      types.emplace();
      for (const auto &type : result.types)
        types->push_back(fromWire(*type));
      return findPlaces(*types, outputs);
    };
    handle.connection.call<wire::OutputsT>(std::move(call), {std::move(data), place});
    return types;
  }

  MutableParts findPlaces(const Types &types, Outputs outputs) const {
    if (types.size() != outputs.size())
      fail(Error::Kind::DeviceLost, "it gave ", types.size(), " outputs");
    MutableParts places;
    for (size_t index = 0; index < outputs.size(); ++index) {
      const schema::PortT &port = *getEntry(started).outputs[index];
      const HostType &type = types[index];
      const auto *bytes = std::get_if<std::span<std::byte>>(&outputs[index]);
      if (!suits(type, port) || (bytes && type.getBytes() > bytes->size()))
        fail(Error::Kind::DeviceLost, "it gave ", type.str(), " for the output '", port.name, "'");
      if (bytes)
        places.push_back(bytes->first(type.getBytes()));
    }
    return places;
  }

  template <typename Result>
  Result measure(Inputs inputs, const Sampling &sampling, size_t entry) {
    replaceSubmission();
    wire::MeasureT call = toWire(sampling);
    call.model = handle.number;
    call.entry = entry;
    call.isProfile = std::is_same_v<Result, wire::ProfileT>;
    Parts data = addInputs(call, inputs);
    Duration pauses = sampling.coolDown * (sampling.minSamples + 1.0);
    return handle.connection.call<Result>(
        std::move(call),
        {.data = std::move(data), .allowance = sampling.warmUp + sampling.duration + pauses});
  }

  Handle handle;
  Footprint footprint;
  /// The entry point of the last run.
  size_t started = 0;
  std::shared_ptr<RemoteRun> submitted;
};

} // namespace

std::unique_ptr<Model> adoptRemoteModel(Model::Description description, Connection &connection,
                                        const wire::NewModelT &made) {
  description.warning = made.warning;
  return std::make_unique<RemoteModel>(std::move(description), connection, made);
}

uint32_t getRemoteNumber(const Model &model) {
  return static_cast<const RemoteModel &>(model).getNumber();
}

} // namespace pumice::rpc
