// Targets, modules and a read-only view of a module's header.

#include "core/module/Module.h"
#include "Bindings.h"
#include "core/Scope.h"
#include "core/api/Device.h"
#include "core/plan/Plan.h"
#include "core/plan/PlanValues.h"
#include "core/plan/PortAxes.h"
#include "pumice/Compiler.h"
#include "pumice/Target/Target.h"
#include "vulkan/planning/Lifetimes.h"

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

/// The arithmetic operations of each dispatch, with every size at its bound.
std::vector<int64_t> countOperations(const PlanT &plan) {
  PlanValues values(plan);
  for (uint32_t variable = 0; variable < plan.variables.size(); ++variable)
    values.setVariable(variable, plan.variables[variable]->max);
  std::vector<int64_t> counts;
  for (const auto &step : plan.steps)
    if (const DispatchT *dispatch = step->action.AsDispatch())
      counts.push_back(dispatch->operations ? values.evaluate(*dispatch->operations) : 0);
  return counts;
}

/// As bytes, because nothing verifies that a file's text is UTF-8.
nb::dict listMetadata(const pumice::Module &module) {
  auto toBytes = [](const std::string &text) { return nb::bytes(text.data(), text.size()); };
  nb::dict metadata;
  for (const auto &property : module.getMetadata())
    metadata[toBytes(property->key)] = toBytes(property->value);
  return metadata;
}

void bindPlan(nb::module_ &scope) {
  nb::class_<PortAxis>(scope, "Axis")
      .def_ro("name", &PortAxis::name)
      .def_ro("min", &PortAxis::min)
      .def_ro("max", &PortAxis::max)
      .def_ro("multiple_of", &PortAxis::multipleOf);

  nb::class_<PortT>(scope, "Port")
      .def_ro("name", &PortT::name)
      .def_prop_ro("dtype", [](const PortT &port) { return getTypeName(port.type); })
      .def_ro("tensor", &PortT::tensor);

  nb::class_<EntryT>(scope, "Entry")
      .def_ro("name", &EntryT::name)
      .def_prop_ro("inputs", [](const EntryT &entry) { return borrow(entry.inputs); })
      .def_prop_ro("outputs", [](const EntryT &entry) { return borrow(entry.outputs); });

  nb::class_<TensorT>(scope, "Tensor")
      .def_prop_ro("scope", [](const TensorT &tensor) { return getScopeName(tensor.scope); })
      .def_prop_ro("dtype", [](const TensorT &tensor) { return getTypeName(tensor.type); })
      .def_prop_ro("is_weight", &isWeight)
      .def_ro("size", &TensorT::bytes);

  nb::class_<KernelT>(scope, "Kernel")
      .def_ro("name", &KernelT::name)
      .def_ro("schedule", &KernelT::schedule)
      .def_ro("workgroup_size", &KernelT::workgroupSize)
      .def_prop_ro("writes",
                   [](const KernelT &kernel) {
                     nb::list writes;
                     for (BindingKind kind : kernel.bindings)
                       writes.append(isWrite(kind));
                     return writes;
                   })
      .def_prop_ro("spirv",
                   [](const KernelT &kernel) {
                     return nb::bytes(kernel.spirv.data(), std::span(kernel.spirv).size_bytes());
                   })
      .def("disassemble", [](const KernelT &kernel) { return disassemble(kernel.spirv); });

  nb::class_<DispatchT>(scope, "Dispatch")
      .def_ro("kernel", &DispatchT::kernel)
      .def_ro("tensors", &DispatchT::tensors)
      .def_ro("nodes", &DispatchT::nodes)
      .def_prop_ro("groups", [](const DispatchT &dispatch) {
        return uint64_t{dispatch.groupsX} * dispatch.groupsY * dispatch.groupsZ;
      });

  nb::class_<PlanT>(scope, "Plan")
      .def_prop_ro("needs", [](const PlanT &plan) { return plan.needs.get(); })
      .def_prop_ro("entries", [](const PlanT &plan) { return borrow(plan.entries); })
      .def("describe_axes", &describeAxes)
      .def_prop_ro("tensors", [](const PlanT &plan) { return borrow(plan.tensors); })
      .def_prop_ro("kernels", [](const PlanT &plan) { return borrow(plan.kernels); })
      .def_prop_ro("states",
                   [](const PlanT &plan) {
                     nb::dict tensors;
                     for (const auto &state : plan.states)
                       tensors[nb::cast(state->name)] = state->tensor;
                     return tensors;
                   })
      .def_prop_ro("arena_estimate", &vulkan::estimateArenaBytes)
      .def_prop_ro("operations", &countOperations)
      .def_prop_ro("dispatches", [](const PlanT &plan) {
        std::vector<const DispatchT *> dispatches;
        for (const auto &step : plan.steps)
          if (const DispatchT *dispatch = step->action.AsDispatch())
            dispatches.push_back(dispatch);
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
      .def_prop_ro("metadata", &listMetadata)
      .def_prop_ro("plans", [](const Module &module) { return borrow(module.getPlans()); });

  scope.def(
      "take_statistics",
      [](Device &device, const Module &module, bool withListings) {
        return toJson(device.takeStatistics(module, {.withListings = withListings}));
      },
      ReleaseGil());
  scope.def("write_file", [](const std::filesystem::path &path, const nb::bytes &data) {
    writeFile(path, {std::span(static_cast<const std::byte *>(data.data()), data.size())});
  });
}

} // namespace pumice::python
