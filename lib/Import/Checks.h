// Functions that refuse a node, and the checks that most rules need.

#ifndef PUMICE_LIB_IMPORT_CHECKS_H
#define PUMICE_LIB_IMPORT_CHECKS_H

#include "pumice/Graph/IR/Builder.h"
#include "pumice/Graph/Indices/Messages.h"

namespace pumice::onnx {

using graph::Function;
using graph::Refusal;
using graph::Tensor;
using graph::Values;

/// These are deleted because they return upper bounds. A rule must use a tensor's extents, or call
/// fixed() on them.
void shapeOf(Value) = delete;
void sizeOf(Value) = delete;

/// Reports a malformed node and ends the import. The message is prefixed with the operator's name.
[[noreturn]] void refuse(const Twine &why);
/// Reports a valid node that Pumice cannot compile. The import goes on, so that one error can list
/// all such nodes. `what` continues the operator's name, as in "with a sliding window".
[[noreturn]] void unsupported(const Twine &what);

/// Returns the value of an extent, and reports the node as unsupported if it varies. `what` names
/// the extent, as in "a number of channels".
int64_t fixed(const Extent &extent, const Twine &what);
Shape fixed(const Extents &extents, const Twine &what);

/// Returns `x`, but refuses integers and booleans.
Tensor floats(Tensor x);
/// Returns `x`, but refuses any other rank. `what` names the tensor, as in "the bias".
Tensor ranked(Tensor x, int64_t rank, const Twine &what);
/// Returns `x` with exactly these extents. If only a run can tell whether it has them, that is
/// checked at run time.
Tensor shaped(Tensor x, const Extents &extents, const Twine &what);

/// Checks an axis, and converts a negative one, which counts from the end.
int64_t normalizeAxis(int64_t axis, int64_t rank);
Shape normalizeAxes(ArrayRef<int64_t> axes, int64_t rank);

template <typename T>
T required(std::optional<T> value, StringRef name) {
  if (!value)
    refuse("'" + name + "' is missing");
  return *value;
}

/// Returns `list`, but refuses it unless it has `length` entries.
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
