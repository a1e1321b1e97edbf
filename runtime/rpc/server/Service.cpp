#include "rpc/server/Service.h"

#include "core/Support.h"
#include "rpc/wire/Conversions.h"
#include "rpc/wire/Protocol.h"

namespace pumice::rpc {
namespace {

using enum Error::Kind;

template <typename Object>
Object &find(std::map<uint32_t, Object> &objects, uint32_t number) {
  auto found = objects.find(number);
  if (found == objects.end())
    fail(BadInput, "the call names the object ", number, ", which is gone or of another kind");
  return found->second;
}

void checkCount(size_t given, size_t expected, std::string_view things) {
  if (given != expected)
    fail(BadInput, "the call needs ", expected, " ", things, ", but has ", given);
}

/// Removes a tensor from the front of a call's data. `role` and `name` are for the message.
HostView takeView(std::span<const std::byte> &data, const wire::TypeT &type, std::string_view role,
                  std::string_view name) {
  HostView view{fromWire(type), data.data()};
  if (view.type.getBytes() > data.size())
    fail(BadInput, "the call's data ends within ", role, " '", name, "'");
  data = data.subspan(view.type.getBytes());
  return view;
}

} // namespace

Service::Service(ServiceOptions options)
    : options(std::move(options)),
      cache(this->options.device.cacheFolder, this->options.cacheLimit) {}

void Service::release(std::span<const uint32_t> numbers) {
  for (uint32_t number : numbers) {
    tensors.erase(number);
    timers.erase(number);
    models.erase(number);
  }
}

Service::Answer Service::answer(const wire::CallUnion &call) {
  if (!call.value)
    fail(Unsupported, "the server does not know the call ", static_cast<int>(call.type),
         "\n  use the same release of Pumice on both sides");
  if ((call.type == wire::Call::Open) == (device != nullptr))
    fail(BadInput, "the call Open must come first, and only once");

  Answer answer;
  answer.reply.result.Set(wire::DoneT());
  dispatch(call, answer);
  return answer;
}

void Service::dispatch(const wire::CallUnion &call, Answer &answer) {
  wire::ResultUnion &result = answer.reply.result;
  switch (call.type) {
  case wire::Call::Open:
    return result.Set(open(*call.AsOpen()));
  case wire::Call::CountMemory:
    return result.Set(wire::MemoryT{.allocatedBytes = device->countAllocatedBytes()});
  case wire::Call::CreateTensor:
    return result.Set(createTensor(*call.AsCreateTensor()));
  case wire::Call::WriteTensor:
    return writeTensor(*find(tensors, call.AsWriteTensor()->tensor));
  case wire::Call::ReadTensor: {
    const Tensor &tensor = *find(tensors, call.AsReadTensor()->tensor);
    tensor.read(buffer.resize(tensor.getType().getBytes()));
    return answer.data.push_back(buffer.get());
  }
  case wire::Call::CopyTensor: {
    const wire::CopyTensorT &copy = *call.AsCopyTensor();
    return find(tensors, copy.target)->copyFrom(*find(tensors, copy.source));
  }
  case wire::Call::StartTimer:
    return result.Set(startTimer());
  case wire::Call::StopTimer:
    return find(timers, call.AsStopTimer()->timer)->stop();
  case wire::Call::ReadTimer:
    return result.Set(
        wire::ElapsedT{.seconds = find(timers, call.AsReadTimer()->timer)->getElapsed().count()});
  case wire::Call::Load:
    return result.Set(load(*call.AsLoad()));
  case wire::Call::Clone:
    return result.Set(addModel(find(models, call.AsClone()->model).model->clone()));
  case wire::Call::Run:
    return run(*call.AsRun(), answer);
  case wire::Call::Wait:
    return wait(*call.AsWait(), answer);
  case wire::Call::Poll: {
    const wire::PollT &poll = *call.AsPoll();
    Submission &submission = findSubmission(poll.model, poll.cancels);
    return result.Set(wire::PolledT{.isDone = submission.waitFor(Duration(poll.seconds))});
  }
  case wire::Call::ReleaseArena:
    return find(models, call.AsReleaseArena()->model).model->releaseArena();
  case wire::Call::Measure:
    return measure(*call.AsMeasure(), answer);
  case wire::Call::TakeStatistics:
    return result.Set(takeStatistics(*call.AsTakeStatistics()));
  case wire::Call::Truncate:
    return find(models, call.AsTruncate()->model).model->truncate(call.AsTruncate()->rows);
  case wire::Call::Seed:
    return find(models, call.AsSeed()->model).model->seed(call.AsSeed()->seed);
  case wire::Call::GetState:
    return getState(*call.AsGetState(), answer);
  case wire::Call::SetState:
    return setState(*call.AsSetState());
  case wire::Call::NONE:
    break;
  }
}

uint32_t Service::takeNumber() {
  // The count wraps around in a connection that lasts long enough.
  do
    ++lastNumber;
  while (lastNumber == 0 || lastNumber == kLeftOut || tensors.contains(lastNumber) ||
         timers.contains(lastNumber) || models.contains(lastNumber));
  return lastNumber;
}

wire::OpenedT Service::open(const wire::OpenT &call) {
  isTransient = call.isTransient;
  if (isTransient)
    options.device.cacheFolder.clear();
  options.device.isLowPriority = call.isLowPriority;
  device = openDevice(options.spec, options.device);
  return toWire(*device);
}

wire::NewTensorT Service::createTensor(const wire::CreateTensorT &call) {
  HostType type = fromWire(*call.type);
  schema::Scope scope = fromWire(call.scope);
  uint32_t number = takeNumber();
  tensors.emplace(number, call.original == 0 ? device->createTensor(type, scope)
                                             : find(tensors, call.original)->alias(type, scope));
  return {.tensor = number};
}

void Service::writeTensor(Tensor &tensor) const {
  checkCount(buffer.get().size(), tensor.getType().getBytes(), "bytes of data");
  tensor.write({tensor.getType(), buffer.get().data()});
}

wire::NewTimerT Service::startTimer() {
  uint32_t number = takeNumber();
  const Timer &timer = *timers.emplace(number, device->startTimer()).first->second;
  return {.timer = number, .clock = toWire(timer.getClock())};
}

wire::NewModelT Service::load(const wire::LoadT &call) {
  std::shared_ptr<Module> module = findModule(call.digest);
  LoadOptions loading;
  if (call.arenaModel != 0)
    loading.arenaModel = find(models, call.arenaModel).model.get();
  return module ? addModel(device->load(std::move(module), loading)) : wire::NewModelT();
}

wire::StatisticsT Service::takeStatistics(const wire::TakeStatisticsT &call) {
  if (std::shared_ptr<Module> module = findModule(call.digest))
    return toWire(device->takeStatistics(*module, {call.withListings}));
  wire::StatisticsT result;
  result.isMissing = true;
  return result;
}

std::shared_ptr<Module> Service::findModule(const std::vector<uint8_t> &name) {
  Digest digest;
  checkCount(name.size(), digest.size(), "bytes of digest");
  std::ranges::copy(name, digest.begin());
  return buffer.get().empty() ? cache.find(digest) : receiveModule(digest);
}

std::shared_ptr<Module> Service::receiveModule(const Digest &digest) {
  if (identifyModule(buffer.get()) != digest)
    fail(BadInput, "the module that arrived does not match its digest\n  load it again");
  // This compares its checksums, verifies it, and refuses one that needs code on the host.
  auto [bytes, size] = buffer.take();
  std::shared_ptr<Module> module = Module::adopt(bytes, std::span(bytes.get(), size));
  if (isTransient)
    return module;
  try {
    cache.store(digest, *module);
  } catch (const std::runtime_error &error) {
    if (options.device.log)
      options.device.log(concat("module cache: ", error.what()));
  }
  // A module in a file takes no memory, unlike the upload.
  std::shared_ptr<Module> stored = cache.find(digest);
  return stored ? stored : module;
}

wire::NewModelT Service::addModel(std::unique_ptr<Model> model) {
  Footprint footprint = model->getFootprint();
  std::string warning = model->getWarning();
  uint32_t number = takeNumber();
  models[number].model = std::move(model);
  return {.model = number,
          .arenaBytes = footprint.arenaBytes,
          .liveBytes = footprint.liveBytes,
          .stateBytes = footprint.stateBytes,
          .warning = std::move(warning),
          .weightBytes = footprint.weightBytes};
}

void Service::getState(const wire::GetStateT &call, Answer &answer) {
  HostTensor state = find(models, call.model).model->getState(call.state);
  std::ranges::copy(state.getBytes(), buffer.resize(state.getBytes().size()).begin());
  wire::OutputsT result;
  result.types.push_back(box(toWire(state.getType())));
  answer.reply.result.Set(std::move(result));
  answer.data.push_back(buffer.get());
}

void Service::setState(const wire::SetStateT &call) {
  Model &model = *find(models, call.model).model;
  checkCount(call.types.size(), model.getPlan().states.size(), "states");
  std::map<std::string, HostView> states;
  std::span<const std::byte> data = buffer.get();
  for (size_t index = 0; index < call.types.size(); ++index) {
    const std::string &name = model.getPlan().states[index]->name;
    states[name] = takeView(data, *call.types[index], "the state", name);
  }
  if (!data.empty())
    fail(BadInput, "the call's data goes on after its states");
  model.setState(states);
}

Feeds Service::gatherFeeds(const std::vector<std::unique_ptr<wire::InputT>> &inputs,
                           const Ports &ports) {
  checkCount(inputs.size(), ports.size(), "inputs");
  Feeds feeds;
  std::span<const std::byte> data = buffer.get();
  for (size_t index = 0; index < ports.size(); ++index) {
    const std::string &name = ports[index]->name;
    const wire::InputT &input = *inputs[index];
    feeds[name] =
        input.type ? Feed(takeView(data, *input.type, "input", name)) : find(tensors, input.tensor);
  }
  if (!data.empty())
    fail(BadInput, "the call's data goes on after its inputs");
  return feeds;
}

std::vector<Output> Service::gatherOutputs(const wire::RunT &call, const Feeds &feeds,
                                           ServedModel &served) {
  const std::vector<uint32_t> &numbers = call.outputs;
  Model::Types types = served.model->predictOutputs(feeds, call.entry);
  checkCount(numbers.size(), types.size(), "outputs");
  served.outputs.resize(types.size());
  std::vector<Output> outputs(types.size());
  for (size_t index = 0; index < types.size(); ++index) {
    std::optional<HostTensor> &memory = served.outputs[index];
    if (numbers[index] != 0) {
      memory.reset();
      outputs[index] =
          numbers[index] == kLeftOut ? Output(std::monostate()) : find(tensors, numbers[index]);
      continue;
    }
    if (!memory || memory->getType() != types[index])
      memory.emplace(types[index]);
    outputs[index] = memory->getBytes();
  }
  return outputs;
}

void Service::run(const wire::RunT &call, Answer &answer) {
  ServedModel &served = find(models, call.model);
  served.submission.reset();
  Feeds feeds = gatherFeeds(call.inputs, served.model->getEntry(call.entry).inputs);
  std::vector<Output> outputs = gatherOutputs(call, feeds, served);
  auto access = call.isBound ? Model::Access::InPlace : Model::Access::Copy;
  if (call.isSubmission)
    served.submission = served.model->submit(feeds, outputs, call.entry, access);
  else
    giveOutputs(served.model->run(feeds, outputs, call.entry, access), served, answer);
}

Submission &Service::findSubmission(uint32_t model, bool cancels) {
  Submission *submission = find(models, model).submission.get();
  if (!submission)
    fail(BadInput, "the model ", model, " has no submission");
  if (cancels)
    submission->cancel();
  return *submission;
}

void Service::wait(const wire::WaitT &call, Answer &answer) {
  Submission &submission = findSubmission(call.model, call.cancels);
  if (!call.seconds || submission.waitFor(Duration(*call.seconds)))
    return giveOutputs(submission.wait(), find(models, call.model), answer);
  wire::OutputsT result;
  result.isPending = true;
  answer.reply.result.Set(std::move(result));
}

void Service::giveOutputs(const Model::Types &types, ServedModel &served, Answer &answer) {
  wire::OutputsT result;
  for (size_t index = 0; index < types.size(); ++index) {
    result.types.push_back(box(toWire(types[index])));
    if (std::optional<HostTensor> &memory = served.outputs[index])
      answer.data.emplace_back(memory->getBytes().first(types[index].getBytes()));
  }
  answer.reply.result.Set(std::move(result));
}

void Service::measure(const wire::MeasureT &call, Answer &answer) {
  ServedModel &served = find(models, call.model);
  served.submission.reset();
  Feeds feeds = call.inputs.empty()
                    ? Feeds()
                    : gatherFeeds(call.inputs, served.model->getEntry(call.entry).inputs);
  if (call.isProfile)
    answer.reply.result.Set(toWire(served.model->profile(feeds, fromWire(call), call.entry)));
  else
    answer.reply.result.Set(toWire(served.model->benchmark(feeds, fromWire(call), call.entry)));
}

} // namespace pumice::rpc
