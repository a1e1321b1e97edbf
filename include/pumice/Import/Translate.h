#ifndef PUMICE_IMPORT_TRANSLATE_H
#define PUMICE_IMPORT_TRANSLATE_H

#include "pumice/Import/OnnxModel.h"
#include "pumice/Support/MLIR.h"

namespace pumice {

/// Creates a graph.onnx op for each node, with the node's name as its location. Returns null after
/// an error.
OwningOpRef<ModuleOp> translateOnnx(const OnnxModel &model, MLIRContext *context);

} // namespace pumice

#endif // PUMICE_IMPORT_TRANSLATE_H
