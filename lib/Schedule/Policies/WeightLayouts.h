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
  /// Lays out the others for the group's schedule, but for quantized ones that no product reads.
  void layOut(graph::GroupOp group, const Workload &work);
  /// Those come after all the groups, so that a table that is also a matrix suits the product.
  void layOutTables(graph::GroupOp group);

private:
  void layOutCodes(graph::DequantizeOp op, int64_t components);
  void assign(Value weight, const Layout &wanted);

  const CompileOptions &options;
  /// By the identities of the weights.
  DenseMap<Attribute, Layout> layouts;
};

} // namespace pumice::schedule

#endif // PUMICE_LIB_SCHEDULE_POLICIES_WEIGHTLAYOUTS_H
