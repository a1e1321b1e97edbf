// The compiler's part of tuning.

#include "pumice/Tuning.h"
#include "Bindings.h"
#include "core/module/Module.h"

#include <nanobind/stl/set.h>

namespace pumice::python {

void bindTuning(nb::module_ &scope) {
  nb::class_<TuningTask>(scope, "TuningTask")
      .def_ro("key", &TuningTask::key)
      .def_ro("source", &TuningTask::source)
      .def_ro("schedules", &TuningTask::schedules)
      .def_ro("kernels", &TuningTask::kernels);

  nb::class_<Tuning>(scope, "Tuning")
      .def(nb::init<std::map<std::string, std::string>, bool>())
      .def_ro("tasks", &Tuning::tasks)
      .def_ro("outdated", &Tuning::outdated)
      .def_ro("typical_sizes", &Tuning::typicalSizes);

  scope.def("compile_trial", &compileTrial, ReleaseGil());
}

} // namespace pumice::python
