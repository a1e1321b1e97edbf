// Symbols are the unknowns in extents: non-negative integers whose values the host knows when it
// dispatches a kernel. A symbol is either a variable, or the minimum or maximum of two extents.
//
// The graph dialect holds the table of symbols, so that any code can look up a range. Between
// passes, the table is stored in the module's attribute graph.symbols.

#ifndef PUMICE_GRAPH_INDICES_SYMBOLS_H
#define PUMICE_GRAPH_INDICES_SYMBOLS_H

#include "pumice/Graph/IR/Graph.h"

namespace pumice::graph {

/// Adds a variable. A named one gets its value from an input's shape, and an unnamed one from an
/// op.
Extent addVariable(MLIRContext *context, Interval range, StringRef name = {});

/// Returns an input's open dimension, which is a multiple of `unit` within the range. It is `unit`
/// times a new variable, so the simplifier knows what divides it.
Extent addDimension(MLIRContext *context, Interval range, StringRef name, int64_t unit);

/// Changes a variable's range, and optionally sets the typical value that schedules are chosen for.
/// Existing types that use the variable keep their old bounds.
void redefineVariable(Index variable, Interval range, std::optional<int64_t> typical = {});

/// Removes a variable's name, so that it gets its value from an op and not from an input's shape.
void removeName(Index variable);

/// Returns all the variables of the compilation, in the order in which they were added.
Coordinates allVariables(MLIRContext *context);

/// Returns the symbol for min(a, b) or max(a, b), adding it if it is new. The result must never be
/// negative.
Extent findExtreme(Index a, Index b, bool isMax, Interval range);

SymbolAttr lookUpSymbol(Index symbol);

/// Adds the symbols in all index maps within `attribute` to `symbols`, in order of first use.
void collectSymbols(Attribute attribute, llvm::SetVector<Index> &symbols);
bool hasSymbols(Attribute attribute);

/// Returns the variables that `attribute` depends on, directly or through min and max symbols.
Coordinates variablesOf(Attribute attribute);

/// Returns whether the input shapes determine all the extents in `attribute`. Other extents are
/// assigned during a run, so an op that uses one must stay after the op that assigns it.
bool followsFromInputs(Attribute attribute);

/// Returns the map with each symbol renumbered to its position in `symbols`, which is how a kernel
/// refers to it.
AffineMapAttr renumberSymbols(AffineMapAttr attribute, ArrayRef<Index> symbols);

/// Copy the symbol table from the module's attribute to the dialect, and back.
void loadSymbols(ModuleOp module);
void storeSymbols(ModuleOp module);

/// Convert between extents and the affine map that stores them in the IR.
AffineMapAttr toAttr(const Extents &extents, MLIRContext *context);
Extents extentsOf(AffineMap map);
using pumice::extentsOf;

/// Returns a map with `axes` dimensions, and as many symbols as the coordinates need.
AffineMap toMap(int64_t axes, ArrayRef<Index> coordinates, MLIRContext *context);

} // namespace pumice::graph

#endif // PUMICE_GRAPH_INDICES_SYMBOLS_H
