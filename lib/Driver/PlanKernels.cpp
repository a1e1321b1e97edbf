#include "PlanKernels.h"

#include "Expressions.h"
#include "pumice/Graph/IR/AttributeNames.h"

namespace pumice {
namespace {

schema::BindingKind bindingOf(Value argument) {
  using enum schema::BindingKind;
  if (Layout::of(argument).isImage())
    return kernel::isWritten(argument) ? StorageImage : SampledImage;
  return kernel::isWritten(argument) ? WriteBuffer : ReadBuffer;
}

schema::KernelT describe(func::FuncOp function) {
  kernel::LaunchAttr launch = kernel::launchOf(function);
  schema::KernelT kernel;
  kernel.name = function.getName();
  kernel.workgroupSize = launch.getThreads();
  kernel.subgroupSize = launch.getSubgroupSize();
  llvm::append_range(kernel.bindings, llvm::map_range(function.getArguments(), bindingOf));
  kernel.bindings.insert(kernel.bindings.end(), kernel::countSizeRecords(function),
                         schema::BindingKind::Sizes);
  if (kernel::countFlags(function) > 0)
    kernel.bindings.push_back(schema::BindingKind::Flags);
  if (auto spelled = function->getAttrOfType<StringAttr>(graph::kSchedule)) {
    kernel.schedule = spelled.str();
  } else if (Attribute schedule = function->getAttr(graph::kSchedule)) {
    // "#schedule.tiles<...>" becomes "tiles<...>".
    llvm::raw_string_ostream text(kernel.schedule);
    schedule.print(text);
    kernel.schedule.erase(0, kernel.schedule.find('.') + 1);
  }
  return kernel;
}

} // namespace

FailureOr<KernelNumbers> addKernels(ModuleOp module, const Target &target, schema::PlanT &plan,
                                    Needs &needs) {
  SmallVector<func::FuncOp> functions = kernel::kernelsOf(module);
  std::vector<spirv::Binary> binaries(functions.size());
  auto emit = [&](size_t number) -> LogicalResult {
    FailureOr<spirv::Binary> binary = spirv::emit(functions[number], target);
    if (succeeded(binary))
      binaries[number] = std::move(*binary);
    return binary;
  };
  if (target.backend == schema::Backend::Vulkan &&
      failed(failableParallelForEachN(module.getContext(), 0, functions.size(), emit)))
    return failure();

  KernelNumbers numbers;
  for (auto [function, binary] : llvm::zip_equal(functions, binaries)) {
    numbers[function] = plan.kernels.size();
    schema::KernelT &kernel = append(plan.kernels, describe(function));
    needs.add(function, kernel, binary);
    kernel.spirv = std::move(binary.words);
  }
  return numbers;
}

} // namespace pumice
