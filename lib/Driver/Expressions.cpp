#include "Expressions.h"

#include "pumice/Graph/Indices/RandomKey.h"

namespace pumice {
namespace {

schema::Operation operationOf(AffineExprKind kind) {
  switch (kind) {
  case AffineExprKind::Add:
    return schema::Operation::Add;
  case AffineExprKind::Mul:
    return schema::Operation::Multiply;
  case AffineExprKind::Mod:
    return schema::Operation::Remainder;
  default:
    return schema::Operation::Divide;
  }
}

} // namespace

std::vector<uint32_t> Expressions::addVarying(const Extents &extents) {
  std::vector<uint32_t> all;
  if (!extents.areFixed())
    for (const Extent &extent : extents)
      all.push_back(add(extent));
  return all;
}

uint32_t Expressions::variable(int64_t symbol) {
  auto [entry, isNew] = variables.try_emplace(symbol, plan.variables.size());
  if (isNew) {
    graph::SymbolAttr facts = graph::lookUpSymbol(getAffineSymbolExpr(symbol, context));
    schema::VariableT &added = append(plan.variables);
    added.keyWord = graph::keyWordOf(facts);
    added.name = facts.getName() && !added.keyWord ? facts.getName().str() : "";
    added.multipleOf = facts.getUnit().value_or(1);
    added.min = facts.getMin() * added.multipleOf;
    added.max = facts.getMax() * added.multipleOf;
  }
  return entry->second;
}

uint32_t Expressions::add(Index index) {
  if (!numbers.contains(index)) {
    // Its operands go first.
    append(plan.expressions, translate(index));
    numbers[index] = plan.expressions.size() - 1;
  }
  return numbers.at(index);
}

schema::ExpressionT Expressions::translate(Index index) {
  auto of = [&](schema::Operation operation, Index left, Index right) {
    return schema::ExpressionT{.operation = operation, .left = add(left), .right = add(right)};
  };
  using enum schema::Operation;
  if (std::optional<int64_t> value = constantOf(index))
    return {.operation = Constant, .value = *value};
  if (auto symbol = dyn_cast<AffineSymbolExpr>(index)) {
    graph::SymbolAttr facts = graph::lookUpSymbol(index);
    AffineMapAttr both = facts.getSmallest() ? facts.getSmallest() : facts.getLargest();
    // The plan's variable is the dimension itself, and the symbol counts its multiples.
    if (std::optional<int64_t> unit = facts.getUnit())
      return of(Divide, index * *unit, getAffineConstantExpr(*unit, context));
    if (!both)
      return {.operation = Variable, .value = variable(symbol.getPosition())};
    return of(facts.getSmallest() ? Min : Max, both.getValue().getResult(0),
              both.getValue().getResult(1));
  }
  auto binary = cast<AffineBinaryOpExpr>(index);
  if (auto symbol = dyn_cast<AffineSymbolExpr>(binary.getLHS());
      symbol && index.getKind() == AffineExprKind::Mul) {
    std::optional<int64_t> unit = graph::lookUpSymbol(symbol).getUnit();
    std::optional<int64_t> factor = constantOf(binary.getRHS());
    if (unit && factor == unit)
      return {.operation = Variable, .value = variable(symbol.getPosition())};
    if (unit && factor && *factor % *unit == 0)
      return of(Multiply, symbol * *unit, getAffineConstantExpr(*factor / *unit, context));
  }
  return of(operationOf(index.getKind()), binary.getLHS(), binary.getRHS());
}

} // namespace pumice
