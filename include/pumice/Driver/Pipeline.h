// The compiler's passes, in the order in which they run. Each reports through MLIR diagnostics.

#ifndef PUMICE_DRIVER_PIPELINE_H
#define PUMICE_DRIVER_PIPELINE_H

#include "pumice/Options.h"
#include "pumice/Support/MLIR.h"

namespace pumice {

struct PassInfo {
  StringLiteral name;
  StringLiteral summary;
  LogicalResult (*run)(ModuleOp, const CompileOptions &);
};

ArrayRef<PassInfo> pipeline();

/// The pass keeps a reference to `options`.
std::unique_ptr<Pass> createPass(const PassInfo &pass, const CompileOptions &options);

void registerDialects(DialectRegistry &registry);

} // namespace pumice

#endif // PUMICE_DRIVER_PIPELINE_H
