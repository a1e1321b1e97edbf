#ifndef PUMICE_TEST_SUPPORT_EXECUTION_H
#define PUMICE_TEST_SUPPORT_EXECUTION_H

#include "support/ModuleBuilder.h"
#include "vulkan/Boundary.h"
#include "vulkan/Executor.h"

namespace pumice::vulkan {

/// Runs a module of one input and one output of the same size, on an instance of the test's own.
inline Floats execute(const Instance &instance, const ModuleBuilder &builder, const Floats &input) {
  std::shared_ptr<Module> module = builder.build();
  Floats output(input.size());
  std::array inputs = {std::as_bytes(std::span(input))};
  std::array outputs = {std::as_writable_bytes(std::span(output))};
  guard([&] {
    auto adapter = std::make_shared<Adapter>(instance, instance.getGpus().front());
    Executor(adapter, *module, *module->getPlans().front()).run(inputs, outputs);
  });
  return output;
}

} // namespace pumice::vulkan

#endif // PUMICE_TEST_SUPPORT_EXECUTION_H
