#ifndef PUMICE_LIB_DRIVER_NEEDS_H
#define PUMICE_LIB_DRIVER_NEEDS_H

#include "pumice/SPIRV/Emit.h"
#include "pumice/Target/Target.h"
#include "schema/Module_generated.h"

namespace pumice {

/// Collects what a plan uses of its target, and reports the first thing that the target lacks.
class Needs {
public:
  explicit Needs(const Target &target);

  void add(func::FuncOp function, const schema::KernelT &kernel, const spirv::Binary &binary);
  void add(const Layout &tensor, Location user);
  void refuse(Location location, const Twine &what);

  /// Whether nothing has been refused.
  bool areMet() const { return fits; }
  std::unique_ptr<Target> take() { return std::move(needs); }

private:
  template <typename T>
  void use(T schema::LimitsT::*limit, int64_t amount, Location location, StringRef unit);
  void use(const spirv::Binary &binary, Location location);

  const Target &target;
  std::unique_ptr<Target> needs = std::make_unique<Target>();
  bool fits = true;
};

} // namespace pumice

#endif // PUMICE_LIB_DRIVER_NEEDS_H
