#ifndef PUMICE_LIB_DRIVER_EXPRESSIONS_H
#define PUMICE_LIB_DRIVER_EXPRESSIONS_H

#include "pumice/Graph/Indices/Extent.h"
#include "schema/Module_generated.h"

namespace pumice {

/// Adds a table to one of a plan's lists.
template <typename T>
T &append(std::vector<std::unique_ptr<T>> &list, T table = {}) {
  return *list.emplace_back(std::make_unique<T>(std::move(table)));
}

/// Writes one entry point's extents into a plan, as the expressions and variables that the runtime
/// evaluates.
class Expressions {
public:
  Expressions(schema::PlanT &plan, MLIRContext *context) : plan(plan), context(context) {}

  uint32_t add(const Extent &extent) { return add(extent.toIndex(context)); }
  /// Returns nothing if they are all fixed.
  std::vector<uint32_t> addVarying(const Extents &extents);
  /// The plan's variable for a symbol's number.
  uint32_t variable(int64_t symbol);

private:
  uint32_t add(Index index);
  schema::ExpressionT translate(Index index);

  schema::PlanT &plan;
  MLIRContext *context;
  DenseMap<Index, uint32_t> numbers;
  DenseMap<int64_t, uint32_t> variables;
};

} // namespace pumice

#endif // PUMICE_LIB_DRIVER_EXPRESSIONS_H
