// Turns the integers that a node takes from data into extents:
//
// 1. Rebuild each integer as an expression over scalars. See Scalars.h.
// 2. Leave to the host all that it can compute: from constants, from shapes, and from the integers
//    that it has read before. So n and 2 * n cost one read-back, and stay related.
// 3. Find a bound: the graph's, or else the user's.
// 4. Read the integer back, check it against the bound, and assign it to a variable of that range.

#ifndef PUMICE_LIB_IMPORT_DATASIZES_H
#define PUMICE_LIB_IMPORT_DATASIZES_H

#include "Node.h"
#include "Scalars.h"

namespace pumice::onnx {

/// What the earlier nodes of a graph, and of the graphs around it, have found out.
struct SizeMemory {
  Scalars scalars;
  /// The scalars whose values the host has.
  DenseMap<Value, Extent> values;
  /// The scalars that were read back. A huge one is saturated.
  DenseMap<Value, Extent> reads;
  /// The exact ranges of the scalars that were tabulated.
  DenseMap<Value, Interval> ranges;
  /// The variable that holds each clamped extent.
  DenseMap<Index, Extent> variables;
};

/// Whether an input is left out, or follows from constants and shapes by integer arithmetic.
bool isKnownInput(const Node &n, size_t position);

/// The functions that read take scalars of i64.
class DataSizes {
public:
  explicit DataSizes(const Node &n);

  /// Returns the elements of a tensor as scalars. Those that depend on no data are folded.
  SmallVector<Tensor> scalarsOf(Tensor list);
  /// The same for an input that must hold integers. The scalars are of i64.
  SmallVector<Tensor> integersOf(size_t position);

  /// Returns the integer's value if the host can compute it without a further read-back.
  std::optional<Extent> known(Tensor integer);
  /// Returns the graph's bounds for the integer. Where it has none, they are about a billion.
  Interval rangeOf(Tensor integer);
  /// Whether the graph gives the integer an upper bound.
  bool hasBound(Tensor integer);

  Extent readClamped(Tensor integer, Interval range);
  /// Fails a run in which the integer is out of range. `rule` says what it must be.
  Extent readWithin(Tensor integer, Interval range, const Twine &rule);
  /// Reads the lengths of a result's axes. `ceiling` is a bound that the operator implies, but
  /// which is too loose to prefer it to the user's.
  Extents readSizes(ArrayRef<Tensor> integers, std::optional<int64_t> ceiling = {});
  /// Reads one length, which is 0 if the integer is negative.
  Extent readCount(Tensor integer);

private:
  struct Limit {
    Interval range;
    /// Whether its end is the user's.
    bool isGiven = false;
  };
  using Visited = DenseMap<Value, Value>;

  Value extract(Value tensor, int64_t position = 0);
  Value findUnknown(Value scalar, Visited &visited);
  void tabulate(Value scalar);
  std::optional<Extent> fold(graph::MapOp map);
  Interval estimate(Value scalar) const;
  Extent read(Value scalar);
  SmallVector<Limit> findLimits(ArrayRef<Tensor> integers, std::optional<int64_t> ceiling);
  Extent enforce(const Extent &size, const Limit &limit);
  Extent clamp(const Extent &value, Interval range);

  const Node &n;
  SizeMemory &memory;
  /// Keeps its floats in fp32.
  graph::Builder g;
};

/// Applies the bound that the user gave for this very node to the axes of its outputs that vary
/// with any but the `earlier` variables, such as the count of NonZero.
void limitOutputs(const Node &n, MutableArrayRef<Value> outputs, ArrayRef<Index> earlier);

/// Erases the read-backs whose variables nothing uses, and all that was computed only for them.
void eraseUnusedReads(ModuleOp module);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_DATASIZES_H
