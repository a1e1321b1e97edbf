#include "core/plan/PortAxes.h"

#include "core/Support.h"
#include "core/plan/Plan.h"
#include "core/plan/PlanValues.h"

namespace pumice {
namespace {

using namespace schema;

/// A longer formula would not help the user. Shared operands can double the length at each level.
constexpr size_t kMaxFormulaLength = 60;

/// An expression in Python's notation. The text is empty if it would be too long, or uses an
/// unnamed variable.
struct Formula {
  enum Precedence { Sum, Product, Atom };

  std::string text;
  Precedence precedence = Atom;

  std::string within(Precedence context) const {
    return precedence < context ? concat("(", text, ")") : text;
  }
};

Formula spellSum(const Formula &left, const Formula &right) {
  for (std::string_view minus : {"-1 * ", "-"})
    if (right.precedence != Formula::Sum && right.text.starts_with(minus))
      return {concat(left.text, " - ", right.text.substr(minus.size())), Formula::Sum};
  return {concat(left.text, " + ", right.text), Formula::Sum};
}

Formula spell(Operation operation, const Formula &left, const Formula &right) {
  auto product = [&](std::string_view sign) {
    return Formula{concat(left.within(Formula::Product), sign, right.within(Formula::Atom)),
                   Formula::Product};
  };
  switch (operation) {
  case Operation::Add:
    return spellSum(left, right);
  case Operation::Multiply:
    return product(" * ");
  case Operation::Divide:
    return product(" // ");
  case Operation::Remainder:
    return product(" % ");
  default:
    return {
        concat(operation == Operation::Min ? "min(" : "max(", left.text, ", ", right.text, ")")};
  }
}

struct Bounds {
  int64_t min = INT64_MIN;
  int64_t max = INT64_MAX;

  /// Whether no operation on two such values can wrap around.
  bool isSmall() const { return min >= INT32_MIN && max <= INT32_MAX; }
};

Bounds bound(Operation operation, Bounds left, Bounds right) {
  if (operation == Operation::Remainder)
    return {0, std::max<int64_t>(right.max, 1) - 1};
  if ((operation == Operation::Add || operation == Operation::Multiply) &&
      !(left.isSmall() && right.isSmall()))
    return {};
  // The others are monotonic in each operand, so their extremes lie at the corners.
  auto [min, max] = std::minmax({applyOperation(operation, left.min, right.min),
                                 applyOperation(operation, left.min, right.max),
                                 applyOperation(operation, left.max, right.min),
                                 applyOperation(operation, left.max, right.max)});
  return {min, max};
}

struct Summary {
  Formula formula;
  Bounds bounds;
};

Summary combine(Operation operation, const Summary &left, const Summary &right) {
  Summary summary{.bounds = bound(operation, left.bounds, right.bounds)};
  if (!left.formula.text.empty() && !right.formula.text.empty())
    summary.formula = spell(operation, left.formula, right.formula);
  if (summary.formula.text.size() > kMaxFormulaLength)
    summary.formula = {};
  return summary;
}

/// Returns the formula and the bounds of each expression up to and including `last`.
std::vector<Summary> summarize(const PlanT &plan, uint32_t last) {
  std::vector<Summary> summaries;
  for (const auto &expression : std::span(plan.expressions).first(last + size_t{1})) {
    int64_t value = expression->value;
    if (expression->operation == Operation::Constant) {
      summaries.push_back({{std::to_string(value)}, {value, value}});
    } else if (expression->operation == Operation::Variable) {
      const VariableT &variable = *plan.variables[value];
      summaries.push_back({{variable.name}, {variable.min, variable.max}});
    } else {
      summaries.push_back(combine(expression->operation, summaries[expression->left],
                                  summaries[expression->right]));
    }
  }
  return summaries;
}

} // namespace

std::vector<PortAxis> describeAxes(const PlanT &plan, const PortT &port) {
  std::vector<PortAxis> axes;
  axes.reserve(port.shape.size());
  for (int64_t size : port.shape)
    axes.push_back({"", size, size});
  if (port.extents.empty())
    return axes;

  std::vector<Summary> summaries = summarize(plan, std::ranges::max(port.extents));
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (plan.expressions[port.extents[axis]]->operation == Operation::Constant)
      continue;
    const auto &[formula, bounds] = summaries[port.extents[axis]];
    auto limit = [&](int64_t size) { return std::clamp<int64_t>(size, 0, port.shape[axis]); };
    axes[axis] = {formula.text.empty() ? concat(port.name, ".shape[", axis, "]") : formula.text,
                  limit(bounds.min), limit(bounds.max)};
    if (std::optional<uint32_t> variable = findVariable(plan, port.extents[axis]))
      axes[axis].multipleOf = plan.variables[*variable]->multipleOf;
  }
  return axes;
}

std::string describeType(const PlanT &plan, const PortT &port) {
  auto spellAxis = [](const PortAxis &axis) {
    if (axis.name.empty())
      return concat(axis.max);
    return concat(axis.name, "=", axis.min, "..", axis.max,
                  axis.multipleOf > 1 ? concat(":", axis.multipleOf) : "");
  };
  return concat(getTypeName(port.type), "[", join(describeAxes(plan, port), ", ", spellAxis), "]");
}

} // namespace pumice
