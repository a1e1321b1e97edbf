// Replaces each ONNX node by graph ops, using the rule for its operator:
//
//   graph.onnx "Relu"(%x)  ->  graph.map max %x, %zero
//
// The builder infers extents and folds shape arithmetic as the ops are created.

#include "Attributes.h"
#include "Doubles.h"
#include "Importer.h"
#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/IR/AttributeNames.h"
#include "pumice/Graph/Indices/Messages.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Import/Passes.h"
#include "pumice/Import/Translate.h"
#include "pumice/State/State.h"
#include "pumice/Support/Diagnostics.h"

#include "llvm/Support/SaveAndRestore.h"

namespace pumice {
namespace onnx {
namespace {

/// Older operator sets have different broadcasting rules.
constexpr int64_t kOldestOpset = 7;

SmallVector<Rules (*)(), 32> &tables() {
  static SmallVector<Rules (*)(), 32> entered;
  return entered;
}

const Rules &allRules() {
  static const Rules rules = [] {
    Rules all;
    for (auto table : tables()) {
      Rules some = table();
      all.merge(some);
      if (!some.empty())
        llvm::report_fatal_error("there are two rules for " + Twine(some.begin()->first));
    }
    return all;
  }();
  return rules;
}

/// Returns false for the result of a node that could not be imported. It has no shape, so its users
/// are skipped too.
bool isImported(Value value) {
  return !isa<NoneType>(value.getType()) || isOfKind(value, kAbsent) || isOfKind(value, kSequence);
}

bool isNarrowFloat(Value value) { return graph::isFloat(value) && !isDouble(value); }

LogicalResult markKeptNodes(func::FuncOp model, ArrayRef<std::string> names) {
  std::set<StringRef> wanted(names.begin(), names.end()), missing = wanted;
  model.walk([&](graph::OnnxOp op) {
    for (StringRef name : graph::nodeNames(op.getLoc())) {
      if (wanted.contains(name))
        graph::setKeepsFp32(op);
      missing.erase(name);
    }
  });
  if (missing.empty())
    return success();
  return emitError(model.getLoc()) << "there is no node '" << *missing.begin()
                                   << "' to keep in fp32\n  a profile lists the nodes' names";
}

/// Imports a function's nodes. An early node may let an extent broadcast that the checks of later
/// nodes turn out to rule out. The import then starts again, and knows of those from the start.
LogicalResult importNodes(func::FuncOp function, int64_t opset, const CompileOptions &options) {
  MLIRContext *context = function.getContext();
  graph::SizeFacts facts;
  bool hasOpenInputs = false;
  for (BlockArgument input : function.getArguments()) {
    auto name = function.getArgAttrOfType<StringAttr>(input.getArgNumber(), graph::kPortName);
    hasOpenInputs |= !extentsOf(input).areFixed();
    if (name && options.state.contains(name.str()))
      for (const Extent &extent : extentsOf(input))
        facts.addCacheLength(extent.toIndex(context));
  }
  OwningOpRef<func::FuncOp> source = hasOpenInputs ? function.clone() : nullptr;
  Block &module = *function->getBlock();
  Operation *last = &module.back();
  if (failed(Importer(context, opset, options, facts).run(function)))
    return failure();
  if (!source || !facts.reconsider())
    return success();
  while (&module.back() != last)
    module.back().erase();
  function.getBody().takeBody(source->getBody());
  function->setAttrs(source.get()->getAttrDictionary());
  return Importer(context, opset, options, facts).run(function);
}

LogicalResult importFunction(func::FuncOp function, int64_t opset, const CompileOptions &options) {
  if (failed(importNodes(function, opset, options)))
    return failure();
  returnDoublesAsBits(function);
  graph::eraseDeadOps(function);
  graph::updateSignature(function);
  return success();
}

} // namespace

RuleTable::RuleTable(Rules (*rules)()) noexcept { tables().push_back(rules); }

bool isOfKind(Value value, StringRef kind) {
  auto op = value.getDefiningOp<graph::OnnxOp>();
  return op && op.getKind() == kind;
}

LogicalResult Importer::run(func::FuncOp model) {
  try {
    for (auto op : llvm::to_vector(model.getOps<graph::OnnxOp>()))
      import(op);
  } catch (const Refusal &refusal) {
    return emitError(refusal.node) << spellMessage(refusal.message, model.getContext());
  }
  for (OpOperand &output : model.front().getTerminator()->getOpOperands())
    if (isa<NoneType>(output.get().getType()) && isImported(output.get()))
      unsupportedNodes["an output that is no tensor"].push_back(output.get().getLoc());
  if (unsupportedNodes.empty())
    return success();
  // The import never entered the subgraphs that follow an unsupported node.
  model.walk([&](graph::OnnxOp op) {
    if (op.getKind() == kAbsent || op.getKind() == kSequence || allRules().contains(op.getKind()))
      return;
    if (auto &nodes = unsupportedNodes[op.getKind().str()]; !llvm::is_contained(nodes, op.getLoc()))
      nodes.push_back(op.getLoc());
  });
  return reportUnsupported(model.getLoc());
}

Values Importer::inlineGraph(Block &graph, ArrayRef<Value> inputs) {
  if (inputs.size() != graph.getNumArguments())
    refuse("its graph takes " + Twine(graph.getNumArguments()) + " inputs, not " +
           Twine(inputs.size()));
  llvm::SaveAndRestore scope(memory);
  IRMapping copies;
  copies.map(graph.getArguments(), inputs);
  SmallVector<Operation *> ops =
      llvm::map_to_vector(graph, [&](Operation &op) { return rewriter.clone(op, copies); });
  Operation *yield = ops.pop_back_val();
  for (Operation *op : ops)
    if (auto node = dyn_cast<graph::OnnxOp>(op))
      import(node);
  Values outputs(yield->getOperands());
  yield->erase();
  if (!llvm::all_of(outputs, isImported))
    throw Abandoned();
  return outputs;
}

void Importer::import(graph::OnnxOp op) {
  try {
    apply(op);
  } catch (Refusal &refusal) {
    if (refusal.unsupported) {
      std::string what =
          (op.getKind() + " " + spellMessage(refusal.message, op.getContext())).str();
      return unsupportedNodes[what].push_back(op.getLoc());
    }
    // A branch around the node may turn the refusal into a check. Otherwise it ends the import.
    if (!refusal.node) {
      refusal.node = op.getLoc();
      refusal.message = (op.getKind() + ": " + refusal.message).str();
    }
    throw;
  } catch (const Abandoned &) {
    return;
  }
}

void Importer::apply(graph::OnnxOp op) {
  if (op.getKind() == kAbsent)
    return;
  auto rule = allRules().find(op.getKind());
  if (rule == allRules().end())
    return unsupportedNodes[op.getKind().str()].push_back(op.getLoc());
  if (!llvm::all_of(op.getInputs(), isImported))
    return;

  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPoint(op);
  graph::Builder g(rewriter, graph::originOf(op));
  g.setFacts(&facts);
  Node node(op, g, opset, *this);
  Coordinates earlier = node.ownMaxSize() ? graph::allVariables(op.getContext()) : Coordinates();
  llvm::SaveAndRestore outer(hasCastDoubles, false);
  Outputs outputs = rule->second(node);
  if (node.ownMaxSize())
    limitOutputs(node, outputs, earlier);
  refuseUnreadAttributes(op, node);
  // A rule that computes in f32 would otherwise silently present its results as float64.
  if (hasCastDoubles && options.precision == Precision::Model &&
      !op.getKind().starts_with("Cast") && (outputs.empty() || !isNarrowFloat(outputs.front())))
    unsupported("in float64, unless precision=\"fp32\" allows float32");
  outputs.resize(op.getNumResults());
  for (auto [result, output] : llvm::zip_equal(op.getResults(), outputs))
    if (!output && !result.use_empty())
      unsupported("with output " + Twine(result.getResultNumber()));
  for (auto [result, output] : llvm::zip_equal(op.getResults(), outputs))
    if (output)
      result.replaceAllUsesWith(output);
  op.erase();
}

void Importer::notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) {
  // A check in an arm or a body says nothing about the runs that do not reach it.
  if (auto check = dyn_cast<graph::CheckOp>(op))
    if (auto function = dyn_cast<func::FuncOp>(op->getParentOp()); function && function.isPublic())
      facts.add(check.getCondition().getResult(0));
  auto map = dyn_cast<graph::MapOp>(op);
  if (map && map.getFunction() == Function::Cast) {
    Value from = map.getOperand(0);
    hasCastDoubles |=
        (isDouble(from) && isNarrowFloat(map)) || (isNarrowFloat(from) && isDouble(map));
  }
}

LogicalResult Importer::reportUnsupported(Location location) const {
  InFlightDiagnostic error = emitUnsupported(location);
  auto lacksBound = [](const auto &entry) { return entry.first.ends_with(kHasNoBound); };
  bool lacksOnlyBounds = llvm::all_of(unsupportedNodes, lacksBound);
  error << (lacksOnlyBounds ? "the model needs max_sizes=:"
                            : "the model uses operators that Pumice does not support:");
  for (const auto &[what, nodes] : unsupportedNodes) {
    error << "\n  " << what << ": at '" << llvm::join(graph::nodeNames(nodes[0]), "") << "'";
    if (nodes.size() > 1)
      error << " and " << nodes.size() - 1 << " more";
  }
  if (llvm::any_of(unsupportedNodes, lacksBound))
    error << "\n  bound such sizes with max_sizes=N or --max-size N, or those of one node with "
             "max_sizes={NODE: N}";
  if (lacksOnlyBounds)
    return error;
  return error << "\n  replace them, or cut the model before them with outputs=; "
                  "docs/operators.md lists what is supported";
}

} // namespace onnx

