// Lets a message mention extents, so that the error of a run can show that run's numbers.
//
// shown() embeds each extent that varies in the text, in postfix notation: "${s0 2 *}". The module
// gets an expression for it. An error of the compiler has a formula in its place, as in "seq * 2".

#ifndef PUMICE_GRAPH_INDICES_MESSAGES_H
#define PUMICE_GRAPH_INDICES_MESSAGES_H

#include "pumice/Graph/Indices/Extent.h"

namespace pumice {

std::string shown(const Extent &extent);
std::string shown(const Extents &extents);

/// A message, cut at its extents. It has one text more than extents.
struct MessageParts {
  SmallVector<std::string> texts;
  Extents extents;
};
MessageParts splitMessage(StringRef message, MLIRContext *context);

/// Replaces each extent by its formula in the inputs' dimensions, or by its range if it has no
/// short one.
std::string spellMessage(StringRef message, MLIRContext *context);

} // namespace pumice

#endif // PUMICE_GRAPH_INDICES_MESSAGES_H
