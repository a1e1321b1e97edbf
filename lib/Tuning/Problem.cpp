#include "Problem.h"

#include "pumice/Graph/IR/StructuralHash.h"

namespace pumice::tuning {
namespace {

using namespace graph;

/// The attributes of ops that enter a key. A constant's `value` does not, because it may be a
/// weight of one element. Add a new attribute only if it can change which schedule is best, and
/// only while it is absent from all the groups that earlier releases made, whose keys must stay the
/// same.
constexpr StringLiteral kKeyAttributes[] = {
    "axes",     "axis",   "before", "bits",  "bytes",        "combiner", "dilations", "fill",
    "function", "groups", "map",    "order", "signed_input", "strides",  "window"};

/// A description names no more functions than this.
constexpr size_t kMaxFunctions = 8;

/// Such as "1x[2..50]x64", where the second extent varies.
std::string describe(const Extents &extents) {
  auto describeOne = [](const Extent &extent) -> std::string {
    auto [min, max] = extent.range();
    return extent.isFixed() ? std::to_string(max) : llvm::formatv("[{0}..{1}]", min, max).str();
  };
  return extents.empty() ? "scalar" : llvm::join(llvm::map_range(extents, describeOne), "x");
}

/// Such as ", stride 2" or ", stride 2x1, dilation 3".
std::string describeSliding(auto op) {
  auto describeList = [](ArrayRef<int64_t> list) {
    return describe(llvm::all_equal(list) ? list.take_front() : list);
  };
  std::string text = ", stride " + describeList(op.getStrides());
  return product(op.getDilations()) > 1 ? text + ", dilation " + describeList(op.getDilations())
                                        : text;
}

/// Describes the op that shapes the group's kernel.
std::string describeMainOp(const schedule::Workload &work) {
  if (const std::optional<Attention> &attention = work.attention)
    return llvm::formatv("attention {0} scores, head size {1}",
                         describe(extentsOf(attention->scores)), attention->keySize());
  if (!work.reductions.empty())
    return "reduce " + describe(work.extents) + " along " + toString(work.reducedAxes);
  if (!work.anchor)
    return "elementwise " + describe(work.extents);

  Operation *op = work.anchor.getDefiningOp();
  std::string text =
      op->getName().stripDialect().str() + " " + describe(extentsOf(op->getOperand(0)));
  if (auto pool = dyn_cast<PoolOp>(op))
    return text + ", window " + describe(pool.getWindow()) + describeSliding(pool);
  text += " by " + describe(extentsOf(op->getOperand(1)));
  auto conv = dyn_cast<ConvOp>(op);
  return conv ? text + describeSliding(conv) : text;
}

/// Returns "" for an op that only moves or converts data.
StringRef nameFunction(Operation &op) {
  auto map = dyn_cast<MapOp>(op);
  if (!map)
    return isa<GatherOp, ConcatOp, QuantizeOp, DequantizeOp>(op) ? op.getName().stripDialect() : "";
  auto isZero = [](Value operand) {
    auto literal = dyn_cast_if_present<FloatAttr>(literalOf(operand));
    return literal && literal.getValue().isZero();
  };
  if (map.getFunction() == Function::Max && llvm::any_of(map.getInputs(), isZero))
    return "relu";
  return map.getFunction() == Function::Cast ? "" : stringifyEnum(map.getFunction());
}

} // namespace

Problem::Problem(GroupOp group, const schedule::Workload &work, const CompileOptions &options)
    : group(group), allowsHalfSums(options.accumulate == Precision::FP16 && work.allowsHalfSums) {
  for (Value input : group.getInputs()) {
    // A weight that several groups share may already have the layout that the first one chose.
    bool isWeight = input.getDefiningOp<WeightOp>();
    // Layout::applyTo takes a value, and the input itself must not change.
    Block scratch;
    Value copy =
        scratch.addArgument(tensorType(extentsOf(input), elementTypeOf(input)), group.getLoc());
    if (!isWeight)
      Layout::of(input).applyTo(copy);
    inputs.push_back(copy.getType());
  }
  if (!keepsFp32(group))
    storage = storageType(elementTypeOf(group), options.precision);
}

std::string keyOf(const Problem &problem) {
  GroupOp group = problem.group;
  StructuralHash hash({.onlyAttributes = kKeyAttributes});
  hash.add(std::ssize(problem.inputs));
  for (Type input : problem.inputs)
    hash.add(input);
  hash.add(*group.getBody());
  for (Value result : group.getResults()) {
    hash.add(result.getType());
    hash.add(isChecked(result) ? 1 : 0);
  }
  hash.add(problem.storage);
  hash.add(problem.allowsHalfSums ? 1 : 0);
  return hash.toHex();
}

std::string describe(const Problem &problem, const schedule::Workload &work) {
  GroupOp group = problem.group;
  llvm::SetVector<StringRef> functions;
  for (Operation &op : *group.getBody())
    if (StringRef name = nameFunction(op); !name.empty() && functions.size() < kMaxFunctions)
      functions.insert(name);
  if (llvm::any_of(group.getResults(), isChecked))
    functions.insert("check");

  std::string text = describeMainOp(work);
  llvm::raw_string_ostream stream(text);
  // An attention's functions are those of its softmax, which goes without saying.
  if (!functions.empty() && !work.attention)
    stream << ", + " << llvm::join(functions, ", ");
  stream << "; " << (problem.storage ? problem.storage : elementTypeOf(group));
  return text;
}

} // namespace pumice::tuning
