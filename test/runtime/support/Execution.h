#ifndef PUMICE_TEST_SUPPORT_EXECUTION_H
#define PUMICE_TEST_SUPPORT_EXECUTION_H

#include "support/ModuleBuilder.h"
#include "vulkan/Backend.h"

namespace pumice::vulkan {

/// Runs a module from x to y, on an instance of the test's own.
inline Floats execute(const Instance &instance, const ModuleBuilder &builder, const Floats &input) {
  const Gpu &gpu = instance.getGpus().front();
  return runOn(*openGpu(instance, gpu, {.target = gpu.setup.target}, {})->load(builder.build()),
               input);
}

} // namespace pumice::vulkan

#endif // PUMICE_TEST_SUPPORT_EXECUTION_H
