// The target "llvm": the fallback kernels, compiled for the host by LLVM's JIT. It is the reference
// that GPU results are compared with, and no speed path.

#ifndef PUMICE_CPU_HOSTMODULE_H
#define PUMICE_CPU_HOSTMODULE_H

#include "core/module/Module.h"
#include "pumice/Support/MLIR.h"

namespace pumice::cpu {

struct HostCode {
  /// Runs a kernel's whole grid. It takes the address of each tensor's address.
  using Function = void (*)(void **);

  /// In the order of the plan's kernels.
  std::vector<Function> kernels;
  std::shared_ptr<void> owner;
};

/// Consumes a module whose kernels are fully lowered.
FailureOr<HostCode> compileKernels(ModuleOp module);

/// A module with its host code, which no file ever holds.
class HostModule : public Module {
public:
  HostModule(const std::shared_ptr<const std::byte[]> &bytes, size_t size, HostCode code)
      : Module(bytes, size), code(std::move(code)) {}

  const HostCode &getCode() const { return code; }

private:
  HostCode code;
};

} // namespace pumice::cpu

#endif // PUMICE_CPU_HOSTMODULE_H
