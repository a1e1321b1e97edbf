#ifndef PUMICE_LIB_DRIVER_DUMPS_H
#define PUMICE_LIB_DRIVER_DUMPS_H

#include "pumice/Support/MLIR.h"
#include "schema/Module_generated.h"

namespace pumice {

/// Writes what a compilation goes through to a folder. With an empty path, it does nothing.
class Dumps {
public:
  explicit Dumps(std::filesystem::path folder) : folder(std::move(folder)) {}

  /// The files are numbered in the order of these calls. Unless `entry` is empty, they go to a
  /// folder of that name.
  void addIR(StringRef entry, StringRef pass, ModuleOp module);
  void addSpirv(const schema::PlanT &plan) const;

private:
  void write(const std::filesystem::path &name, std::string_view text) const;

  std::filesystem::path folder;
  llvm::StringMap<int> passes;
};

} // namespace pumice

#endif // PUMICE_LIB_DRIVER_DUMPS_H
