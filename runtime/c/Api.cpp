// pumice.h over the core's interfaces.

#include "c/pumice.h"
#include "core/Device.h"
#include "core/PortAxes.h"
#include "core/Support.h"

#include <cstring>

using namespace pumice;

struct PumiceModule {
  std::shared_ptr<Module> object;
};

struct PumiceDevice {
  std::shared_ptr<Device> object;
};

struct PumiceModel {
  std::shared_ptr<Model> object;
  std::map<const schema::PortT *, std::vector<int64_t>> minShapes;
};

struct PumiceSubmission {
  std::shared_ptr<Model> model;
  std::unique_ptr<Submission> object;
  std::vector<PumiceOutput> outputs;
  /// After the first wait, the caller may free the memory for the shapes.
  std::unique_ptr<std::once_flag> reporting = std::make_unique<std::once_flag>();
};

struct PumiceTensor {
  std::shared_ptr<Tensor> object;
};

struct PumiceTimer {
  std::unique_ptr<Timer> object;
};

namespace {

using enum Error::Kind;

static_assert(PumiceBfloat16 == static_cast<int>(schema::DataType::MAX));
static_assert(PumiceInternalError == PumiceBadInput + static_cast<int>(Internal));

thread_local std::string errorMessage;

/// Calls `body`, and turns what it throws into a status and a message.
template <typename Body>
PumiceStatus attempt(Body body) try {
  body();
  return PumiceOk;
} catch (const Error &error) {
  errorMessage = error.what();
  return static_cast<PumiceStatus>(PumiceBadInput + static_cast<int>(error.getKind()));
} catch (const std::bad_alloc &) {
  errorMessage = "out of memory";
  return PumiceOutOfMemory;
} catch (const std::exception &error) {
  errorMessage = error.what();
  return PumiceInternalError;
}

template <typename T>
T *require(T *pointer, std::string_view name) {
  if (!pointer)
    fail(BadInput, name, " is NULL");
  return pointer;
}

template <typename Handle>
auto &unwrap(const Handle *handle) {
  return *require(handle, "a handle")->object;
}

/// Sets the result to a new handle on what `make` gives, or to NULL if that fails.
template <typename Handle, typename Make>
PumiceStatus create(Handle **result, Make make) {
  return attempt([&] {
    *require(result, "the result's address") = nullptr;
    *result = new Handle{make()};
  });
}

template <typename T>
std::span<T> toSpan(T *data, size_t size) {
  return {size == 0 ? data : require(data, "an array"), size};
}

std::span<std::byte> toBytes(void *data, size_t size) {
  return toSpan(static_cast<std::byte *>(data), size);
}

HostType toType(const PumiceType &type) {
  // C lets an enum hold any number.
  uint32_t element = 0;
  std::memcpy(&element, &type.element, sizeof(element));
  if (element > PumiceBfloat16)
    fail(BadInput, "there is no element type ", element);
  std::span shape = toSpan(type.shape, type.rank);
  return {static_cast<schema::DataType>(element), {shape.begin(), shape.end()}};
}

schema::Scope toScope(const char *name) { return parseScope(require(name, "the scope")); }

HostView toView(std::string_view name, HostType type, const void *data, size_t bytes) {
  if (!type.isValid())
    fail(BadInput, "'", name, "' cannot be ", type.str());
  if (bytes != type.getBytes())
    fail(BadInput, "'", name, "' is ", type.str(), " and needs ", type.getBytes(),
         " bytes, but was given ", bytes);
  return {std::move(type), toSpan(static_cast<const std::byte *>(data), bytes).data()};
}

DeviceOptions toOptions(const PumiceDeviceOptions *given) {
  if (!given)
    return {};
  if (given->size != sizeof(PumiceDeviceOptions))
    fail(BadInput, "the options have the size ", given->size, ", and this library's have ",
         sizeof(PumiceDeviceOptions),
         "\n  set their field `size`, and use the library's own pumice.h");
  DeviceOptions options{.cacheFolder = given->cacheFolder ? given->cacheFolder : ""};
  if (given->log)
    options.log = [log = given->log, context = given->logContext](const std::string &message) {
      log(context, message.c_str());
    };
  return options;
}

Feeds toFeeds(const Model &model, std::span<const PumiceInput> inputs) {
  const Ports &ports = model.getPlan().inputs;
  if (inputs.size() != ports.size())
    fail(BadInput, "the model has ", ports.size(), " inputs, but was given ", inputs.size());
  Feeds feeds;
  for (size_t index = 0; index < ports.size(); ++index) {
    const auto &[data, bytes, tensor, shape] = inputs[index];
    const schema::PortT &port = *ports[index];
    HostType type = HostType::of(port);
    if (shape)
      std::copy_n(shape, type.shape.size(), type.shape.begin());
    feeds[port.name] =
        tensor ? Feed(tensor->object) : toView(port.name, std::move(type), data, bytes);
  }
  return feeds;
}

std::vector<Output> toOutputs(std::span<const PumiceOutput> given) {
  std::vector<Output> outputs;
  outputs.reserve(given.size());
  for (const auto &[data, bytes, tensor, shape] : given)
    outputs.push_back(tensor ? Output(tensor->object) : toBytes(data, bytes));
  return outputs;
}

void reportShapes(const Model::Types &types, std::span<const PumiceOutput> outputs) {
  for (size_t index = 0; index < outputs.size(); ++index)
    if (outputs[index].shape)
      std::ranges::copy(types[index].shape, outputs[index].shape);
}

PumiceModel wrap(std::unique_ptr<Model> model) {
  PumiceModel handle{std::move(model)};
  const schema::PlanT &plan = handle.object->getPlan();
  for (const Ports *ports : {&plan.inputs, &plan.outputs}) {
    for (const auto &port : *ports) {
      std::vector<int64_t> &shape = handle.minShapes[port.get()];
      for (const PortAxis &axis : describeAxes(plan, *port))
        shape.push_back(axis.min);
    }
  }
  return handle;
}

void describePort(const PumiceModel *model, Ports schema::PlanT::*side, size_t index,
                  PumicePort *result) {
  const Ports &ports = unwrap(model).getPlan().*side;
  if (index >= ports.size())
    fail(BadInput, "there is no port ", index, " among ", ports.size());
  const schema::PortT &port = *ports[index];
  *require(result, "the result's address") = {
      port.name.c_str(),
      {static_cast<PumiceElement>(port.type), port.shape.size(), port.shape.data()},
      HostType::of(port).getBytes(),
      model->minShapes.at(&port).data()};
}

} // namespace

