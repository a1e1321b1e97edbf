// Targets, modules and a read-only view of a module's header.

#include "core/Module.h"
#include "Bindings.h"
#include "core/HostTensor.h"
#include "core/Plan.h"
#include "pumice/Compiler.h"
#include "pumice/Target/Target.h"

namespace pumice::python {
namespace {

using namespace schema;

/// Python sees the elements in place, and keeps their owner alive.
template <typename T>
std::vector<const T *> borrow(const std::vector<std::unique_ptr<T>> &elements) {
  std::vector<const T *> pointers(elements.size());
  std::ranges::transform(elements, pointers.begin(), &std::unique_ptr<T>::get);
  return pointers;
}

std::string_view getScopeName(Scope scope) {
  switch (scope) {
  case Scope::Texture:
    return "global.texture";
  case Scope::TextureNhwc:
    return "global.texture-nhwc";
  case Scope::TextureWeight:
    return "global.texture-weight";
  case Scope::Buffer:
    break;
  }
  return "global";
}

void bindPlan(nb::module_ &scope) {
  nb::class_<PortT>(scope, "Port")
      .def_ro("name", &PortT::name)
      .def_ro("shape", &PortT::shape)
      .def_prop_ro("dtype", [](const PortT &port) { return getTypeName(port.type); });

  nb::class_<TensorT>(scope, "Tensor")
      .def_prop_ro("scope", [](const TensorT &tensor) { return getScopeName(tensor.scope); })
      .def_prop_ro("is_weight", &isWeight)
      .def_ro("size", &TensorT::bytes);

  nb::class_<KernelT>(scope, "Kernel")
      .def_ro("name", &KernelT::name)
      .def_ro("workgroup_size", &KernelT::workgroupSize)
      .def_prop_ro("spirv",
                   [](const KernelT &kernel) {
                     return nb::bytes(kernel.spirv.data(), std::span(kernel.spirv).size_bytes());
                   })
      .def("disassemble", [](const KernelT &kernel) { return disassemble(kernel.spirv); });

  nb::class_<DispatchT>(scope, "Dispatch").def_ro("kernel", &DispatchT::kernel);

  nb::class_<PlanT>(scope, "Plan")
      .def_prop_ro("needs", [](const PlanT &plan) { return plan.needs.get(); })
      .def_prop_ro("tensors", [](const PlanT &plan) { return borrow(plan.tensors); })
      .def_prop_ro("kernels", [](const PlanT &plan) { return borrow(plan.kernels); })
      .def_prop_ro("dispatches", [](const PlanT &plan) {
        std::vector<const DispatchT *> dispatches(plan.steps.size());
        for (size_t step = 0; step < dispatches.size(); ++step)
          dispatches[step] = &getDispatch(plan, step);
        return dispatches;
      });
}

} // namespace

void bindModule(nb::module_ &scope) {
  nb::class_<TargetT>(scope, "Target")
      .def_static("builtin", &builtinTarget)
      .def_static("from_json", &parseTargetJson)
      .def("to_json", &printTargetJson)
      .def_ro("name", &TargetT::name);

  bindPlan(scope);

  using pumice::Module;
  nb::class_<Module>(scope, "Module")
      .def_static("open", nb::overload_cast<const std::filesystem::path &>(&Module::open),
                  ReleaseGil())
      .def("save", &Module::save, ReleaseGil())
      .def_prop_ro("inputs", [](const Module &module) { return borrow(module.getInputs()); })
      .def_prop_ro("outputs", [](const Module &module) { return borrow(module.getOutputs()); })
      .def_prop_ro("plans", [](const Module &module) { return borrow(module.getPlans()); });
}

} // namespace pumice::python
