// Implements pumice.h with the core's classes.

#include "c/Attempt.h"
#include "c/Conversions.h"
#include "core/Support.h"
#include "core/plan/PortAxes.h"

using namespace pumice;
using namespace pumice::c;

namespace {

using enum Error::Kind;

static_assert(PumiceCancelled == PumiceBadInput + static_cast<int>(Cancelled));

thread_local std::string errorMessage;

PumiceModel wrap(std::shared_ptr<Model> model, std::optional<size_t> entry) {
  PumiceModel handle{std::move(model)};
  const schema::PlanT &plan = handle.object->getPlan();
  if (!entry && plan.entries.size() > 1)
    return handle;
  handle.entry = entry.value_or(0);
  const schema::EntryT &chosen = *plan.entries[*handle.entry];
  for (const Ports *ports : {&chosen.inputs, &chosen.outputs}) {
    for (const auto &port : *ports) {
      std::vector<int64_t> &shape = handle.minShapes[port.get()];
      for (const PortAxis &axis : describeAxes(plan, *port))
        shape.push_back(axis.min);
    }
  }
  return handle;
}

/// Throws if the handle stands for no entry point.
size_t findEntry(const PumiceModel *model) {
  const Module &module = unwrap(model).getModule();
  return model->entry ? *model->entry : module.findEntry(std::nullopt);
}

const schema::EntryT &getEntry(const PumiceModel *model) {
  return unwrap(model).getEntry(findEntry(model));
}

const schema::PortT &getPort(const Ports &ports, size_t index) {
  if (index >= ports.size())
    fail(BadInput, "there is no port ", index, " among ", ports.size());
  return *ports[index];
}

void describePort(const PumiceModel *model, Ports schema::EntryT::*side, size_t index,
                  PumicePort *result) {
  const schema::PortT &port = getPort(getEntry(model).*side, index);
  *notNull(result, "the result's address") = {
      port.name.c_str(),
      {static_cast<PumiceElement>(port.type), port.shape.size(), port.shape.data()},
      HostType::of(port).getBytes(),
      model->minShapes.at(&port).data()};
}

void describeProperty(const schema::PropertyT &property, PumiceProperty *result) {
  *notNull(result, "the result's address") = {property.key.c_str(), property.value.c_str(),
                                              property.value.size()};
}

} // namespace

PumiceStatus pumice::c::reportException() try { throw; } catch (const Error &error) {
  errorMessage = error.what();
  return static_cast<PumiceStatus>(PumiceBadInput + static_cast<int>(error.getKind()));
} catch (const std::bad_alloc &) {
  errorMessage = "out of memory";
  return PumiceOutOfMemory;
} catch (const std::exception &error) {
  errorMessage = error.what();
  return PumiceInternalError;
}

const char *pumiceGetErrorMessage() { return errorMessage.c_str(); }

const char *pumiceGetVersion() { return PUMICE_VERSION; }

PumiceStatus pumiceModuleOpen(const char *path, PumiceModule **module) {
  return create(module, [&] { return Module::open(notNull(path, "the path")); });
}

PumiceStatus pumiceModuleOpenRange(int file, uint64_t offset, size_t bytes, PumiceModule **module) {
  return create(module, [&] { return Module::open(file, offset, bytes); });
}

PumiceStatus pumiceModuleRead(const void *data, size_t bytes, PumiceModule **module) {
  return create(module, [&] { return Module::read(toBytes(data, bytes)); });
}

void pumiceModuleRelease(PumiceModule *module) { delete module; }

size_t pumiceModuleCountMetadata(const PumiceModule *module) {
  return module ? module->object->getMetadata().size() : 0;
}

PumiceStatus pumiceModuleGetMetadata(const PumiceModule *module, size_t index,
                                     PumiceProperty *property) {
  return attempt([&] {
    const auto &metadata = unwrap(module).getMetadata();
    if (index >= metadata.size())
      fail(BadInput, "there is no item ", index, " of metadata among ", metadata.size());
    describeProperty(*metadata[index], property);
  });
}

PumiceStatus pumiceModuleFindMetadata(const PumiceModule *module, const char *key,
                                      PumiceProperty *property) {
  return attempt([&] {
    std::string_view wanted = notNull(key, "the key");
    for (const auto &each : unwrap(module).getMetadata())
      if (each->key == wanted)
        return describeProperty(*each, property);
    fail(BadInput, "the module has no metadata '", wanted, "'\n  `pumice inspect` lists its keys");
  });
}

bool pumiceIsAvailable(const char *spec) {
  bool result = false;
  attempt([&] { result = isAvailable(notNull(spec, "the spec")); });
  return result;
}

