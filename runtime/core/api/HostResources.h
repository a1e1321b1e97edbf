// Tensors and timers for a device that is the host's own processor.

#ifndef PUMICE_CORE_API_HOSTRESOURCES_H
#define PUMICE_CORE_API_HOSTRESOURCES_H

#include "core/api/Tensor.h"
#include "core/api/Timer.h"

namespace pumice {

/// It keeps its elements in row-major order in every scope.
std::shared_ptr<Tensor> createTensorOnHost(Tensor::Description description);

std::unique_ptr<Timer> startTimerOnHost();

} // namespace pumice

#endif // PUMICE_CORE_API_HOSTRESOURCES_H
