// A trial is a model with just one group, whose operands have the same layouts as in the real
// model:
//
//   @main(%x, %w) { graph.group(%x, %w) }
//     ->  @main() { %x = graph.group(noise);  %w = graph.weight { noise }
//                   return flatten(graph.group(%x, %w) schedule(...)) }
//
// Activations are filled on the device, so the module is no larger than the group's weights.

#include "pumice/Tuning/Trial.h"

#include "Problem.h"
#include "pumice/Graph/IR/Groups.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Schedule/Analysis/Workload.h"

#include <random>

namespace pumice::tuning {
namespace {

using namespace graph;

/// The data repeat after this many elements. It is a prime, so that no stride is a multiple of it.
constexpr int64_t kPeriod = 4093;

bool reads(Value value, Value source) {
  Operation *op = value.getDefiningOp();
  return value == source || (op && llvm::any_of(op->getOperands(), [&](Value operand) {
                               return reads(operand, source);
                             }));
}

/// Makes the random data of one operand. No element is zero, and floats are exact in fp16. They are
/// positive, so that functions such as log are defined. Only the operands of the anchor have both
/// signs: its sums then stay near 1, and a schedule that drops a term gives a visibly wrong result.
DenseElementsAttr noiseFor(BlockArgument operand, const schedule::Workload &work) {
  Operation *anchor = work.anchor ? work.anchor.getDefiningOp() : nullptr;
  bool isSigned = work.attention || (anchor && reads(work.anchor, operand));
  bool isFilter = anchor && anchor->getNumOperands() == 2 && reads(anchor->getOperand(1), operand);
  int exponent = -6 - (isFilter ? static_cast<int>(llvm::Log2_64(product(work.reduction))) / 2 : 0);

  Type type = elementTypeOf(operand);
  std::mt19937 random(operand.getArgNumber());
  SmallVector<Attribute> elements;
  for (int64_t count = 0; count < kPeriod; ++count) {
    double sign = isSigned && random() % 2 == 1 ? -1 : 1;
    if (isa<FloatType>(type))
      elements.push_back(FloatAttr::get(type, std::ldexp(sign * (16 + random() % 48), exponent)));
    else if (type.isInteger(1))
      elements.push_back(BoolAttr::get(type.getContext(), random() % 2 == 1));
    else
      elements.push_back(IntegerAttr::get(type, static_cast<int64_t>(1 + random() % 3)));
  }
  return DenseElementsAttr::get(RankedTensorType::get(kPeriod, type), elements);
}

/// Ends a region by yielding a tensor of these extents, in which the noise repeats.
void yieldRepeated(OpBuilder &builder, Value noise, const Extents &extents) {
  MLIRContext *context = builder.getContext();
  Index position = getAffineConstantExpr(0, context);
  for (auto [axis, extent] : llvm::enumerate(extents.bounds()))
    position = position * extent + getAffineDimExpr(axis, context);
  Value repeated = builder.create<ViewOp>(
      noise.getLoc(), tensorType(extents, elementTypeOf(noise)), noise,
      toMap(std::ssize(extents), {position % kPeriod}, context), TypedAttr());
  builder.create<YieldOp>(noise.getLoc(), repeated);
}

Value createWeight(OpBuilder builder, Type type, DenseElementsAttr noise) {
  Location location = builder.getUnknownLoc();
  auto weight = builder.create<WeightOp>(location, type);
  builder.createBlock(&weight.getExpression());
  yieldRepeated(builder, builder.create<ConstantOp>(location, noise), Extents(shapeOf(weight)));
  return weight;
}

Value createOperand(OpBuilder builder, Value argument, DenseElementsAttr noise) {
  // Weights stay weights. So do dense tensors of narrow elements, which no kernel could fill here,
  // because it cannot write parts of a word.
  Layout layout = Layout::of(argument);
  if (!Layout::isAssigned(argument) || sizeOf(argument) == 0 ||
      (layout.isDense() && layout.getElementBytes() < 4))
    return createWeight(builder, argument.getType(), noise);
  Location location = builder.getUnknownLoc();
  Value table = createWeight(builder, noise.getType(), noise);
  auto fill = builder.create<GroupOp>(location, argument.getType(), table);
  Block *body = builder.createBlock(&fill.getExpression(), {}, table.getType(), location);
  yieldRepeated(builder, body->getArgument(0), extentsOf(argument));
  return fill;
}

/// Has the plan set each variable to its typical value. The kernel still reads them at run time, as
/// it does in the real model.
void assignVariables(OpBuilder &builder, ModuleOp module) {
  MLIRContext *context = builder.getContext();
  for (Index variable : allVariables(context)) {
    removeName(variable);
    Shape size = schedule::typicalSizes({Extent(variable)}, context);
    builder.create<AssignOp>(builder.getUnknownLoc(), toAttr(size, context).getValue(),
                             cast<AffineSymbolExpr>(variable).getPosition());
  }
  storeSymbols(module);
}

} // namespace

std::string trialSourceOf(GroupOp group) {
  OpBuilder builder(group.getContext());
  Location nowhere = builder.getUnknownLoc();
  OwningOpRef<ModuleOp> module = ModuleOp::create(nowhere);
  builder.setInsertionPointToEnd(module->getBody());
  auto model = builder.create<func::FuncOp>(nowhere, "main",
                                            builder.getFunctionType(group.getOperandTypes(), {}));
  builder.setInsertionPointToEnd(model.addEntryBlock());
  Operation *copy = clone(builder, group, group.getResultTypes(), model.getArguments());
  // An argument without a layout is a weight, whose layout the schedule will choose.
  for (auto [input, argument] : llvm::zip_equal(group.getInputs(), model.getArguments()))
    if (!input.getDefiningOp<WeightOp>())
      Layout::of(input).applyTo(argument);

  // The kernel keeps its checks, but random data may fail them. So their messages are empty, which
  // makes the runtime ignore them. The text has no locations, so no node's name is added either.
  for (auto [result, copied] : llvm::zip_equal(group.getResults(), copy->getResults()))
    if (isChecked(result))
      builder.create<AssertOp>(nowhere, copied, "");
  builder.create<func::ReturnOp>(nowhere);
  updateSignature(model);
  storeSymbols(*module);

  std::string text;
  llvm::raw_string_ostream stream(text);
  module->print(stream, OpPrintingFlags().useLocalScope().assumeVerified());
  return text;
}

OwningOpRef<ModuleOp> buildTrial(const TuningTask &task, StringRef schedule, MLIRContext *context) {
  auto module =
      parseSourceString<ModuleOp>(task.source, ParserConfig(context, /*verifyAfterParse=*/false));
  Attribute parsed = parseAttribute(schedule, context);
  if (!module || !parsed)
    return nullptr;
  loadSymbols(*module);
  func::FuncOp model = getModel(*module);
  Block &body = model.front();
  auto group = cast<GroupOp>(body.front());
  group.setScheduleAttr(parsed);

  OpBuilder builder(group);
  assignVariables(builder, *module);
  schedule::Workload work(group, schedule::Workload::Sizes::Typical);
  for (auto [outside, inside] : llvm::zip(body.getArguments(), group.getBody()->getArguments()))
    outside.replaceAllUsesWith(createOperand(builder, outside, noiseFor(inside, work)));
  body.eraseArguments(0, body.getNumArguments());

  builder.setInsertionPointAfter(group);
  Value output = flattenInGroup(builder, group.getResults());
  body.getTerminator()->setOperands(output);
  updateSignature(model);
  return module;
}

} // namespace pumice::tuning
