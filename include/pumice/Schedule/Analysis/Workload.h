#ifndef PUMICE_SCHEDULE_ANALYSIS_WORKLOAD_H
#define PUMICE_SCHEDULE_ANALYSIS_WORKLOAD_H

#include "pumice/Graph/Analysis/Attention.h"
#include "pumice/Graph/Placement/Placement.h"
#include "pumice/Schedule/Analysis/Contraction.h"
#include "pumice/Schedule/Schedule.h"

namespace pumice::schedule {

/// The size of the widest load, which is a vec4 of f32.
constexpr int64_t kVectorBytes = 16;

/// The most rows of a matrix-vector product. With more, the multiply-adds take longer than the
/// weights, and tiles or matrices win.
constexpr int64_t kMaxVectorRows = 4;

/// What policies and generators need to know of a group.
struct Workload {
  /// Which numbers stand for sizes that vary. A generator must provide for the upper bounds, while
  /// a policy does better to choose for the sizes that are likely to come.
  enum class Sizes { Bounds, Typical };

  Workload(graph::GroupOp group, Sizes sizes);

  MLIRContext *context;
  Extents resultExtents;
  /// The iteration space, without any reduction axes of the anchor: the extents of the anchor's
  /// result, of the reductions' input, or else of the group's result. `domain` has them as numbers.
  Extents extents;
  Shape domain;
  int64_t componentAxis;

  /// The result of the group's contraction or pooling, or null.
  Value anchor;
  graph::Definition definition;
  /// The extents of the anchor's reduction, as numbers.
  Shape reduction;
  /// It is absent for a pooling, and for a depthwise convolution.
  std::optional<Contraction> contraction;
  /// Whether `accumulate="fp16"` may apply: nothing keeps the operands or the result in f32.
  bool allowsHalfSums = false;

  /// A group of the kind attention has no `anchor` and no `reductions`.
  std::optional<graph::Attention> attention;
  graph::GroupOp group;

  /// The reductions and contractions that come before the anchor, and compute its left operand.
  SmallVector<graph::Computation> prologue;

  /// The reductions of a reduction group. They all reduce the same axes.
  SmallVector<graph::ReduceOp> reductions;
  Shape reducedAxes;

  /// The iteration space, with the component axis counted in vec4s.
  Extents vec4Extents;
  Shape vec4s;
  /// The axis along which a thread's tile has rows, or -1.
  int64_t rowAxis = -1;

  int64_t vec4sAcross() const { return componentAxis < 0 ? 1 : vec4s[componentAxis]; }
  /// Returns an operand of the anchor, from behind any views.
  Value operand(size_t number) const;
  /// Whether the elements of a contraction's left (0) or right (1) operand are contiguous along K.
  bool isAlongK(size_t operand) const;
  bool reducesComponents() const { return llvm::is_contained(reducedAxes, componentAxis); }
  /// Returns the number of vec4s in each reduced row.
  int64_t rowLength() const;
  /// Whether every reduction is on floats, as those of split tiles and of subgroups must be.
  bool reducesFloats() const;
  /// Whether every reduction computes on 32 bits, which threads can share.
  bool reducesWords() const;
};

/// Whether the group is a contraction of floats whose K is one axis of a fixed length. That rules
/// out a sliding window. It must also have only one group of channels.
bool hasFixedK(const Workload &work);

/// Whether the group is a matrix-vector product: it has a fixed K, at most a few rows, and weights
/// as its right operand.
bool isVectorProduct(const Workload &work);

/// Whether the anchor's right operand is a dequantization.
bool isQuantized(const Workload &work);

/// Returns how many elements of the right operand one 16-byte load holds. The precision matters
/// only before that operand has a layout.
int64_t elementsPerLoad(const Workload &work, Precision precision = Precision::Model);

/// On the function for a class of sizes, two extents: its rows, and the most that its guard admits.
constexpr StringLiteral kMostRows = "schedule.most_rows";

/// Returns the shape of the partial results of a group with `splits`. The first axis is the split,
/// and the others are those of the anchor's result. A row of an attention starts with a vec4 of its
/// softmax's statistics. A class of few rows has room for only those, and so can afford more
/// splits.
Shape partialShape(const Workload &work, int64_t splits);
Layout partialLayout(const Workload &work, int64_t splits);

/// Returns the axis along which a team takes its rows: the queries, or the heads if there is one
/// query.
size_t teamAxisOf(const graph::Attention &attention);

/// Whether each so many neighbouring `rows` along an axis of the scores see the same keys and
/// values. Queries always do, and heads do in grouped-query attention.
bool sharesKeys(const graph::Attention &attention, size_t axis, int64_t rows);
/// Returns how many heads `attention_subgroups` interleaves in the rows of its tiles. That number
/// divides the last batch axis.
int64_t countInterleavedHeads(const graph::Attention &attention);

/// Returns the numbers that `Sizes::Typical` gives these extents.
Shape typicalSizes(const Extents &extents, MLIRContext *context);

} // namespace pumice::schedule

#endif // PUMICE_SCHEDULE_ANALYSIS_WORKLOAD_H
