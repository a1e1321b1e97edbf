// The run-time checks of a generated kernel. Flag i is about the group's result i: it is set if an
// asserted element is false, or if a value is too large to be stored in f16. The flag after those
// is set if an operand of cooperative matrices is too large for f16.

#ifndef PUMICE_LIB_CODEGEN_PARTS_CHECKS_H
#define PUMICE_LIB_CODEGEN_PARTS_CHECKS_H

#include "pumice/Kernel/Builder.h"
#include "pumice/Schedule/Schedule.h"

namespace pumice::codegen {

using namespace schedule;

/// The assertion about a group's result, or null.
graph::AssertOp assertionOn(Value result);

/// What a failed run says for each of the first `count` flags of the group's kernel.
ArrayAttr describeChecks(graph::GroupOp group, int64_t count);

class Checks {
public:
  /// `results` are the kernel's arguments for the group's results.
  Checks(kernel::Builder &k, graph::GroupOp group, ValueRange results);

  /// Checks what is about to be stored in one of the results.
  void checkResult(int64_t number, ArrayRef<Index> coordinates, kernel::Val value);

  /// Whether the elements of a value in the group need a check before they are rounded to f16.
  static bool mayOverflow(Value inside);
  /// Checks such elements of an operand, where `exists` holds. A null condition always does.
  void checkOperand(kernel::Val value, kernel::Val exists);

private:
  enum class Kind : uint8_t { None, Assertion, Overflow };

  kernel::Builder &k;
  graph::GroupOp group;
  /// One for each result.
  SmallVector<Kind> kinds;
};

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_PARTS_CHECKS_H
