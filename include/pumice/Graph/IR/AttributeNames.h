// The attributes that passes put on ops which do not declare them, such as functions. The graph
// dialect's verifier checks their types, and refuses any other name that starts with "graph.".

#ifndef PUMICE_GRAPH_IR_ATTRIBUTENAMES_H
#define PUMICE_GRAPH_IR_ATTRIBUTENAMES_H

#include "pumice/Support/MLIR.h"

namespace pumice::graph {

// On the module.

/// The symbol table. See Symbols.h.
constexpr StringLiteral kSymbols = "graph.symbols";

// On functions.

/// On a model that is yet to be imported, the version of ONNX's operator set.
constexpr StringLiteral kOnnxOpset = "graph.opset";
/// On a model whose states have open dimensions, two extents for each of those: its size before a
/// run, and after it.
constexpr StringLiteral kLength = "graph.length";
/// On a model with states, a StateFacts for each, by its name. See State.h.
constexpr StringLiteral kStates = "graph.states";
/// On a specialization, an extent that is 1 in the runs in which it stands in for the model, and
/// else 0.
constexpr StringLiteral kGuard = "graph.guard";
/// On a generated kernel, its schedule, for reports.
constexpr StringLiteral kSchedule = "graph.schedule";
/// On a kernel that runs once for each part of its result. See SplitDispatch.h.
constexpr StringLiteral kSplitDispatch = "graph.split_dispatch";

// On dispatches.

/// An extent, for how many times the kernel runs. The dispatch's last size is a variable that
/// counts those times from 0, and each of them may read the results that the earlier ones wrote.
constexpr StringLiteral kRepeats = "graph.repeats";

// On computations. Attributes.h reads and writes the first three.

constexpr StringLiteral kRole = "graph.role";
constexpr StringLiteral kKeepFp32 = "graph.keep_fp32";
constexpr StringLiteral kOneKernel = "graph.one_kernel";
/// The message with which a run fails if the op gives an infinity, or if its result overflows when
/// it is stored. A rewrite that is valid only for finite numbers sets it. Unlike graph.assert, the
/// check needs no tensor of its own.
constexpr StringLiteral kIfInfinite = "graph.if_infinite";
/// On a matmul of two dequantizations, the length of the blocks along K in which neither scale
/// changes. A kernel may sum each block with integer dot products, which the target has.
constexpr StringLiteral kBlockDots = "graph.block_dots";

} // namespace pumice::graph

#endif // PUMICE_GRAPH_IR_ATTRIBUTENAMES_H
