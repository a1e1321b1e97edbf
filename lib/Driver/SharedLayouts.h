#ifndef PUMICE_LIB_DRIVER_SHAREDLAYOUTS_H
#define PUMICE_LIB_DRIVER_SHAREDLAYOUTS_H

#include "EqualWeights.h"
#include "pumice/State/State.h"

namespace pumice {

/// Gives equal weights one layout, in all the entry points and plans that it schedules.
///
/// Weights that are to be stored in different types or scopes, by their entry points' options or
/// to be safe in fp16, keep layouts of their own.
class SharedLayouts {
public:
  /// Has `chooseSchedules` run on each entry point of one plan.
  ///
  /// 1. The entry points choose in turn, beginning with those that have a decode specialization,
  ///    whose speed depends most on the layouts. Each is first given the layouts that earlier
  ///    products and convolutions chose.
  /// 2. A weight that no product or convolution reads, such as an embedding table, then takes the
  ///    layout of its class. The kernels that read it work with any layout.
  void schedule(ArrayRef<graph::EntryModule> entries, EqualWeights &classes,
                function_ref<void(const graph::EntryModule &)> chooseSchedules);

private:
  /// Equal for the weights that can have one layout: their class, their storage type, and 1 for
  /// buffers.
  using Key = std::tuple<int64_t, Type, int>;
  /// A weight that is waiting for its layout.
  struct Member {
    Value weight;
    EqualWeights::Match match;
    Key key;
  };

  static SmallVector<Member> findMembers(const graph::EntryModule &entry, EqualWeights &classes);
  /// Makes the weight's layout that of its class, unless the class has one.
  void offer(const Member &member);
  /// Gives the weight the layout of its class, if that has one.
  void adopt(const Member &member) const;

  /// The layout of each class, in the axes of its first weight.
  DenseMap<Key, graph::LayoutAttr> layouts;
};

} // namespace pumice

#endif // PUMICE_LIB_DRIVER_SHAREDLAYOUTS_H
