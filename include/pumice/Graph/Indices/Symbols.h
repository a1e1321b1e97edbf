// The symbols in extents: whole numbers from 0 up, which the host knows when a kernel starts.
//
// The graph dialect holds their table, so that any code can ask for a range. Between passes the
// table is the module's attribute graph.symbols.

#ifndef PUMICE_GRAPH_INDICES_SYMBOLS_H
#define PUMICE_GRAPH_INDICES_SYMBOLS_H

#include "pumice/Graph/IR/Graph.h"

namespace pumice::graph {

/// A symbol that gets its value from an input's shape, if it has a name, or else from an op.
Extent addVariable(MLIRContext *context, Interval range, StringRef name = {});

/// Gives a variable another range, and perhaps a value to choose schedules for. The types that have
/// it keep their old bounds.
void redefineVariable(Index variable, Interval range, std::optional<int64_t> typical = {});

/// Removes a variable's name, so that it gets its value from an op and not from an input's shape.
void removeName(Index variable);

/// All the variables of the compilation, in the order in which they were added.
Coordinates allVariables(MLIRContext *context);

/// The symbol for the smaller or the larger of two extents, which must not be negative.
Extent findExtreme(Index a, Index b, bool isMax, Interval range);

SymbolAttr lookUpSymbol(Index symbol);

/// The symbols in the index maps within a type or an attribute, added in the order of their use.
void collectSymbols(Attribute attribute, llvm::SetVector<Index> &symbols);
bool hasSymbols(Attribute attribute);

/// The variables among those symbols, and those behind the others.
Coordinates variablesOf(Attribute attribute);

/// Whether the inputs' shapes settle the extents in a type or a map. Any other changes as a run
/// goes on, and an op that has it must stay after the op that gives it its value.
bool followsFromInputs(Attribute attribute);

/// The map with each symbol numbered by its place in `symbols`, as a kernel knows them.
AffineMapAttr renumberSymbols(AffineMapAttr attribute, ArrayRef<Index> symbols);

/// From the module's attribute to the dialect's table, and back.
void loadSymbols(ModuleOp module);
void storeSymbols(ModuleOp module);

/// The attribute that holds some extents, and those extents.
AffineMapAttr toAttr(const Extents &extents, MLIRContext *context);
Extents extentsOf(AffineMap map);
using pumice::extentsOf;

/// A map over `axes` variables and whichever symbols the coordinates have.
AffineMap toMap(int64_t axes, ArrayRef<Index> coordinates, MLIRContext *context);

} // namespace pumice::graph

#endif // PUMICE_GRAPH_INDICES_SYMBOLS_H
