// The run-time checks of a generated kernel.
//
// Flag i is about the group's result i. It is set if an asserted element is false, or if a value is
// too large to be stored in f16. One more flag is about values inside the kernel, of which a kernel
// checks at most one kind: operands of cooperative matrices, sums in fp16, or the results of ops
// that have graph::kIfInfinite.

#ifndef PUMICE_LIB_CODEGEN_PARTS_CHECKS_H
#define PUMICE_LIB_CODEGEN_PARTS_CHECKS_H

#include "pumice/Kernel/Builder.h"
#include "pumice/Schedule/Schedule.h"

namespace pumice::codegen {

using namespace schedule;

/// Returns the first assertion about a group's result, or null.
graph::AssertOp assertionOn(Value result);

/// Returns the error message for each of the first `count` flags of the group's kernel.
ArrayAttr describeChecks(graph::GroupOp group, int64_t count);

class Checks {
public:
  /// `results` are the kernel's arguments for the group's results.
  Checks(kernel::Builder &k, graph::GroupOp group, ValueRange results);

  /// Checks what is about to be stored in one of the results.
  void checkResult(int64_t number, ArrayRef<Index> coordinates, kernel::Val value);

  /// Whether the elements of a value in the group need a check before they are rounded to f16.
  static bool mayOverflow(Value inside);
  /// Checks elements of an operand that are about to be rounded to f16. Those for which `exists` is
  /// false are ignored. It may be null.
  void checkOperand(kernel::Val value, kernel::Val exists);

  /// Returns whether finished sums of `anchor`, which the device may have accumulated in fp16, have
  /// overflowed. They are tested before the epilogue, which might hide an infinity.
  kernel::Val findOverflowedSums(Value anchor, ArrayRef<kernel::Val> sums,
                                 function_ref<Coordinates(int64_t)> coordinatesOf);
  /// Fails the run on that result, which may be null. Call it after the stores, because a branch
  /// before them costs registers.
  void flagSums(kernel::Val overflowed);

  /// Checks elements of a value in the group, if its op has graph::kIfInfinite.
  void checkComputed(Value inside, ArrayRef<Index> coordinates, kernel::Val value);

private:
  /// Sets a flag if `failed` holds for an element of `tensor` that exists in this run.
  void flag(int64_t number, Value tensor, ArrayRef<Index> coordinates, kernel::Val failed);

  enum class Kind : uint8_t { None, Assertion, Overflow };

  kernel::Builder &k;
  graph::GroupOp group;
  /// One for each result.
  SmallVector<Kind> kinds;
};

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_PARTS_CHECKS_H
