#ifndef PUMICE_SCHEDULE_ANALYSIS_WORKLOAD_H
#define PUMICE_SCHEDULE_ANALYSIS_WORKLOAD_H

#include "pumice/Graph/Analysis/Attention.h"
#include "pumice/Graph/Placement/Placement.h"
#include "pumice/Schedule/Schedule.h"

namespace pumice::schedule {

/// The widest load, and a texel of f32.
constexpr int64_t kVectorBytes = 16;

/// An anchor seen as a batch of matrix products. A convolution's rows are its pixels.
struct Product {
  /// Axes of the result. The component axis is the columns.
  Shape batchAxes, rowAxes;
  int64_t batches, rows, columns;
  /// The reduction's extents, the innermost rounded up to whole texels.
  Shape depth;

  /// The result's coordinates, from those along the batch axes and along the row axes.
  Coordinates resultAt(ArrayRef<Index> batch, ArrayRef<Index> row, Index column) const;
};

/// What policies and generators need to know of a group.
struct Workload {
  /// Which numbers stand for extents that vary. A generator must provide for the bounds, while a
  /// policy does better to choose for sizes that are likelier to come.
  enum class Sizes { Bounds, Typical };

  Workload(graph::GroupOp group, Sizes sizes);

  MLIRContext *context;
  Extents resultExtents;
  /// The result's, or those of the tensor that is reduced or gated to it, and their numbers.
  Extents extents;
  Shape domain;
  int64_t componentAxis;

  /// The result of the group's convolution, matrix product or pooling, if it has one.
  Value anchor;
  graph::Definition definition;
  /// The numbers for the extents of its reduction.
  Shape reduction;
  std::optional<Product> product;
  /// Whether it is a product of floats that nothing keeps from being stored in fp16.
  bool multipliesHalves = false;

  /// A group that holds one has no `anchor` and no `reductions`.
  std::optional<graph::Attention> attention;

  /// The reductions and products before the anchor, from which its left operand is computed.
  SmallVector<graph::Computation> stages;

  /// They all reduce the same axes.
  SmallVector<graph::ReduceOp> reductions;
  Shape reducedAxes;

  /// The domain, with the component axis counted in texels.
  Extents texelExtents;
  Shape texels;
  /// The axis along which a thread's tile has rows, or -1.
  int64_t rowAxis = -1;

  int64_t texelsAcross() const { return componentAxis < 0 ? 1 : texels[componentAxis]; }
  /// One of the anchor's, from behind any views.
  Value operand(size_t number) const;
  bool reducesComponents() const { return llvm::is_contained(reducedAxes, componentAxis); }
  /// The texels in each reduced row.
  int64_t rowLength() const;
  /// Whether every reduction is on floats, as those of split tiles and of subgroups must be.
  bool reducesFloats() const;
  /// Whether every reduction computes on 32 bits, which threads can share.
  bool reducesWords() const;
};

/// Whether the group is a product of floats over one axis of a fixed length, and so has no window.
bool hasPlainDepth(const Workload &work);

/// Whether it is such a product of a few rows by weights.
bool isVectorProduct(const Workload &work);

/// Whether the right operand of the group's product is a dequantization.
bool isQuantized(const Workload &work);

/// The terms in 16 bytes of the right operand. The precision matters only before it has a layout.
int64_t termsPerLoad(const Workload &work, Precision precision = Precision::Model);

/// The axis along which a team takes its rows: the queries, or with one of them the heads.
size_t teamAxisOf(const graph::Attention &attention);

/// The numbers for `Sizes::Typical`.
Shape typicalSizes(const Extents &extents, MLIRContext *context);

/// The entries of a list for the given axes.
template <typename List>
List along(ArrayRef<int64_t> axes, const List &all) {
  List some;
  for (int64_t axis : axes)
    some.push_back(all[axis]);
  return some;
}

} // namespace pumice::schedule

#endif // PUMICE_SCHEDULE_ANALYSIS_WORKLOAD_H
