// Ctrl-C during a long call, and Python's exit while a daemon thread is in one.

#include "core/Process.h"
#include "Bindings.h"
#include "vulkan/device/DriverCall.h"

// The linker sends the extension's registrations of static destructors here, LLVM's among them. A
// daemon thread may be compiling when the process exits, so none of them may run.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" int __wrap___cxa_atexit(void (*)(void *), void *, void *) { return 0; }

namespace pumice::python {

void bindProcess() {
  // The handler takes the GIL. So code that may wait for a device or a model must release it first.
  setInterruptHandler([] {
    nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0)
      throw nb::python_error();
  });
  // The main thread need not be the one that imports the extension.
  Py_AtExit(vulkan::prepareForExit);
}

} // namespace pumice::python
