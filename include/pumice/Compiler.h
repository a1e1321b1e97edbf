// The compiler's front door. It shows no MLIR, and turns diagnostics into pumice::Error.

#ifndef PUMICE_COMPILER_H
#define PUMICE_COMPILER_H

#include "pumice/Import/OnnxModel.h"
#include "pumice/Options.h"
#include "pumice/SPIRV/Disassemble.h"

#include <variant>

namespace pumice {

class Module;

/// A model that becomes one of a module's entry points.
struct EntrySource {
  std::string name;
  /// An ONNX model, which must outlive the compilation, or a file of Pumice's text IR.
  std::variant<const OnnxModel *, std::filesystem::path> model;
  /// Its `target` and `tuning` are replaced by those of each PlanTarget. In its `state`, the entry
  /// point only reads a state whose output is empty, and only writes one that is none of its
  /// inputs.
  CompileOptions options;
};

/// What one of a module's plans is compiled for.
struct PlanTarget {
  Target target;
  std::shared_ptr<Tuning> tuning;
};

using Metadata = std::map<std::string, std::string>;

/// Returns a module with a plan for each target, in order, and each entry point in each plan. The
/// target "vulkan" may be followed by a second plan, for desktop GPUs. Equal weights with equal
/// layouts are stored once.
std::shared_ptr<Module> compile(const std::vector<EntrySource> &sources,
                                const std::vector<PlanTarget> &targets,
                                const Metadata &metadata = {});

} // namespace pumice

#endif // PUMICE_COMPILER_H
