#include "pumice/Driver/Pipeline.h"

#include "pumice/Codegen/Passes.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Graph/Passes.h"
#include "pumice/Import/Passes.h"
#include "pumice/Kernel/Kernel.h"
#include "pumice/Kernel/Passes.h"
#include "pumice/Schedule/Passes.h"
#include "pumice/Schedule/Schedule.h"
#include "pumice/SortScan/SortScan.h"
#include "pumice/State/Passes.h"

namespace pumice {
namespace {

/// Runs a pass on the model, and on the functions of its branches and loops.
template <auto Transform>
LogicalResult onEachGraph(ModuleOp module, const CompileOptions &options) {
  for (func::FuncOp function : graph::graphsOf(module))
    Transform(function, options);
  return success();
}

/// Runs a pass on all kernels in parallel.
template <auto Transform>
LogicalResult onEachKernel(ModuleOp module, const CompileOptions &options) {
  return kernel::forEachKernel(module, [&](func::FuncOp each) { return Transform(each, options); });
}

constexpr PassInfo kPipeline[] = {
    {"import-onnx", "Rewrite ONNX nodes to graph ops, inferring shapes", importOnnx},
    {"fold-constants", "Evaluate small constants, and defer large ones",
     onEachGraph<foldConstants>},
    {"fold-scales", "Fold batch norm and other scales into weights", foldScales},
    {"quantize-weights", "Round weights to 4 or 8 bits, if asked", quantizeWeights},
    {"extend-epilogues", "Move element-wise ops up to the products before them",
     onEachGraph<extendEpilogues>},
    {"merge-products", "Make one product of those that share their input",
     onEachGraph<mergeProducts>},
    {"hoist-slices", "Compute only the rows that a slice reads", onEachGraph<hoistSlices>},
    {"trim-windows", "Cut the taps that only meet padding from filters", onEachGraph<trimWindows>},
    {"multiply-bytes", "Give products of 8-bit tensors to integer dot products",
     onEachGraph<multiplyBytes>},
    {"fold-taps", "Turn taps into channels where a convolution has very few",
     onEachGraph<foldTaps>},
    {"apply-winograd", "Trade products of 3 x 3 convolutions for additions",
     onEachGraph<applyWinograd>},
    {"split-rows", "Cut reductions over a few long rows into parts", onEachGraph<splitRows>},
    {"expand-sort-scan", "Turn scans, sorts and searches into dispatches", expandSortScan},
    {"keep-state", "Take the states out of the inputs and outputs", keepState},
    {"isolate-ports", "Copy the inputs and outputs that need it", onEachGraph<isolatePorts>},
    {"fuse-attention", "Outline each attention as one group", onEachGraph<fuseAttention>},
    {"fuse", "Outline the groups that become kernels", onEachGraph<fuse>},
    {"merge-groups", "Make one group of those that work on the same elements",
     onEachGraph<mergeGroups>},
    {"assign-precision", "Mark the tensors that are unsafe in fp16", assignPrecision},
    {"merge-prologues", "Have matrix-vector products compute their vectors",
     onEachGraph<mergePrologues>},
    {"expose-results", "Make each dispatch's result an output, if asked", exposeResults},
    {"place-state", "Give each state its layout", placeState},
    {"assign-layouts", "Choose the activations' layouts, scopes and precision", assignLayouts},
    {"tie-concatenations", "Have kernels store into the concatenations of their results",
     onEachGraph<tieConcatenations>},
    {"order-dispatches", "Put dispatches that can overlap side by side",
     onEachGraph<orderDispatches>},
    {"choose-schedules", "Choose each group's schedule and pack its weights", chooseSchedules},
    {"specialize-sizes", "Schedule a copy of the model for each class of sizes", specializeSizes},
    {"share-literals", "Let quantized layers of one shape share a kernel", shareLiterals},
    {"generate-kernels", "Turn groups into kernels and dispatches", generateKernels},
    {"lower-accesses", "Turn logical accesses into buffer and image accesses",
     onEachKernel<lowerAccesses>},
    {"emulate-fragments", "Pass fragments through shared memory where their layout is unknown",
     onEachKernel<emulateFragments>},
    {"split-bindings", "Bind buffers in parts where they are too large",
     onEachKernel<splitBindings>},
    {"expand-math", "Spell out the functions that drivers lack or get wrong",
     onEachKernel<expandMath>},
    {"keep-special-values", "Carry NaN and infinities past drivers that drop them",
     onEachKernel<keepSpecialValues>},
    {"expand-divisions", "Divide small indices by multiplying and shifting",
     onEachKernel<expandDivisions>},
    {"split-int64", "Compute on 64-bit integers as pairs of words", onEachKernel<splitInt64>},
    {"hoist-and-merge", "Hoist from loops, and merge equal expressions",
     onEachKernel<hoistAndMerge>},
};

class PipelinePass : public PassWrapper<PipelinePass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(PipelinePass)

  PipelinePass(const PassInfo &pass, const CompileOptions &options)
      : pass(pass), options(options) {}

  StringRef getName() const override { return pass.name; }
  StringRef getArgument() const override { return pass.name; }
  StringRef getDescription() const override { return pass.summary; }

  void getDependentDialects(DialectRegistry &registry) const override {
    registerDialects(registry);
  }

  void runOnOperation() override {
    graph::loadSymbols(getOperation());
    if (failed(checkModel(getOperation())) || failed(pass.run(getOperation(), options)))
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

  const PassInfo &pass;
  const CompileOptions &options;
};

} // namespace

ArrayRef<PassInfo> pipeline() { return kPipeline; }

std::unique_ptr<Pass> createPass(const PassInfo &pass, const CompileOptions &options) {
  return std::make_unique<PipelinePass>(pass, options);
}

void registerDialects(DialectRegistry &registry) {
  registry.insert<func::FuncDialect, arith::ArithDialect, math::MathDialect, scf::SCFDialect,
                  vector::VectorDialect, graph::GraphDialect, kernel::KernelDialect,
                  sort_scan::SortScanDialect, schedule::ScheduleDialect>();
}

} // namespace pumice
