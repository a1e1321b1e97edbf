// Arithmetic, comparisons, logic and conversions.

#include "../Formulas/Elements.h"
#include "../Node.h"

namespace pumice::onnx {
namespace {

auto direct(Function function) {
  return [=](const Node &n) { return n.g.map(function, n.inputs()); };
}

auto swapped(Function function) {
  return [=](const Node &n) { return n.g.map(function, {n[1], n[0]}); };
}

/// Combines any number of inputs from the left.
Tensor fold(const Node &n, Function function) {
  return n.g.map(function, n.inputs(), n[0].element());
}

Tensor total(const Node &n) { return fold(n, Function::Add); }

/// The graph's max and min already propagate NaN. The explicit test stays because released tuning
/// keys hash this form.
auto extreme(Function function) {
  return [=](const Node &n) {
    Tensor result = n[0];
    if (!result.isFloat())
      return fold(n, function);
    for (size_t position : llvm::seq<size_t>(1, n.inputCount())) {
      auto [a, b] = broadcastTogether(result, n[position]);
      result = select(max(isNaN(a), isNaN(b)), kNaN, n.g.map(function, {a, b}));
    }
    return result;
  };
}

Tensor sign(const Node &n) {
  Tensor x = n[0], capped = select(less(0.0, x), 1.0, x);
  return x.element().isUnsignedInteger() ? capped : select(less(x, 0.0), -1.0, capped);
}

Tensor isInf(const Node &n) {
  Tensor found = isInfinite(n[0]);
  if (!n.flag("detect_negative", true))
    found = min(found, less(0.0, n[0]));
  if (!n.flag("detect_positive", true))
    found = min(found, less(n[0], 0.0));
  return found;
}

Tensor bitShift(const Node &n) {
  StringRef direction = n.string("direction", "");
  if (direction != "LEFT" && direction != "RIGHT")
    refuse("'direction' must be 'LEFT' or 'RIGHT', not '" + direction + "'");
  return n.g.map(direction == "LEFT" ? Function::ShiftLeft : Function::ShiftRight, n.inputs());
}

Tensor bitwiseNot(const Node &n) {
  return n.g.map(Function::BitXor, {n[0], n.g.cast(n.g.integer(-1), n[0].element())});
}

Tensor castTo(const Node &n) {
  if (n.integer("to") == kFloat64)
    n.g.keepFp32();
  return n.g.cast(n[0], n.type("to"));
}

Tensor bitCast(const Node &n) {
  Type from = n[0].element(), to = n.type("to");
  n.g.keepFp32();
  // A boolean is a byte that holds 0 or 1.
  if ((from.isInteger(1) && to.isInteger(8)) || (from.isInteger(8) && to.isInteger(1)))
    return n.g.cast(n[0], to);
  return n.g.bitcast(n[0], to);
}

Tensor clip(const Node &n) {
  Tensor x = n[0];
  for (auto [position, name, function] :
       {std::tuple(1, "min", Function::Max), std::tuple(2, "max", Function::Min)}) {
    if (n.hasInput(position))
      x = graph::apply(function, {x, n[position]});
    else if (n.attribute<FloatAttr>(name))
      x = graph::apply(function, {x, n.real(name, 0)});
  }
  return x;
}

Rules rules() {
  return {
      {"Abs", direct(Function::Abs)},
      {"Add", direct(Function::Add)},
      {"And", direct(Function::Min)},
      {"BitCast", bitCast},
      {"BitShift", bitShift},
      {"BitwiseAnd", direct(Function::BitAnd)},
      {"BitwiseNot", bitwiseNot},
      {"BitwiseOr", direct(Function::BitOr)},
      {"BitwiseXor", direct(Function::BitXor)},
      {"Cast", castTo},
      {"CastLike", [](const Node &n) { return n.g.cast(n[0], n[1].element()); }},
      {"Ceil", [](const Node &n) { return -floor(-n[0]); }},
      {"Clip", clip},
      {"Div", direct(Function::Div)},
      {"Equal", direct(Function::Equal)},
      {"Erf", direct(Function::Erf)},
      {"Exp", direct(Function::Exp)},
      {"Floor", direct(Function::Floor)},
      {"Greater", swapped(Function::Less)},
      {"GreaterOrEqual", swapped(Function::LessEqual)},
      {"IsInf", isInf},
      {"IsNaN", [](const Node &n) { return isNaN(n[0]); }},
      {"Less", direct(Function::Less)},
      {"LessOrEqual", direct(Function::LessEqual)},
      {"Log", direct(Function::Log)},
      {"Max", extreme(Function::Max)},
      {"Mean", [](const Node &n) { return total(n) / static_cast<double>(n.inputCount()); }},
      {"Min", extreme(Function::Min)},
      {"Mul", direct(Function::Mul)},
      {"Neg", direct(Function::Neg)},
      {"Not", [](const Node &n) { return logicalNot(n[0]); }},
      {"Or", direct(Function::Max)},
      {"Reciprocal", [](const Node &n) { return 1.0 / n[0]; }},
      {"Round", direct(Function::Round)},
      {"Sign", sign},
      {"Sqrt", direct(Function::Sqrt)},
      {"Sub", direct(Function::Sub)},
      {"Sum", total},
      {"Where", direct(Function::Select)},
      {"Xor", [](const Node &n) { return logicalNot(equal(n[0], n[1])); }},
  };
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