LogicalResult importOnnx(ModuleOp module, const CompileOptions &options) {
  func::FuncOp model = graph::getModel(module);
  if (failed(onnx::markKeptNodes(model, options.keepFp32)))
    return failure();
  auto opset = dyn_cast_if_present<IntegerAttr>(model->removeAttr(graph::kOnnxOpset));
  if (!opset)
    return success();
  if (opset.getInt() < onnx::kOldestOpset)
    return emitUnsupported(model.getLoc())
           << "the model uses ONNX operator set " << opset.getInt() << "\n  convert it to "
           << onnx::kOldestOpset << " or later with onnx.version_converter";
  if (failed(graph::markState(model, options.state)))
    return failure();
  OwningOpRef<func::FuncOp> source = options.state.empty() ? nullptr : model.clone();
  bool mayRoundDoubles = options.precision != Precision::Model;
  if (failed(onnx::importFunction(model, opset.getInt(), options)))
    return failure();
  // Only the model's own dispatches can be exposed, so `expose` disables the decode specialization.
  func::FuncOp decode = source && !options.expose
                            ? graph::addDecodeSpecialization(model, std::move(source))
                            : nullptr;
  if (decode && failed(onnx::importFunction(decode, opset.getInt(), options)))
    return failure();
  onnx::eraseUnusedReads(module);
  return onnx::removeDoubles(module, mayRoundDoubles);
}

std::vector<std::string> supportedOnnxOps() {
  auto names = std::views::keys(onnx::allRules());
  return {names.begin(), names.end()};
}

} // namespace pumice
