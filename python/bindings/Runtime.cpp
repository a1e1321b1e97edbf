// Devices, tensors, timers, models and their measurements.

#include "Bindings.h"
#include "core/CacheFolder.h"
#include "core/api/Binding.h"
#include "core/api/Device.h"

namespace pumice::python {
namespace {

using namespace nb::literals;

void bindFeeds(nb::module_ &scope) {
  nb::enum_<schema::DataType> types(scope, "DataType");
  for (schema::DataType type : schema::EnumValuesDataType())
    types.value(std::string(getTypeName(type)).c_str(), type);

  nb::class_<HostType>(scope, "HostType").def_ro("shape", &HostType::shape);

  nb::class_<HostView>(scope, "HostView")
      .def(
          "__init__",
          [](HostView *self, schema::DataType type, std::vector<int64_t> shape, const Bytes &data) {
            new (self) HostView{{type, std::move(shape)}, data.data()};
          },
          "type"_a, "shape"_a, "data"_a.noconvert(), nb::keep_alive<1, 4>());
}

void bindMeasurements(nb::module_ &scope) {
  nb::enum_<Clock>(scope, "Clock").value("DEVICE", Clock::Device).value("HOST", Clock::Host);

  nb::class_<Sampling>(scope, "Sampling")
      .def("__init__", [](Sampling *self, double warmUp, double duration, double coolDown) {
        new (self) Sampling{Duration(warmUp), Duration(duration), Duration(coolDown)};
      });

  nb::class_<Benchmark::Sample>(scope, "Sample")
      .def_ro("host_ms", &Benchmark::Sample::hostMs)
      .def_ro("device_ms", &Benchmark::Sample::deviceMs);
  nb::class_<Benchmark>(scope, "Benchmark")
      .def_ro("host_ms", &Benchmark::hostMs)
      .def_ro("device_ms", &Benchmark::deviceMs)
      .def_ro("samples", &Benchmark::samples)
      .def_ro("clock", &Benchmark::clock);

  using Operand = Profile::Operand;
  nb::class_<Operand>(scope, "Operand")
      .def_prop_ro("shape", [](const Operand &operand) { return operand.type.shape; })
      .def_prop_ro("dtype",
                   [](const Operand &operand) { return getTypeName(operand.type.element); })
      .def_prop_ro("scope", [](const Operand &operand) { return getScopeName(operand.scope); })
      .def_ro("is_written", &Operand::isWritten);
  nb::class_<Profile::Row>(scope, "Row")
      .def_ro("kernel", &Profile::Row::kernel)
      .def_ro("nodes", &Profile::Row::nodes)
      .def_ro("schedule", &Profile::Row::schedule)
      .def_ro("operands", &Profile::Row::operands)
      .def_ro("count", &Profile::Row::count)
      .def_ro("operations", &Profile::Row::operations)
      .def_ro("bytes", &Profile::Row::bytes)
      .def_ro("device_us", &Profile::Row::deviceUs);
  nb::class_<Profile>(scope, "Profile")
      .def_ro("rows", &Profile::rows)
      .def_ro("run_us", &Profile::runUs)
      .def_ro("device", &Profile::device)
      .def_ro("clock", &Profile::clock);
}

std::span<std::byte> toBytes(const MutableBytes &array) {
  return std::as_writable_bytes(std::span(array.data(), array.size()));
}

void bindTensorsAndTimers(nb::module_ &scope) {
  using namespace std::chrono_literals;
  nb::class_<Tensor>(scope, "DeviceTensor")
      .def_prop_ro("type", [](const Tensor &tensor) { return tensor.getType().element; })
      .def_prop_ro("shape", [](const Tensor &tensor) { return tensor.getType().shape; })
      .def_prop_ro("scope", [](const Tensor &tensor) { return getScopeName(tensor.getScope()); })
      .def("write", &Tensor::write, ReleaseGil())
      .def(
          "read",
          [](const Tensor &tensor, const MutableBytes &array) { tensor.read(toBytes(array)); },
          "array"_a.noconvert(), ReleaseGil())
      .def("copy_from", &Tensor::copyFrom, ReleaseGil())
      .def(
          "to",
          [](const Tensor &tensor, std::string_view scope) { return tensor.to(parseScope(scope)); },
          ReleaseGil())
      .def(
          "alias",
          [](const Tensor &tensor, schema::DataType type, std::vector<int64_t> shape,
             std::string_view scope) {
            return tensor.alias({type, std::move(shape)}, parseScope(scope));
          },
          ReleaseGil());

  nb::class_<Timer>(scope, "Timer")
      .def_prop_ro("clock", &Timer::getClock)
      .def("stop", &Timer::stop, ReleaseGil())
      .def("elapsed_us", [](const Timer &timer) { return timer.getElapsed() / 1us; }, ReleaseGil());
}

using Destinations =
    std::vector<std::variant<std::monostate, std::shared_ptr<Tensor>, MutableBytes>>;

std::vector<Output> toOutputs(const Destinations &destinations) {
  std::vector<Output> outputs;
  outputs.reserve(destinations.size());
  for (const auto &destination : destinations) {
    if (const auto *array = std::get_if<MutableBytes>(&destination))
      outputs.emplace_back(toBytes(*array));
    else if (const auto *tensor = std::get_if<std::shared_ptr<Tensor>>(&destination))
      outputs.emplace_back(*tensor);
    else
      outputs.emplace_back(std::monostate());
  }
  return outputs;
}

Model::Types run(Model &model, const Feeds &feeds, const Destinations &outputs, size_t entry) {
  return model.run(feeds, toOutputs(outputs), entry);
}

/// Dropping a submission waits for its model's mutex, so it must let go of the GIL.
struct HeldSubmission {
  ~HeldSubmission() {
    WithoutGil release;
    submission.reset();
  }

