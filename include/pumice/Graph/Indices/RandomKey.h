// The key from which a run computes its random numbers. Kernels get it as they get sizes: it is in
// variables, which the runtime sets when a run starts. Like those of the inputs' shapes, they have
// names.

#ifndef PUMICE_GRAPH_INDICES_RANDOMKEY_H
#define PUMICE_GRAPH_INDICES_RANDOMKEY_H

#include "pumice/Graph/Indices/Symbols.h"

namespace pumice::graph {

/// Returns the variable for word 0 or 1 of the key, adding it if it is new.
Index keyVariable(MLIRContext *context, uint8_t word);

/// Returns which word of the key a symbol is, if any.
std::optional<uint8_t> keyWordOf(SymbolAttr symbol);

} // namespace pumice::graph

#endif // PUMICE_GRAPH_INDICES_RANDOMKEY_H
