// graph.onnx "Relu"(%x)  ->  graph.map max %x, %zero
//
// Shapes are inferred on the way, and shape arithmetic folds to constants as it is built.

#include "Node.h"
#include "pumice/Import/Translate.h"
#include "pumice/Passes.h"

namespace pumice {
namespace {

using namespace onnx;

/// Older operator sets broadcast by other rules.
constexpr int64_t kOldestOpset = 7;

const Rules &allRules() {
  static const Rules rules = [] {
    Rules all;
    for (auto family : {elementwiseRules, shapeRules, reductionRules, productRules})
      all.merge(family());
    return all;
  }();
  return rules;
}

class Importer {
public:
  Importer(MLIRContext *context, int64_t opset) : rewriter(context), opset(opset) {}

  LogicalResult run(func::FuncOp model) {
    for (auto op : llvm::make_early_inc_range(model.getOps<graph::OnnxOp>())) {
      try {
        import(op);
      } catch (const Refusal &refusal) {
        if (!refusal.unsupported)
          return emitError(op.getLoc()) << op.getKind() << ": " << refusal.message;
        lacking[(op.getKind() + " " + refusal.message).str()].push_back(op.getLoc());
      }
    }
    return lacking.empty() ? success() : reportLacking(model.getLoc());
  }

private:
  static bool isAbsent(Operation *op) { return cast<graph::OnnxOp>(op).getKind() == kAbsent; }

  void import(graph::OnnxOp op) {
    if (isAbsent(op))
      return;
    auto rule = allRules().find(op.getKind());
    if (rule == allRules().end())
      return lacking[op.getKind().str()].push_back(op.getLoc());
    // What follows an unsupported op has no shapes to go by.
    for (Value input : op.getInputs())
      if (isa<NoneType>(input.getType()) && !isAbsent(input.getDefiningOp()))
        return;

    rewriter.setInsertionPoint(op);
    graph::Builder g(rewriter, op.getLoc());
    Outputs outputs = rule->second(Node(op, g, opset));
    for (OpResult rest :
         llvm::drop_begin(op.getResults(), std::min<size_t>(outputs.size(), op.getNumResults())))
      if (!rest.use_empty())
        unsupported("with output " + Twine(rest.getResultNumber()));
    for (auto [result, output] : llvm::zip(op.getResults(), outputs))
      result.replaceAllUsesWith(output);
    op.erase();
  }

  LogicalResult reportLacking(Location location) const {
    InFlightDiagnostic error = emitUnsupported(location);
    error << "the model uses operators that Pumice does not support:";
    for (const auto &[what, nodes] : lacking) {
      error << "\n  " << what << ": at '" << llvm::join(graph::nodeNames(nodes[0]), "") << "'";
      if (nodes.size() > 1)
        error << " and " << nodes.size() - 1 << " more";
    }
    return error << "\n  replace them, or cut the model before them; docs/operators.md lists what "
                    "is supported";
  }

  IRRewriter rewriter;
  int64_t opset;
  std::map<std::string, SmallVector<Location>> lacking;
};

} // namespace

LogicalResult importOnnx(ModuleOp module, const CompileOptions &) {
  func::FuncOp model = graph::getModel(module);
  auto opset = dyn_cast_if_present<IntegerAttr>(model->removeAttr(kOnnxOpset));
  if (!opset)
    return success();
  if (opset.getInt() < kOldestOpset)
    return emitUnsupported(model.getLoc())
           << "the model uses ONNX operator set " << opset.getInt() << "\n  convert it to "
           << kOldestOpset << " or later with onnx.version_converter";
  IRRewriter rewriter(module.getContext());
  if (failed(Importer(module.getContext(), opset.getInt()).run(model)))
    return failure();
  (void)runRegionDCE(rewriter, model->getRegions());
  model.setFunctionType(rewriter.getFunctionType(model.getArgumentTypes(),
                                                 model.front().getTerminator()->getOperandTypes()));
  return success();
}

std::vector<std::string> supportedOnnxOps() {
  auto names = std::views::keys(allRules());
  return {names.begin(), names.end()};
}

} // namespace pumice
