#ifndef PUMICE_LIB_CODEGEN_PARTS_OPERANDLOADER_H
#define PUMICE_LIB_CODEGEN_PARTS_OPERANDLOADER_H

#include "Evaluator.h"

namespace pumice::codegen {

/// Loads vectors of 16 bytes of one operand of cooperative matrices: eight floats as f16, or four
/// words of bytes.
class OperandLoader {
public:
  /// A point of the access's iteration space. The element there is 0 unless the bounds hold.
  struct Source {
    Coordinates point;
    Bounds bounds;
  };

  /// With `defers`, masking and dequantization wait for finish() where possible, so that other work
  /// can run while the loads are in flight. Otherwise issue() does them.
  OperandLoader(kernel::Builder &k, Evaluator &group, graph::Access operand, bool defers)
      : k(k), group(group), operand(std::move(operand)), defers(defers) {}

  /// In a Source, this variable runs over the elements of the vector.
  Index getElement() const { return element; }
  /// Lets finish() give the elements in the order 0, 4, 1, 5, 2, 6, 3, 7, and returns whether it
  /// will. Codes of 4 bits unpack in half the instructions that way. It follows the first issue().
  bool interleaveIfCheaper() { return interleaves = canInterleave; }
  /// Puts a vector of the other operand in that order.
  static Val interleave(Val words);

  /// Issues the loads for one vector, and returns the values that are pending.
  Vals issue(const Source &source);
  /// Removes one result of issue() from the front of `pending`, and returns it as four words.
  Val finish(ArrayRef<Val> &pending);

private:
  Val load(const graph::Access &access, const Source &source);
  Val loadContiguous(const graph::Access &access, const Source &source);
  Vals issueWords(const Source &source);
  Vals issueVector(const graph::Access &access, const Source &source);
  Val finishVector(const graph::Access &access, ArrayRef<Val> &pending);
  Val loadWord(const graph::Access &access, ArrayRef<Index> point);
  Vals issueQuantized(const graph::Access &access, const Source &source);
  Val finishQuantized(graph::DequantizeOp op, ArrayRef<Val> &pending);
  Val unpackInterleaved(Val word, Val scale, Val zero) const;
  Val exists(const graph::Access &access, ArrayRef<Index> point);
  SmallVector<graph::Access, 2> factorsOf(const graph::Access &access) const;
  Type narrowStorageOf(Value tensor) const;

  kernel::Builder &k;
  Evaluator &group;
  graph::Access operand;
  bool defers, canInterleave = false, interleaves = false;
  bool hasWords = !isa<FloatType>(elementTypeOf(operand.source));
  Index element = hasWords ? k.component() : k.placeholder(kHalvesPerVector);
};

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_PARTS_OPERANDLOADER_H