const char *pumiceGetErrorMessage() { return errorMessage.c_str(); }

PumiceStatus pumiceModuleOpen(const char *path, PumiceModule **module) {
  return create(module, [&] { return Module::open(require(path, "the path")); });
}

PumiceStatus pumiceModuleOpenRange(int file, uint64_t offset, size_t bytes, PumiceModule **module) {
  return create(module, [&] { return Module::open(file, offset, bytes); });
}

PumiceStatus pumiceModuleRead(const void *data, size_t bytes, PumiceModule **module) {
  return create(module,
                [&] { return Module::read(toSpan(static_cast<const std::byte *>(data), bytes)); });
}

void pumiceModuleRelease(PumiceModule *module) { delete module; }

bool pumiceIsAvailable(const char *spec) {
  bool result = false;
  attempt([&] { result = isAvailable(require(spec, "the spec")); });
  return result;
}

PumiceStatus pumiceDeviceOpen(const char *spec, const PumiceDeviceOptions *options,
                              PumiceDevice **device) {
  return create(device, [&] { return openDevice(require(spec, "the spec"), toOptions(options)); });
}

const char *pumiceDeviceGetName(const PumiceDevice *device) {
  return device ? device->object->getName().c_str() : "";
}

void pumiceDeviceRelease(PumiceDevice *device) { delete device; }

PumiceStatus pumiceTensorCreate(PumiceDevice *device, PumiceType type, const char *scope,
                                PumiceTensor **tensor) {
  return create(tensor, [&] { return unwrap(device).createTensor(toType(type), toScope(scope)); });
}

