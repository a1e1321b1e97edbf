#include "pumice/Graph/Symbols.h"
#include "pumice/Kernel/Kernel.h"
#include "pumice/Order/Order.h"
#include "pumice/Passes.h"
#include "pumice/Schedule/Schedule.h"

namespace pumice {
namespace {

constexpr Stage kPipeline[] = {
    {"import-onnx", "Rewrite ONNX nodes to graph ops, inferring shapes", importOnnx},
    {"fold-constants", "Evaluate small constants, and defer large ones", foldConstants},
    {"fold-scales", "Fold batch norm and other scales into weights", foldScales},
    {"apply-winograd", "Trade products of 3 x 3 convolutions for additions", applyWinograd},
    {"expand-orders", "Turn scans, sorts and searches into dispatches", expandOrders},
    {"isolate-ports", "Copy the inputs and outputs that need it", isolatePorts},
    {"fuse", "Outline the groups that become kernels", fuse},
    {"expose-results", "Make each dispatch's result an output, if asked", exposeResults},
    {"assign-layouts", "Choose the activations' layouts, scopes and precision", assignLayouts},
    {"choose-schedules", "Choose each group's schedule and pack its weights", chooseSchedules},
    {"generate-kernels", "Turn groups into kernels and dispatches", generateKernels},
    {"lower-accesses", "Turn logical accesses into buffer and image accesses", lowerAccesses},
    {"split-bindings", "Bind buffers in parts where they are too large", splitBindings},
    {"expand-math", "Spell out the functions that drivers lack or get wrong", expandMath},
    {"split-int64", "Compute on 64-bit integers as pairs of words", splitInt64},
    {"hoist-and-merge", "Hoist from loops, and merge equal expressions", hoistAndMerge},
};

class StagePass : public PassWrapper<StagePass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(StagePass)

  StagePass(const Stage &stage, const CompileOptions &options) : stage(stage), options(options) {}

  StringRef getName() const override { return stage.name; }
  StringRef getArgument() const override { return stage.name; }
  StringRef getDescription() const override { return stage.summary; }

  void getDependentDialects(DialectRegistry &registry) const override {
    registerDialects(registry);
  }

  void runOnOperation() override {
    graph::loadSymbols(getOperation());
    if (failed(checkModel(getOperation())) || failed(stage.run(getOperation(), options)))
      signalPassFailure();
    graph::storeSymbols(getOperation());
  }

private:
  static LogicalResult checkModel(ModuleOp module) {
    func::FuncOp model = graph::getModel(module);
    if (!model || !model.getBody().hasOneBlock())
      return emitError(module.getLoc()) << "the model must be a function @main of one block";
    for (Value input : model.getArguments()) {
      Type type = input.getType();
      auto tensor = dyn_cast<RankedTensorType>(type);
      if (!tensor || !tensor.hasStaticShape() || Layout::isAssigned(input))
        return model.emitOpError("takes tensors of a fixed shape, without layouts, not ") << type;
    }
    return success();
  }

  const Stage &stage;
  const CompileOptions &options;
};

/// A diagnostic's metadata holds this if the error is Pumice's or the target's shortcoming.
constexpr int64_t kUnsupportedMark = 1;

} // namespace

ArrayRef<Stage> pipeline() { return kPipeline; }

std::unique_ptr<Pass> createPass(const Stage &stage, const CompileOptions &options) {
  return std::make_unique<StagePass>(stage, options);
}

void registerDialects(DialectRegistry &registry) {
  registry.insert<func::FuncDialect, arith::ArithDialect, math::MathDialect, scf::SCFDialect,
                  vector::VectorDialect, graph::GraphDialect, kernel::KernelDialect,
                  order::OrderDialect, schedule::ScheduleDialect>();
}

InFlightDiagnostic emitUnsupported(Location location) {
  InFlightDiagnostic error = emitError(location);
  error.getUnderlyingDiagnostic()->getMetadata().emplace_back(kUnsupportedMark);
  return error;
}

bool isUnsupported(Diagnostic &diagnostic) { return !diagnostic.getMetadata().empty(); }

} // namespace pumice
