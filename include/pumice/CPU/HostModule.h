// The target "llvm", which compiles the fallback kernels for the host with LLVM's JIT. It is a
// reference for checking GPU results, and is not meant to be fast.

#ifndef PUMICE_CPU_HOSTMODULE_H
#define PUMICE_CPU_HOSTMODULE_H

#include "core/module/Module.h"
#include "pumice/Support/MLIR.h"

namespace pumice::cpu {

struct HostCode {
  /// Runs a kernel's whole grid. The argument is an array of pointers to the bindings' addresses.
  using Function = void (*)(void **);

  /// The functions, in the order of the plan's kernels.
  std::vector<Function> kernels;
  std::vector<std::shared_ptr<void>> owners;
};

/// Compiles the kernels of `module`, which must be fully lowered. The module is consumed.
FailureOr<HostCode> compileKernels(ModuleOp module);

/// A module together with its host code. The code is never written to a file.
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
