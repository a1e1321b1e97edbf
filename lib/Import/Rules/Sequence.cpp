// Sequences and optional values. They exist only during import, so a sequence's length and all
// positions in it must be known at compile time.

#include "../Formulas/Axes.h"
#include "../Importer.h"

namespace pumice::onnx {
namespace {

/// Limits a sequence's length, because each element becomes a tensor of its own.
constexpr int64_t kMaxLength = 4096;

Outputs placeholder(const Node &n, StringRef kind, ArrayRef<Value> operands = {}) {
  RewriterBase &rewriter = n.g.getRewriter();
  return {rewriter
              .create<graph::OnnxOp>(n.g.getLocation(), TypeRange(rewriter.getNoneType()), kind,
                                     operands, nullptr, /*graphsCount=*/0)
              .getResult(0)};
}

Outputs sequenceOf(const Node &n, ArrayRef<Value> tensors) {
  return placeholder(n, kSequence, tensors);
}

bool isPresent(const Node &n) { return n.inputCount() > 0 && !isOfKind(n.operand(0), kAbsent); }

Value operand(const Node &n) {
  if (!isPresent(n))
    refuse("input 0 is missing");
  return n.operand(0);
}

Values tensorsOf(const Node &n) {
  if (!isOfKind(operand(n), kSequence))
    refuse("input 0 must be a sequence");
  return Values(n.operand(0).getDefiningOp()->getOperands());
}

/// Reads a position in [0, places) from an input. A negative one counts from the end of the
/// sequence, and the default is places - 1.
int64_t positionOf(const Node &n, size_t input, int64_t length, int64_t places) {
  Shape given = n.hasInput(input) ? n.integerInput(input) : Shape{places - 1};
  if (given.size() != 1 || given[0] < -length || given[0] >= places || places == 0)
    refuse("there is no position " + toString(given) + " in a sequence of " + Twine(length));
  return given[0] < 0 ? given[0] + length : given[0];
}

Outputs at(const Node &n) {
  Values tensors = tensorsOf(n);
  return {tensors[positionOf(n, 1, std::ssize(tensors), std::ssize(tensors))]};
}

Outputs insert(const Node &n) {
  Values tensors = tensorsOf(n);
  tensors.insert(tensors.begin() + positionOf(n, 2, std::ssize(tensors), std::ssize(tensors) + 1),
                 n[1]);
  return sequenceOf(n, tensors);
}

Outputs erase(const Node &n) {
  Values tensors = tensorsOf(n);
  tensors.erase(tensors.begin() + positionOf(n, 1, std::ssize(tensors), std::ssize(tensors)));
  return sequenceOf(n, tensors);
}

Extents partsOf(const Node &n, const Extent &total) {
  if (n.hasInput(1) && n[1].rank() > 0)
    return n.sizesInput(1);
  Extent size = n.hasInput(1) ? n.sizesInput(1)[0] : 1;
  if (size.bound() < 1)
    refuse("'split' must be positive");
  int64_t count = fixed(ceilDiv(total, size), "a number of parts");
  if (count > kMaxLength)
    unsupported("into more than " + Twine(kMaxLength) + " parts");
  Extents parts;
  for (int64_t part : llvm::seq(count))
    parts.push_back(min(size, total - size * part));
  return parts;
}

Outputs split(const Node &n) {
  int64_t axis = normalizeAxis(n.integer("axis", 0), n[0].rank());
  bool squeezes = !n.hasInput(1) && !n.flag("keepdims", true);
  Values tensors;
  Extent start = 0;
  for (const Extent &size : partsOf(n, n[0].extent(axis))) {
    tensors.push_back(squeezes ? rowOf(n[0], axis, start) : n.g.slice(n[0], axis, start, size));
    start = start + size;
  }
  n.g.require(isEqual(start, n[0].extent(axis)), "the parts do not add up to the axis");
  return sequenceOf(n, tensors);
}

Tensor concat(const Node &n) {
  Values tensors = tensorsOf(n);
  if (tensors.empty())
    refuse("the sequence is empty");
  bool stacks = n.flag("new_axis");
  int64_t rank = rankOf(tensors[0]);
  int64_t axis = normalizeAxis(n.integer("axis"), rank + (stacks ? 1 : 0));
  for (Value &tensor : tensors) {
    Extents extents = extentsOf(tensor);
    if (rankOf(tensor) != rank)
      refuse("the sequence's tensors differ in rank");
    if (stacks)
      extents.insert(extents.begin() + axis, 1);
    tensor = n.g.reshape(tensor, extents);
  }
  return n.g.concat(tensors, axis);
}

Outputs map(const Node &n) {
  size_t length = tensorsOf(n).size();
  SmallVector<Values> mapped(n.outputCount());
  for (size_t item : llvm::seq(length)) {
    Values inputs;
    for (size_t position : llvm::seq(n.inputCount())) {
      Value input = n.operand(position);
      bool isSequence = isOfKind(input, kSequence);
      if (isSequence && input.getDefiningOp()->getNumOperands() != length)
        refuse("the sequences differ in length");
      inputs.push_back(isSequence ? input.getDefiningOp()->getOperand(item) : input);
    }
    for (auto [tensors, output] : llvm::zip(mapped, n.inlineGraph("body", inputs, item)))
      tensors.push_back(output);
  }
  return Outputs(llvm::map_range(mapped, [&](const Values &all) { return sequenceOf(n, all)[0]; }));
}

Rules rules() {
  return {
      {"ConcatFromSequence", concat},
      {"Optional",
       [](const Node &n) { return isPresent(n) ? Outputs{operand(n)} : placeholder(n, kAbsent); }},
      {"OptionalGetElement", [](const Node &n) { return Outputs{operand(n)}; }},
      {"OptionalHasElement", [](const Node &n) { return n.g.scalar(n.g.i1, isPresent(n)); }},
      {"SequenceAt", at},
      {"SequenceConstruct", [](const Node &n) { return sequenceOf(n, n.inputs()); }},
      {"SequenceEmpty", [](const Node &n) { return sequenceOf(n, {}); }},
      {"SequenceErase", erase},
      {"SequenceInsert", insert},
      {"SequenceLength", [](const Node &n) { return n.g.integer(std::ssize(tensorsOf(n))); }},
      {"SequenceMap", map},
      {"SplitToSequence", split},
  };
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
