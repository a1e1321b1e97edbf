// The compiler's part of tuning.

#include "pumice/Tuning.h"
#include "Bindings.h"
#include "core/module/Module.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/set.h>

namespace pumice::python {

void bindTuning(nb::module_ &scope) {
  nb::class_<TuningRecord>(scope, "TuningRecord")
      .def(nb::init<std::string, std::string, std::string, std::string>());

  nb::class_<TuningTask>(scope, "TuningTask")
      .def_ro("key", &TuningTask::key)
      .def_ro("format1_key", &TuningTask::format1Key)
      .def_ro("problem", &TuningTask::problem)
      .def_ro("winner", &TuningTask::winner)
      .def_ro("source", &TuningTask::source)
      .def_ro("schedules", &TuningTask::schedules)
      .def_ro("kernels", &TuningTask::kernels);

  const nb::class_<Tuning> base(scope, "TuningBase");
  nb::class_<TuningSession, Tuning>(scope, "Tuning")
      .def(nb::init<std::vector<TuningRecord>, bool>())
      .def_ro("tasks", &TuningSession::tasks)
      .def_ro("outdated", &TuningSession::outdated)
      .def_ro("typical_sizes", &TuningSession::typicalSizes);

  scope.def("compile_trial", &compileTrial, ReleaseGil());
  scope.def("list_cost_terms", &listCostTerms, ReleaseGil());
}

} // namespace pumice::python
