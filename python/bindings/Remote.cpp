#include "Remote.h"

#include "Bindings.h"

namespace pumice::python {

std::shared_ptr<Device> openInteractiveDevice(std::string_view spec) {
  nb::object mainThread = nb::module_::import_("threading").attr("main_thread")();
  DeviceOptions options{.cacheFolder = getUserCacheFolder()};
  options.progress = [](uint64_t sent, uint64_t total) {
    nb::gil_scoped_acquire gil;
    nb::module_::import_("pumice._progress").attr("show_upload")(sent, total);
  };
  options.checkInterrupt = [main = nb::cast<unsigned long>(mainThread.attr("ident"))] {
    // Python runs its signal handlers in no other thread.
    if (PyThread_get_thread_ident() != main)
      return;
    nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0)
      throw nb::python_error();
  };

  nb::gil_scoped_release release;
  return openDevice(spec, options);
}

} // namespace pumice::python
