// Ways to refuse a node, and the checks that most rules make.

#ifndef PUMICE_LIB_IMPORT_CHECKS_H
#define PUMICE_LIB_IMPORT_CHECKS_H

#include "pumice/Graph/IR/Builder.h"

namespace pumice::onnx {

using graph::Function;
using graph::Refusal;
using graph::Tensor;
using graph::Values;

/// These give bounds. A rule must go by a tensor's extents, or insist that they are `fixed`.
void shapeOf(Value) = delete;
void sizeOf(Value) = delete;

/// The node is malformed. The import ends, and the error starts with the operator's name.
[[noreturn]] void refuse(const Twine &why);
/// The node is valid, and is listed with all else that Pumice lacks. `what` continues the
/// operator's name, as in "with a sliding window".
[[noreturn]] void unsupported(const Twine &what);

/// The value of an extent that must not vary. `what` names it, as in "a number of channels".
int64_t fixed(const Extent &extent, const Twine &what);
Shape fixed(const Extents &extents, const Twine &what);

/// Refuses integers and booleans.
Tensor floats(Tensor x);
/// Refuses a tensor that has another number of axes. `what` names it, as in "the bias".
Tensor ranked(Tensor x, int64_t rank, const Twine &what);
/// Refuses a tensor that does not have these extents, or a run in which it does not.
Tensor shaped(Tensor x, const Extents &extents, const Twine &what);

/// Counts a negative axis from the end.
int64_t normalizeAxis(int64_t axis, int64_t rank);
Shape normalizeAxes(ArrayRef<int64_t> axes, int64_t rank);

template <typename T>
T required(std::optional<T> value, StringRef name) {
  if (!value)
    refuse("'" + name + "' is missing");
  return *value;
}

/// Refuses a list that does not have `length` entries.
template <typename List>
List listOf(size_t length, List list, StringRef name) {
  if (list.size() != length)
    refuse("'" + name + "' has " + Twine(list.size()) + " entries, but needs " + Twine(length));
  return list;
}

template <typename List>
List listOf(size_t length, std::optional<List> list, StringRef name) {
  return listOf(length, required(std::move(list), name), name);
}

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_CHECKS_H