PumiceStatus pumiceDeviceOpen(const char *spec, const PumiceDeviceOptions *options,
                              PumiceDevice **device) {
  return create(device, [&] { return openDevice(notNull(spec, "the spec"), toOptions(options)); });
}

const char *pumiceDeviceGetName(const PumiceDevice *device) {
  return device ? device->object->getName().c_str() : "";
}

uint32_t pumiceDeviceGetDriverId(const PumiceDevice *device) {
  return device ? device->object->getTarget().driverId : 0;
}

uint32_t pumiceDeviceGetDriverVersion(const PumiceDevice *device) {
  return device ? device->object->getTarget().driverVersion : 0;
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
  return pumiceModelLoadWithOptions(device, module, nullptr, model);
}

PumiceStatus pumiceModelLoadWithOptions(PumiceDevice *device, const PumiceModule *module,
                                        const PumiceLoadOptions *options, PumiceModel **model) {
  return create(model, [&] {
    return wrap(unwrap(device).load(notNull(module, "the module")->object, toLoadOptions(options)),
                {});
  });
}

PumiceStatus pumiceModelClone(const PumiceModel *model, PumiceModel **clone) {
  return create(clone, [&] {
    std::shared_ptr<Model> made = unwrap(model).clone();
    return wrap(std::move(made), model->entry);
  });
}

void pumiceModelRelease(PumiceModel *model) { delete model; }

PumiceStatus pumiceModelGetMemory(const PumiceModel *model, PumiceMemory *memory) {
  return attempt([&] {
    Footprint footprint = unwrap(model).getMemory();
    *notNull(memory, "the result's address") = {footprint.weightBytes, footprint.arenaBytes,
                                                footprint.stateBytes};
  });
}

PumiceStatus pumiceModelReleaseArena(PumiceModel *model) {
  return attempt([&] { unwrap(model).releaseArena(); });
}

size_t pumiceModelCountEntries(const PumiceModel *model) {
  return model ? model->object->getPlan().entries.size() : 0;
}

PumiceStatus pumiceModelGetEntryName(const PumiceModel *model, size_t index, const char **name) {
  return attempt(
      [&] { *notNull(name, "the result's address") = unwrap(model).getEntry(index).name.c_str(); });
}

PumiceStatus pumiceModelGetEntry(const PumiceModel *model, const char *name, PumiceModel **entry) {
  return create(entry, [&] {
    size_t number = unwrap(model).getModule().findEntry(notNull(name, "the name"));
    return wrap(model->object, number);
  });
}

size_t pumiceModelCountInputs(const PumiceModel *model) {
  return model && model->entry ? getEntry(model).inputs.size() : 0;
}

size_t pumiceModelCountOutputs(const PumiceModel *model) {
  return model && model->entry ? getEntry(model).outputs.size() : 0;
}

PumiceStatus pumiceModelGetInput(const PumiceModel *model, size_t index, PumicePort *port) {
  return attempt([&] { describePort(model, &schema::EntryT::inputs, index, port); });
}

PumiceStatus pumiceModelGetOutput(const PumiceModel *model, size_t index, PumicePort *port) {
  return attempt([&] { describePort(model, &schema::EntryT::outputs, index, port); });
}

PumiceStatus pumiceModelGetInputMultiple(const PumiceModel *model, size_t index, size_t axis,
                                         int64_t *multiple) {
  return attempt([&] {
    std::vector<PortAxis> axes =
        describeAxes(unwrap(model).getPlan(), getPort(getEntry(model).inputs, index));
    if (axis >= axes.size())
      fail(BadInput, "there is no axis ", axis, " among ", axes.size());
    *notNull(multiple, "the result's address") = axes[axis].multipleOf;
  });
}

PumiceStatus pumiceModelRun(PumiceModel *model, const PumiceInput *inputs, size_t inputCount,
                            const PumiceOutput *outputs, size_t outputCount) {
  return attempt([&] {
    Feeds feeds = toFeeds(getEntry(model).inputs, toSpan(inputs, inputCount));
    std::span results = toSpan(outputs, outputCount);
    reportShapes(unwrap(model).run(feeds, toOutputs(results), findEntry(model)), results);
  });
}

PumiceStatus pumiceModelSubmit(PumiceModel *model, const PumiceInput *inputs, size_t inputCount,
                               const PumiceOutput *outputs, size_t outputCount,
                               PumiceSubmission **submission) {
  return create(submission, [&] {
    Feeds feeds = toFeeds(getEntry(model).inputs, toSpan(inputs, inputCount));
    std::span results = toSpan(outputs, outputCount);
    return PumiceSubmission{model->object,
                            unwrap(model).submit(feeds, toOutputs(results), findEntry(model)),
                            {results.begin(), results.end()}};
  });
}

