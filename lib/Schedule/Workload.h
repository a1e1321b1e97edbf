#ifndef PUMICE_LIB_SCHEDULE_WORKLOAD_H
#define PUMICE_LIB_SCHEDULE_WORKLOAD_H

#include "pumice/Graph/Placement.h"
#include "pumice/Schedule/Schedule.h"

namespace pumice::schedule {

/// An anchor seen as a batch of matrix products. A convolution's rows are its pixels.
struct Product {
  /// Axes of the result. The lane axis is the columns.
  Shape batchAxes, rowAxes;
  int64_t batches, rows, columns;
  /// The reduction's extents, the innermost rounded up to whole texels.
  Shape depth;
};

/// What policies and generators need to know of a group.
struct Workload {
  /// Which numbers stand for extents that vary. A generator must provide for the bounds, while a
  /// policy does better to choose for sizes that are likelier to come.
  enum class Sizes { Bounds, Typical };

  Workload(graph::GroupOp group, Sizes sizes);

  MLIRContext *context;
  Extents resultExtents;
  /// The result's, or with reductions those of the tensor that they reduce, and their numbers.
  Extents extents;
  Shape domain;
  int64_t laneAxis;

  /// The result of the group's convolution, matrix product or pooling, if it has one.
  Value anchor;
  graph::Definition definition;
  /// The numbers for the extents of its reduction.
  Shape reduction;
  std::optional<Product> product;
  /// Whether it is a product of floats that nothing keeps from being stored in fp16.
  bool multipliesHalves = false;

  /// They all reduce the same axes.
  SmallVector<graph::ReduceOp> reductions;
  Shape reducedAxes;

  /// The domain, with the lane axis counted in texels.
  Extents texelExtents;
  Shape texels;
  /// The axis along which a thread's tile has rows, or -1.
  int64_t rowAxis = -1;

  int64_t texelsAcross() const { return laneAxis < 0 ? 1 : texels[laneAxis]; }
  bool reducesLanes() const { return llvm::is_contained(reducedAxes, laneAxis); }
  /// The texels in each reduced row.
  int64_t rowLength() const;
  /// Whether every reduction is on floats, as those of split tiles and of subgroups must be.
  bool reducesFloats() const;
  /// Whether every reduction computes on 32 bits, which threads can share.
  bool reducesWords() const;
};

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

#endif // PUMICE_LIB_SCHEDULE_WORKLOAD_H
