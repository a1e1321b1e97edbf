#include "../Tuning/Tasks.h"
#include "Plan.h"
#include "core/File.h"
#include "core/Support.h"
#include "pumice/CPU/HostModule.h"
#include "pumice/Graph/Layout.h"
#include "pumice/Import/Translate.h"
#include "pumice/Passes.h"

namespace pumice {
namespace {

/// Such as "node 'conv1': " or "model.mlir:3:8: ".
std::string describe(Location location) {
  if (SmallVector<StringRef> nodes = graph::nodeNames(location); !nodes.empty())
    return "node '" + nodes.front().str() + "': ";
  if (auto place = location->findInstanceOf<FileLineColLoc>())
    return concat(place.getFilename().str(), ":", place.getLine(), ":", place.getColumn(), ": ");
  return "";
}

/// One compilation. The first error that MLIR reports is thrown once its frames are left.
class Compilation {
public:
  explicit Compilation(const CompileOptions &options) : options(options) {
    DialectRegistry registry;
    registerDialects(registry);
    context.appendDialectRegistry(registry);
    context.loadAllAvailableDialects();
    context.printOpOnDiagnostic(false);
    context.getDiagEngine().registerHandler([this](Diagnostic &diagnostic) {
      if (!error && diagnostic.getSeverity() == DiagnosticSeverity::Error)
        error.emplace(isUnsupported(diagnostic) ? Error::Kind::Unsupported : Error::Kind::BadInput,
                      describe(diagnostic.getLocation()) + diagnostic.str());
    });
  }

  MLIRContext *getContext() { return &context; }

  std::shared_ptr<Module> run(OwningOpRef<ModuleOp> module, ArrayRef<Stage> stages = pipeline()) {
    check(success(!!module));
    dumpIR("source", *module);
    for (const Stage &stage : stages) {
      PassManager passes(&context);
      passes.addPass(createPass(stage, options));
      check(passes.run(*module));
      dumpIR(stage.name, *module);
    }

    FailureOr<Plan> plan = makePlan(*module, options.target);
    check(plan);
    for (const auto &kernel : plan->header.kernels)
      if (!options.dumpDirectory.empty() && !kernel->spirv.empty())
        dump(fileNameFor(kernel->name) + ".spvasm", disassemble(kernel->spirv));
    auto [bytes, size] = writeModule(std::move(*plan), &context);
    if (options.target.backend == schema::Backend::Vulkan)
      return std::make_shared<Module>(bytes, size);

    FailureOr<cpu::HostCode> code = cpu::compileKernels(*module);
    check(code);
    return std::make_shared<cpu::HostModule>(bytes, size, std::move(*code));
  }

private:
  void check(LogicalResult result) const {
    if (failed(result))
      throw error.value_or(Error(Error::Kind::Internal, "the compiler failed without a message"));
  }

  static std::string fileNameFor(std::string kernel) {
    std::ranges::replace_if(kernel, [](char c) { return !llvm::isAlnum(c); }, '_');
    return kernel;
  }

  void dump(const std::string &name, std::string_view text) const {
    std::error_code failure;
    std::filesystem::create_directories(options.dumpDirectory, failure);
    writeFile(options.dumpDirectory / name, {std::as_bytes(std::span(text))});
  }

  void dumpIR(StringRef stage, ModuleOp module) {
    if (options.dumpDirectory.empty())
      return;
    std::string text;
    llvm::raw_string_ostream stream(text);
    // A local scope leaves out the resources, which are the weights.
    module.print(stream, OpPrintingFlags().elideLargeElementsAttrs().useLocalScope());
    dump(llvm::formatv("{0,0+2}-{1}.mlir", dumps++, stage), text + "\n");
  }

  const CompileOptions &options;
  std::optional<Error> error;
  MLIRContext context;
  int dumps = 0;
};

/// What the passes take for granted of a model, and a text file need not keep to.
LogicalResult checkParsedModel(ModuleOp module) {
  auto checkOp = [](Operation *op) -> LogicalResult {
    if (auto constant = dyn_cast<graph::ConstantOp>(op)) {
      auto resource = dyn_cast<DenseResourceElementsAttr>(constant.getValue());
      Layout layout = Layout::dense(shapeOf(constant), elementTypeOf(constant));
      if (!isa<DenseElementsAttr>(constant.getValue()) &&
          (!resource ||
           std::ssize(resource.getData()) != sizeOf(constant) * layout.getElementBytes()))
        return op->emitOpError(
            "has no elements: a dump leaves them out, so compile the model itself");
    }
    if (isa<graph::ReadSizeOp, graph::AssignOp, graph::CheckOp, graph::BranchOp, graph::LoopOp>(op))
      return op->emitOpError("is the compiler's own, so compile the model itself");
    if (op->getParentOp() == graph::getModel(op->getParentOfType<ModuleOp>()) &&
        !isa<graph::GraphDialect, func::FuncDialect>(op->getDialect()))
      return op->emitOpError("belongs in a kernel: @main holds only graph ops");
    return success();
  };
  return failure(module.getBody()
                     ->walk([&](Operation *op) { return WalkResult(checkOp(op)); })
                     .wasInterrupted());
}

} // namespace

std::shared_ptr<Module> compile(const OnnxModel &model, const CompileOptions &options) {
  Compilation compilation(options);
  return compilation.run(translateOnnx(model, compilation.getContext()));
}

std::shared_ptr<Module> compile(const std::filesystem::path &path, const CompileOptions &options) {
  MappedFile file = mapFile(path);
  StringRef text(reinterpret_cast<const char *>(file.bytes.get()), file.size);
  text.consume_front("\xEF\xBB\xBF");
  Compilation compilation(options);
  auto module = parseSourceString<ModuleOp>(text.str(), compilation.getContext(), path.string());
  if (module && failed(checkParsedModel(*module)))
    module = nullptr;
  return compilation.run(std::move(module));
}

std::shared_ptr<Module> compileTrial(const TuningTask &task, const std::string &schedule) {
  Compilation compilation(task.options);
  auto isFirst = [](const Stage &stage) { return stage.run == chooseSchedules; };
  return compilation.run(tuning::buildTrial(task, schedule, compilation.getContext()),
                         pipeline().drop_until(isFirst));
}

} // namespace pumice