PumiceStatus pumiceSubmissionWait(PumiceSubmission *submission) {
  return attempt([&] {
    const Model::Types &types = unwrap(submission).wait();
    std::call_once(*submission->reporting, reportShapes, types, submission->outputs);
  });
}

PumiceStatus pumiceSubmissionPoll(PumiceSubmission *submission, double seconds, bool *isDone) {
  return attempt([&] {
    notNull(isDone, "the result's address");
    *isDone = unwrap(submission).waitFor(Duration(seconds));
  });
}

PumiceStatus pumiceSubmissionCancel(PumiceSubmission *submission) {
  return attempt([&] { unwrap(submission).cancel(); });
}

void pumiceSubmissionRelease(PumiceSubmission *submission) { delete submission; }

PumiceStatus pumiceModelBind(PumiceModel *model, const PumiceInput *inputs, size_t inputCount,
                             const PumiceOutput *outputs, size_t outputCount,
                             PumiceBinding **binding) {
  return create(binding, [&] {
    Feeds feeds = toFeeds(getEntry(model).inputs, toSpan(inputs, inputCount));
    std::span results = toSpan(outputs, outputCount);
    return PumiceBinding{model->object,
                         std::make_unique<Binding>(unwrap(model), std::move(feeds),
                                                   toOutputs(results), findEntry(model)),
                         {results.begin(), results.end()}};
  });
}

PumiceStatus pumiceBindingRun(PumiceBinding *binding) {
  return attempt([&] {
    Model::Types types = unwrap(binding).run();
    reportShapes(types, binding->outputs);
  });
}

PumiceStatus pumiceBindingSubmit(PumiceBinding *binding, PumiceSubmission **submission) {
  return create(submission, [&] {
    std::unique_ptr<Submission> started = unwrap(binding).submit();
    return PumiceSubmission{binding->model, std::move(started), binding->outputs};
  });
}

void pumiceBindingRelease(PumiceBinding *binding) { delete binding; }

PumiceStatus pumiceModelReset(PumiceModel *model) {
  return attempt([&] { unwrap(model).reset(); });
}

PumiceStatus pumiceModelTruncate(PumiceModel *model, size_t length) {
  return attempt([&] { unwrap(model).truncate(static_cast<int64_t>(length)); });
}

PumiceStatus pumiceModelSeed(PumiceModel *model, uint64_t seed) {
  return attempt([&] { unwrap(model).seed(seed); });
}

size_t pumiceModelGetLength(const PumiceModel *model) {
  return model ? model->object->getLength() : 0;
}

PumiceStatus pumiceModelGetState(PumiceModel *model, PumiceState **state) {
  return create(state, [&] {
    PumiceState copy;
    for (const auto &each : unwrap(model).getPlan().states) {
      copy.elements.push_back(unwrap(model).getState(copy.names.size()));
      copy.names.push_back(each->name);
    }
    for (HostTensor &tensor : copy.elements) {
      const HostType &type = tensor.getType();
      copy.tensors.push_back(
          {copy.names[copy.tensors.size()].c_str(),
           {static_cast<PumiceElement>(type.element), type.shape.size(), type.shape.data()},
           tensor.getBytes().data(),
           type.getBytes()});
    }
    return copy;
  });
}

size_t pumiceStateCountTensors(const PumiceState *state) {
  return state ? state->tensors.size() : 0;
}

const PumiceStateTensor *pumiceStateGetTensors(const PumiceState *state) {
  return state ? state->tensors.data() : nullptr;
}

void pumiceStateRelease(PumiceState *state) { delete state; }

PumiceStatus pumiceModelSetState(PumiceModel *model, const PumiceStateTensor *tensors,
                                 size_t count) {
  return attempt([&] {
    std::map<std::string, HostView> states;
    for (const PumiceStateTensor &tensor : toSpan(tensors, count)) {
      std::string name = notNull(tensor.name, "a state's name");
      states[name] = toView(name, toType(tensor.type), tensor.data, tensor.bytes);
    }
    unwrap(model).setState(states);
  });
}

PumiceStatus pumiceTimerStart(PumiceDevice *device, PumiceTimer **timer) {
  return create(timer, [&] { return unwrap(device).startTimer(); });
}

PumiceStatus pumiceTimerStop(PumiceTimer *timer) {
  return attempt([&] { unwrap(timer).stop(); });
}

PumiceStatus pumiceTimerGetMicroseconds(const PumiceTimer *timer, double *elapsed) {
  using namespace std::chrono_literals;
  return attempt(
      [&] { *notNull(elapsed, "the result's address") = unwrap(timer).getElapsed() / 1us; });
}

bool pumiceTimerUsesHostClock(const PumiceTimer *timer) {
  return timer && timer->object->getClock() == Clock::Host;
}

void pumiceTimerRelease(PumiceTimer *timer) { delete timer; }
