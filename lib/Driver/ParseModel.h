#ifndef PUMICE_LIB_DRIVER_PARSEMODEL_H
#define PUMICE_LIB_DRIVER_PARSEMODEL_H

#include "pumice/Support/MLIR.h"

namespace pumice {

/// Reads a file of the text IR. Gives null, after a diagnostic, if it holds no model to compile.
OwningOpRef<ModuleOp> parseModel(const std::filesystem::path &path, MLIRContext *context);

} // namespace pumice

#endif // PUMICE_LIB_DRIVER_PARSEMODEL_H
