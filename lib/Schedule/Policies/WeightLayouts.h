#ifndef PUMICE_LIB_SCHEDULE_POLICIES_WEIGHTLAYOUTS_H
#define PUMICE_LIB_SCHEDULE_POLICIES_WEIGHTLAYOUTS_H

#include "pumice/Schedule/Analysis/Workload.h"

namespace pumice::schedule {

/// Gives each weight the layout in which its first reader is fastest. Equal weights get the same.
class WeightLayouts {
public:
  explicit WeightLayouts(const CompileOptions &options) : options(options) {}

  /// Gives the group's weights the layouts that earlier readers chose, which a policy has to know.
  void recall(graph::GroupOp group) const;
  /// Lays out the group's remaining weights for its schedule, except quantized ones that no
  /// contraction reads.
  void layOut(graph::GroupOp group, const Workload &work);
  /// Lays out the quantized weights that are left. It runs after layOut() has seen all groups, so
  /// that a tied embedding table gets the layout that its matmul wants.
  void layOutTables(graph::GroupOp group);

private:
  void layOutCodes(graph::DequantizeOp op, int64_t components);
  void assign(Value weight, const Layout &wanted);

  const CompileOptions &options;
  /// The chosen layouts, by the weights' identities.
  DenseMap<Attribute, Layout> layouts;
};

} // namespace pumice::schedule

#endif // PUMICE_LIB_SCHEDULE_POLICIES_WEIGHTLAYOUTS_H
