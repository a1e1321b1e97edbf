// Imports NonMaxSuppression:
//
// 1. Sort the boxes of each class by score.
// 2. Mark the boxes to keep with sort_scan.suppress.
// 3. List the marked boxes as (batch, class, box).

#include "../Formulas/Axes.h"
#include "../Formulas/Elements.h"
#include "../Formulas/Positions.h"
#include "../Formulas/SortScan.h"
#include "../Node.h"
#include "pumice/Graph/Constants/Constants.h"
#include "pumice/SortScan/SortScan.h"

namespace pumice::onnx {
namespace {

/// Returns an optional one-element input as a scalar, or null if it is omitted or empty.
Tensor setting(const Node &n, size_t position, Type type) {
  if (!n.hasInput(position) || n[position].extents().count() == 0)
    return {};
  return n.g.cast(n.scalarInput(position), type);
}

/// Converts each box to its lower corner followed by its upper corner.
Tensor cornersOf(Tensor boxes, int64_t format) {
  graph::Builder &g = boxes.getBuilder();
  Tensor a = g.slice(boxes, 2, 0, 2), b = g.slice(boxes, 2, 2, 2);
  if (format != 0 && format != 1)
    refuse("center_point_box must be 0 or 1");
  return format == 0 ? g.concat({min(a, b), max(a, b)}, 2)
                     : g.concat({a - b * 0.5, a + b * 0.5}, 2);
}

Tensor nonMaxSuppression(const Node &n) {
  graph::Builder &g = n.g;
  g.keepFp32();
  std::string complaint = "the boxes must be [batch, count, 4] and the scores [batch, classes, "
                          "count], not " +
                          shown(n[0].extents()) + " and " + shown(n[1].extents());
  if (n[0].rank() != 3 || n[1].rank() != 3 || n[0].extent(2) != 4)
    refuse(complaint);
  Extent batch = n[1].extent(0), classes = n[1].extent(1), length = n[1].extent(2);
  Extent rows = batch * classes;
  g.require(isEqual(n[0].extent(0), batch) * isEqual(n[0].extent(1), length), complaint);

  // These are the maximum number of boxes per class, the IoU threshold and the score threshold.
  Tensor most = setting(n, 2, g.i64);
  Tensor overlap = setting(n, 3, g.f32);
  Tensor lowest = setting(n, 4, g.f32);
  most = most ? max(min(most, static_cast<double>(length.bound())), 0.0) : g.scalar(g.i64, 0);
  std::optional<Extents> known = graph::sizesOf(most);
  int64_t bound = rows.bound() * (known ? known->front() : length).bound();
  if (bound == 0)
    return filled(g, {0, 3}, g.i64, 0);

  Tensor scores = asRows(g.cast(n[1], g.f32));
  Tensor ranking = sort_scan::sort(sortKeys(scores, /*descending=*/true), length).positions;
  Coordinates at = g.axes(3);
  Tensor boxes =
      g.gather(cornersOf(g.cast(n[0], g.f32), n.integer("center_point_box", 0)), {rows, length, 4},
               {floorDiv(at[0], classes), Value(g.reshape(ranking, {rows, length, 1})), at[2]});
  Tensor limits = g.broadcast(overlap ? max(overlap, 0.0) : g.scalar(g.f32, 0), {rows, length});
  if (lowest)
    limits = select(less(lowest, takeInRows(scores, ranking)), limits, -1.0);

  Tensor kept = findTrue(sort_scan::suppress(boxes, limits, g.cast(most, g.i32)), bound);
  kept = g.reshape(kept, {kept.extent(0), 1});
  auto size = [&](const Extent &extent) { return sizeAs(g, extent, g.i32); };
  Tensor row = kept / size(length), image = row / size(classes);
  Tensor box = g.take(g.reshape(ranking, {rows * length}), kept, 0);
  return g.cast(g.concat({image, row - image * size(classes), box}, 1), g.i64);
}

Rules rules() { return {{"NonMaxSuppression", nonMaxSuppression}}; }

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
