// Devices, models and their measurements.

#include "Bindings.h"
#include "core/Device.h"

namespace pumice::python {
namespace {

using namespace nb::literals;

void bindFeeds(nb::module_ &scope) {
  nb::enum_<schema::DataType> types(scope, "DataType");
  for (schema::DataType type : schema::EnumValuesDataType())
    types.value(std::string(getTypeName(type)).c_str(), type);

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

  nb::class_<Benchmark::Sample>(scope, "Sample")
      .def_ro("host_ms", &Benchmark::Sample::hostMs)
      .def_ro("device_ms", &Benchmark::Sample::deviceMs);
  nb::class_<Benchmark>(scope, "Benchmark")
      .def_ro("host_ms", &Benchmark::hostMs)
      .def_ro("device_ms", &Benchmark::deviceMs)
      .def_ro("samples", &Benchmark::samples)
      .def_ro("clock", &Benchmark::clock);

  nb::class_<Profile::Row>(scope, "Row")
      .def_ro("kernel", &Profile::Row::kernel)
      .def_ro("nodes", &Profile::Row::nodes)
      .def_ro("device_us", &Profile::Row::deviceUs);
  nb::class_<Profile>(scope, "Profile")
      .def_ro("rows", &Profile::rows)
      .def_ro("clock", &Profile::clock);
}

void run(Model &model, const Feeds &feeds, const std::vector<MutableBytes> &arrays) {
  std::vector<std::span<std::byte>> outputs;
  outputs.reserve(arrays.size());
  for (const MutableBytes &array : arrays)
    outputs.push_back(std::as_writable_bytes(std::span(array.data(), array.size())));
  model.run(feeds, outputs);
}

} // namespace

void bindRuntime(nb::module_ &scope) {
  bindFeeds(scope);
  bindMeasurements(scope);

  nb::class_<Model>(scope, "Model")
      .def("run", &run, "feeds"_a, "outputs"_a.noconvert(), ReleaseGil())
      .def(
          "benchmark", [](Model &model, const Feeds &feeds) { return model.benchmark(feeds); },
          ReleaseGil())
      .def(
          "profile", [](Model &model, const Feeds &feeds) { return model.profile(feeds); },
          ReleaseGil());

  nb::class_<Device>(scope, "Device")
      .def_prop_ro("spec", &Device::getSpec)
      .def_prop_ro("target", &Device::getTarget, nb::rv_policy::copy)
      .def("load", &Device::load, ReleaseGil());

  nb::class_<DeviceInfo>(scope, "DeviceInfo")
      .def_ro("spec", &DeviceInfo::spec)
      .def_ro("target", &DeviceInfo::target)
      .def_ro("is_software", &DeviceInfo::isSoftware);

  scope.def("open_device", &openDevice, ReleaseGil());
  scope.def("list_devices", &listDevices, ReleaseGil());
  scope.def("is_available", &isAvailable, ReleaseGil());
}

} // namespace pumice::python
