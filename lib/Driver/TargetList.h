#ifndef PUMICE_LIB_DRIVER_TARGETLIST_H
#define PUMICE_LIB_DRIVER_TARGETLIST_H

#include "pumice/Compiler.h"
#include "pumice/State/State.h"

namespace pumice {

/// An entry in the list of targets that the compiler works through.
struct ListedTarget : PlanTarget {
  /// Where the IR after each pass goes. It may be empty.
  std::filesystem::path dumpFolder;
  /// A target that borrows adds no weights to the module. It starts from the graph as the target
  /// before it rewrote that, and reads each weight as that target packed it.
  bool borrowsWeights = false;
  enum class Plan { Always, IfLarge, Never } plan = Plan::Always;
};

/// Returns the user's targets, with one for desktop GPUs after each portable one. A phone is busy
/// with 3,000 threads and a desktop GPU needs ten times as many, so no one plan serves both.
///
/// `verify` needs the results of one plan's dispatches. So with `expose` there is no second plan,
/// and a portable target of the family Desktop stands for that plan alone.
std::vector<ListedTarget> listTargets(ArrayRef<PlanTarget> targets, const CompileOptions &options);

/// Whether the model has so much work that a plan of its own would make a desktop GPU faster.
bool isLarge(const graph::EntryModule &entry);

} // namespace pumice

#endif // PUMICE_LIB_DRIVER_TARGETLIST_H
