#ifndef PUMICE_LIB_DRIVER_SHAREDLAYOUTS_H
#define PUMICE_LIB_DRIVER_SHAREDLAYOUTS_H

#include "EqualWeights.h"
#include "pumice/State/State.h"

namespace pumice {

/// Has `chooseSchedules` run on each entry point, so that equal weights end up with one layout.
///
/// 1. The entry points choose in turn, beginning with those that have a decode specialization,
///    whose speed depends most on the layouts. Each is first given the layouts that the products
///    and convolutions of the earlier ones chose.
/// 2. A weight that no product or convolution reads, such as an embedding table, then takes the
///    layout of its class. The kernels that read it work with any layout.
///
/// Weights that are to be stored in different types or scopes, by their entry points' options or
/// to be safe in fp16, keep layouts of their own.
void scheduleWithSharedLayouts(ArrayRef<graph::EntryModule> entries, EqualWeights &classes,
                               function_ref<void(const graph::EntryModule &)> chooseSchedules);

} // namespace pumice

#endif // PUMICE_LIB_DRIVER_SHAREDLAYOUTS_H
