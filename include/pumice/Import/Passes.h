// The pass that turns ONNX nodes into graph ops. Pipeline.cpp lists all passes in order, with what
// each does.

#ifndef PUMICE_IMPORT_PASSES_H
#define PUMICE_IMPORT_PASSES_H

#include "pumice/Options.h"
#include "pumice/Support/MLIR.h"

namespace pumice {

LogicalResult importOnnx(ModuleOp module, const CompileOptions &options);

} // namespace pumice

#endif // PUMICE_IMPORT_PASSES_H