PumiceStatus pumiceTensorAlias(const PumiceTensor *tensor, PumiceType type, const char *scope,
                               PumiceTensor **alias) {
  return create(alias, [&] { return unwrap(tensor).alias(toType(type), toScope(scope)); });
}

PumiceStatus pumiceTensorWrite(PumiceTensor *tensor, const void *data, size_t bytes) {
  return attempt([&] {
    Tensor &destination = unwrap(tensor);
    destination.write(toView("tensor", destination.getType(), data, bytes));
  });
}

PumiceStatus pumiceTensorRead(const PumiceTensor *tensor, void *data, size_t bytes) {
  return attempt([&] { unwrap(tensor).read(toBytes(data, bytes)); });
}

PumiceStatus pumiceTensorCopy(PumiceTensor *destination, const PumiceTensor *source) {
  return attempt([&] { unwrap(destination).copyFrom(unwrap(source)); });
}

void pumiceTensorRelease(PumiceTensor *tensor) { delete tensor; }

PumiceStatus pumiceModelLoad(PumiceDevice *device, const PumiceModule *module,
                             PumiceModel **model) {
  return create(model,
                [&] { return wrap(unwrap(device).load(require(module, "the module")->object)); });
}

PumiceStatus pumiceModelClone(const PumiceModel *model, PumiceModel **clone) {
  return create(clone, [&] { return wrap(unwrap(model).clone()); });
}

void pumiceModelRelease(PumiceModel *model) { delete model; }

size_t pumiceModelCountInputs(const PumiceModel *model) {
  return model ? model->object->getPlan().inputs.size() : 0;
}

size_t pumiceModelCountOutputs(const PumiceModel *model) {
  return model ? model->object->getPlan().outputs.size() : 0;
}

PumiceStatus pumiceModelGetInput(const PumiceModel *model, size_t index, PumicePort *port) {
  return attempt([&] { describePort(model, &schema::PlanT::inputs, index, port); });
}

PumiceStatus pumiceModelGetOutput(const PumiceModel *model, size_t index, PumicePort *port) {
  return attempt([&] { describePort(model, &schema::PlanT::outputs, index, port); });
}

PumiceStatus pumiceModelRun(PumiceModel *model, const PumiceInput *inputs, size_t inputCount,
                            const PumiceOutput *outputs, size_t outputCount) {
  return attempt([&] {
    Model &runner = unwrap(model);
    std::span results = toSpan(outputs, outputCount);
    reportShapes(runner.run(toFeeds(runner, toSpan(inputs, inputCount)), toOutputs(results)),
                 results);
  });
}

PumiceStatus pumiceModelSubmit(PumiceModel *model, const PumiceInput *inputs, size_t inputCount,
                               const PumiceOutput *outputs, size_t outputCount,
                               PumiceSubmission **submission) {
  return create(submission, [&] {
    Model &runner = unwrap(model);
    std::span results = toSpan(outputs, outputCount);
    return PumiceSubmission{
        model->object,
        runner.submit(toFeeds(runner, toSpan(inputs, inputCount)), toOutputs(results)),
        {results.begin(), results.end()}};
  });
}

PumiceStatus pumiceSubmissionWait(PumiceSubmission *submission) {
  return attempt([&] {
    const Model::Types &types = unwrap(submission).wait();
    std::call_once(*submission->reporting, reportShapes, types, submission->outputs);
  });
}

void pumiceSubmissionRelease(PumiceSubmission *submission) { delete submission; }

PumiceStatus pumiceTimerStart(PumiceDevice *device, PumiceTimer **timer) {
  return create(timer, [&] { return unwrap(device).startTimer(); });
}

PumiceStatus pumiceTimerStop(PumiceTimer *timer) {
  return attempt([&] { unwrap(timer).stop(); });
}

PumiceStatus pumiceTimerGetMicroseconds(const PumiceTimer *timer, double *elapsed) {
  using namespace std::chrono_literals;
  return attempt(
      [&] { *require(elapsed, "the result's address") = unwrap(timer).getElapsed() / 1us; });
}

bool pumiceTimerUsesHostClock(const PumiceTimer *timer) {
  return timer && timer->object->getClock() == Clock::Host;
}

void pumiceTimerRelease(PumiceTimer *timer) { delete timer; }
