// The passes for tensors that stay on the device.
// Pipeline.cpp has the order of all passes, and what each does.

#ifndef PUMICE_STATE_PASSES_H
#define PUMICE_STATE_PASSES_H

#include "pumice/Options.h"
#include "pumice/Support/MLIR.h"

namespace pumice {

LogicalResult keepState(ModuleOp module, const CompileOptions &options);
LogicalResult placeState(ModuleOp module, const CompileOptions &options);

} // namespace pumice

#endif // PUMICE_STATE_PASSES_H
