// What the rules that compute where to read have in common.

#ifndef PUMICE_LIB_IMPORT_POSITIONS_H
#define PUMICE_LIB_IMPORT_POSITIONS_H

#include "Node.h"

namespace pumice::onnx {

/// The list, which must be there and have `length` entries.
template <typename List>
List listOf(size_t length, std::optional<List> list, StringRef name) {
  if (!list)
    refuse("'" + name + "' is missing");
  if (list->size() != length)
    refuse("'" + name + "' has " + Twine(list->size()) + " entries, but needs " + Twine(length));
  return *list;
}

/// The value of an attribute that names one of some choices. The first is the default.
template <typename T>
T choiceOf(const Node &n, StringRef name, std::initializer_list<std::pair<StringRef, T>> choices) {
  StringRef chosen = n.string(name, choices.begin()->first);
  for (auto [choice, value] : choices)
    if (choice == chosen)
      return value;
  refuse("'" + name + "' is '" + chosen + "', and not one of " +
         llvm::join(llvm::make_first_range(choices), ", "));
}

/// The input, which must have exactly `rank` axes.
Tensor inputOfRank(const Node &n, size_t position, int64_t rank);
/// The input, which must have these extents in every run.
Tensor inputOfExtents(const Node &n, size_t position, const Extents &extents);
/// An input of one element, as a scalar.
Tensor scalarOperand(const Node &n, size_t position);
/// An input of one element that gives a size.
Extent sizeOperand(const Node &n, size_t position);

Extents joined(Extents first, const Extents &second);

/// A size as data.
Tensor sizeAs(graph::Builder &g, const Extent &size, Type type);
/// The elements at one position of an axis, which stays with an extent of 1.
inline Tensor sliceAt(Tensor x, int64_t axis, int64_t position) {
  return x.getBuilder().slice(x, axis, position, 1);
}

/// The nearest position within an axis.
Tensor clampInto(Tensor position, const Extent &extent);
/// Whether a position is from 0 to the last one of an axis.
Tensor liesWithin(Tensor position, const Extent &extent);
/// The remainder, which is never negative.
Tensor wrapInto(Tensor position, const Extent &extent);
/// Mirrors an integer about the ends of an axis: about the outermost elements, or if these are to
/// be repeated, about their outer edges.
Tensor reflectInto(Tensor position, const Extent &extent, bool repeatsEnds);

/// Reads each of some axes at a vector of positions.
Tensor takeAlongAxes(Tensor x, ArrayRef<std::pair<int64_t, Tensor>> positions);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_POSITIONS_H
