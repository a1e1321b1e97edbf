// The migration from tuning format 1, whose key was a hash of the group's text as release 0.1
// printed it. A hash cannot be inverted, so records are migrated by computing the old key of each
// group beside its new one. This file writes the old text itself, so the ops are free to change
// their syntax and to gain attributes:
//
//   func.func @main(%arg0: T) {
//     %result = graph.group(%arg0) : (T) -> T {
//     ^bb0(%arg1: tensor<8xf32>):
//       %0 = graph.map neg %arg1 : (tensor<8xf32>) -> tensor<8xf32>
//       graph.yield %0 : tensor<8xf32>
//     }
//     return
//   } 1..40 f16 half_sums
//
// The last line has the symbols' ranges, and the other fields of the Problem.

#include "Problem.h"
#include "pumice/Graph/Indices/Symbols.h"

#include "llvm/Support/xxhash.h"

namespace pumice::tuning {
namespace {

using namespace graph;

/// What followed each op's name. `%` is the next operand, `*` is all the remaining ones, and
/// `$name` is an attribute.
constexpr std::pair<StringLiteral, StringLiteral> kSyntax[] = {
    {"map", "$function *"},
    {"reshape", "%"},
    {"broadcast", "%"},
    {"transpose", "% $order"},
    {"view", "% at $map"},
    {"index", "$map"},
    {"concat", "* along $axis"},
    {"gather", "% at $map with[*] along $axes"},
    {"reduce", "$combiner % along $axes"},
    {"pool", "$combiner % window $window strides $strides dilations $dilations before $before"},
    {"conv", "* strides $strides dilations $dilations before $before"},
    {"matmul", "*"},
    {"quantize", "* bits $bits along $axis groups $groups"},
    {"dequantize", "* bits $bits along $axis groups $groups"}};

class Printer {
public:
  /// Returns false if the group has an op that format 1 did not know.
  bool print(const Problem &problem) {
    GroupOp group = problem.group;
    Block &body = *group.getBody();
    // Symbols were numbered in this order.
    for (Operation &op : body) {
      if (Attribute map = op.getAttr("map"))
        collectSymbols(map, symbols);
      noteSymbols(op.getResultTypes());
    }
    noteSymbols(group.getResultTypes());
    noteSymbols(body.getArgumentTypes());

    SmallVector<std::string> outer, declaredOuter, declaredInner;
    for (auto [number, argument] : llvm::enumerate(body.getArguments())) {
      outer.push_back("%arg" + std::to_string(number));
      names[argument] = "%arg" + std::to_string(body.getNumArguments() + number);
      declaredOuter.push_back(outer.back() + ": " + textOf(problem.inputs[number]));
      declaredInner.push_back(names[argument] + ": " + textOf(argument.getType()));
    }
    size_t others = group.getNumResults() - 1;
    out << "func.func @main(" << join(declaredOuter) << ") {\n  %result"
        << (others > 0 ? ", %others" : "") << (others > 1 ? ":" + std::to_string(others) : "")
        << " = graph.group(" << join(outer) << ")";
    printTypes(problem.inputs, group.getResultTypes());
    out << " {\n" << (outer.empty() ? "" : "  ^bb0(" + join(declaredInner) + "):\n");
    for (auto [number, op] : llvm::enumerate(body.without_terminator())) {
      names[op.getResult(0)] = "%" + std::to_string(number);
      if (!printOp(op))
        return false;
    }
    out << "    graph.yield " << namesOf(group.getRoots()) << " : "
        << textOf(group.getRoots().getTypes()) << "\n  }\n  return\n}";

    for (Index symbol : symbols)
      out << " " << lookUpSymbol(symbol).getMin() << ".." << lookUpSymbol(symbol).getMax();
    if (problem.storage)
      out << " " << problem.storage;
    out << (problem.allowsHalfSums ? " half_sums" : "");
    return true;
  }

  std::string text;

private:
  bool printOp(Operation &op) {
    out << "    " << names[op.getResult(0)] << " = " << op.getName() << " ";
    if (auto constant = dyn_cast<ConstantOp>(op)) {
      out << mlir::Builder(&op).getZeroAttr(constant.getType()) << "\n";
      return true;
    }
    const auto *syntax =
        std::ranges::find(kSyntax, op.getName().stripDialect(),
                          [](const auto &entry) -> StringRef { return entry.first; });
    if (syntax == std::end(kSyntax))
      return false;
    OperandRange operands = op.getOperands();
    for (StringRef rest = syntax->second; !rest.empty();) {
      if (rest.consume_front("%")) {
        out << names[operands.front()];
        operands = operands.drop_front();
      } else if (rest.consume_front("*")) {
        out << namesOf(operands);
      } else if (rest.consume_front("$")) {
        StringRef name = rest.take_while(llvm::isAlpha);
        printAttribute(name, op.getAttr(name));
        rest = rest.drop_front(name.size());
      } else {
        out << rest.front();
        rest = rest.drop_front();
      }
    }
    if (Attribute fill = op.getAttr("fill"))
      out << " else(" << fill << ")";
    if (op.hasAttr("bytes"))
      out << (op.hasAttr("signed_input") ? " {bytes, signed_input}" : " {bytes}");
    printTypes(op.getOperandTypes(), op.getResultTypes());
    out << "\n";
    return true;
  }

  void printAttribute(StringRef name, Attribute attribute) {
    if (name == "function" || name == "combiner")
      out << stringifyEnum(cast<FunctionAttr>(attribute).getValue());
    else if (auto number = dyn_cast<IntegerAttr>(attribute))
      out << number.getValue().getSExtValue();
    else if (auto list = dyn_cast<DenseI64ArrayAttr>(attribute))
      out << toString(list);
    else
      out << renumberSymbols(cast<AffineMapAttr>(attribute), symbols.getArrayRef());
  }

  void printTypes(TypeRange operands, TypeRange results) {
    out << " : (" << textOf(operands) << ") -> "
        << (results.size() == 1 ? textOf(results) : "(" + textOf(results) + ")");
  }

  void noteSymbols(TypeRange types) {
    for (Type type : types)
      collectSymbols(TypeAttr::get(type), symbols);
  }

  std::string textOf(TypeRange types) {
    std::string list;
    llvm::raw_string_ostream stream(list);
    llvm::interleaveComma(types, stream, [&](Type type) {
      stream << type.replace(
          [&](AffineMapAttr map) { return renumberSymbols(map, symbols.getArrayRef()); });
    });
    return list;
  }

  std::string namesOf(ValueRange values) {
    return join(llvm::map_to_vector(values, [&](Value value) { return names.at(value); }));
  }

  static std::string join(ArrayRef<std::string> parts) { return llvm::join(parts, ", "); }

  llvm::raw_string_ostream out{text};
  DenseMap<Value, std::string> names;
  llvm::SetVector<Index> symbols;
};

} // namespace

std::optional<std::string> format1KeyOf(const Problem &problem) {
  // Groups with a run-time check were not tuned.
  Printer printer;
  if (llvm::any_of(problem.group->getResults(), isChecked) || !printer.print(problem))
    return std::nullopt;
  return llvm::utohexstr(llvm::xxh3_64bits(printer.text), /*LowerCase=*/true, /*Width=*/16);
}

} // namespace pumice::tuning
