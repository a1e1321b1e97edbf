// The compiler's front door. It shows no MLIR, and turns diagnostics into pumice::Error.

#ifndef PUMICE_COMPILER_H
#define PUMICE_COMPILER_H

#include "pumice/Import/OnnxModel.h"
#include "pumice/Options.h"
#include "pumice/SPIRV/Disassemble.h"

namespace pumice {

class Module;

std::shared_ptr<Module> compile(const OnnxModel &model, const CompileOptions &options);

/// Compiles a file of Pumice's text IR.
std::shared_ptr<Module> compile(const std::filesystem::path &path, const CompileOptions &options);

/// One module with the plans of all, in their order. Weights of equal bytes are stored once.
/// The modules are one model's, compiled for different targets.
std::shared_ptr<Module> mergeModules(const std::vector<std::shared_ptr<const Module>> &modules);

} // namespace pumice

#endif // PUMICE_COMPILER_H