  std::unique_ptr<Submission> submission;
};

HeldSubmission *submit(Model &model, const Feeds &feeds, const Destinations &outputs,
                       size_t entry) {
  std::unique_ptr<Submission> submission = model.submit(feeds, toOutputs(outputs), entry);
  return new HeldSubmission{std::move(submission)};
}

/// The name, the element type, the shape and the bytes of each state.
nb::list getState(Model &model) {
  nb::list states;
  for (const auto &state : model.getPlan().states) {
    size_t number = states.size();
    HostTensor tensor = [&] {
      WithoutGil release;
      return model.getState(number);
    }();
    const HostType &type = tensor.getType();
    states.append(nb::make_tuple(state->name, getTypeName(type.element), type.shape,
                                 nb::bytearray(tensor.getBytes().data(), type.getBytes())));
  }
  return states;
}

void bindRuns(nb::module_ &scope) {
  nb::class_<HeldSubmission>(scope, "Submission")
      .def(
          "wait", [](HeldSubmission &held) { return held.submission->wait(); }, ReleaseGil())
      .def(
          "wait_for",
          [](HeldSubmission &held, double seconds) {
            return held.submission->waitFor(Duration(seconds));
          },
          ReleaseGil())
      .def("cancel", [](HeldSubmission &held) { held.submission->cancel(); }, ReleaseGil());

  nb::class_<Binding>(scope, "Binding")
      .def(
          "__init__",
          [](Binding *self, Model &model, Feeds feeds, const Destinations &outputs, size_t entry) {
            new (self) Binding(model, std::move(feeds), toOutputs(outputs), entry);
          },
          nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>(), ReleaseGil())
      .def(
          "run", [](const Binding &binding) { binding.run(); }, ReleaseGil())
      .def(
          "submit", [](const Binding &binding) { return new HeldSubmission{binding.submit()}; },
          nb::keep_alive<0, 1>(), ReleaseGil());

  nb::class_<Footprint>(scope, "Memory")
      .def_ro("weights", &Footprint::weightBytes)
      .def_ro("arena", &Footprint::arenaBytes)
      .def_ro("live", &Footprint::liveBytes)
      .def_ro("state", &Footprint::stateBytes);
}

std::unique_ptr<Model> load(Device &device, const std::shared_ptr<const Module> &module,
                            nb::handle progress, const Model *arenaModel) {
  LoadOptions options{.arenaModel = arenaModel};
  if (!progress.is_none())
    options.progress = [&](double share) {
      nb::gil_scoped_acquire gil;
      progress(share);
    };
  return device.load(module, options);
}

std::shared_ptr<Device> openInteractiveDevice(std::string_view spec, bool isLowPriority) {
  DeviceOptions options{.cacheFolder = getUserCacheFolder(), .isLowPriority = isLowPriority};
  options.progress = [](uint64_t sent, uint64_t total) {
    // Other threads would draw over each other, and may outlive Python.
    if (!isMainThread())
      return;
    nb::gil_scoped_acquire gil;
    nb::module_::import_("pumice._progress").attr("show_upload")(sent, total);
  };
  return openDevice(spec, options);
}

} // namespace

void bindRuntime(nb::module_ &scope) {
  bindFeeds(scope);
  bindMeasurements(scope);
  bindTensorsAndTimers(scope);

  bindRuns(scope);

  nb::class_<Model>(scope, "Model")
      .def_prop_ro("memory", &Model::getMemory)
      .def("release_arena", &Model::releaseArena, ReleaseGil())
      .def_prop_ro("warning", &Model::getWarning)
      .def_prop_ro("length", &Model::getLength)
      .def("truncate", &Model::truncate, ReleaseGil())
      .def("seed", &Model::seed, ReleaseGil())
      .def("get_state", &getState)
      .def("set_state", &Model::setState, ReleaseGil())
      .def("clone", &Model::clone, ReleaseGil())
      .def("submit", &submit, "feeds"_a, "outputs"_a.noconvert(), "entry"_a, nb::keep_alive<0, 1>(),
           nb::keep_alive<0, 3>(), ReleaseGil())
      .def("run", &run, "feeds"_a, "outputs"_a.noconvert(), "entry"_a, ReleaseGil())
      .def("predict_outputs", &Model::predictOutputs, ReleaseGil())
      .def("benchmark", &Model::benchmark, "feeds"_a, "sampling"_a, "entry"_a = 0, ReleaseGil())
      .def("profile", &Model::profile, "feeds"_a, "sampling"_a, "entry"_a = 0, ReleaseGil());

  nb::class_<Device>(scope, "Device")
      .def_prop_ro("spec", &Device::getSpec)
      .def_prop_ro("target", &Device::getTarget, nb::rv_policy::copy)
      .def_prop_ro("allocated_bytes", &Device::countAllocatedBytes, ReleaseGil())
      .def(
          "create_tensor",
          [](Device &device, schema::DataType type, std::vector<int64_t> shape,
             std::string_view scope) {
            return device.createTensor({type, std::move(shape)}, parseScope(scope));
          },
          ReleaseGil())
      .def("start_timer", &Device::startTimer, ReleaseGil())
      .def("load", &load, "module"_a, "progress"_a = nb::none(), "arena_model"_a = nb::none(),
           ReleaseGil());

  nb::class_<DeviceInfo>(scope, "DeviceInfo")
      .def_ro("spec", &DeviceInfo::spec)
      .def_ro("target", &DeviceInfo::target)
      .def_ro("is_software", &DeviceInfo::isSoftware);

  scope.def("open_device", &openInteractiveDevice, "spec"_a, "low_priority"_a = false,
            ReleaseGil());
  scope.def("list_devices", &listDevices, ReleaseGil());
  scope.def("is_available", &isAvailable, ReleaseGil());
}

} // namespace pumice::python
