#include "pumice/Compiler.h"

#include "Dumps.h"
#include "ParseModel.h"
#include "WriteModule.h"
#include "core/Support.h"
#include "pumice/CPU/HostModule.h"
#include "pumice/Codegen/Passes.h"
#include "pumice/Driver/Pipeline.h"
#include "pumice/Import/Translate.h"
#include "pumice/Schedule/DesktopPlan.h"
#include "pumice/Schedule/Passes.h"
#include "pumice/Support/Diagnostics.h"
#include "pumice/Tuning.h"
#include "pumice/Tuning/Trial.h"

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
  explicit Compilation(const CompileOptions &options)
      : options(options), dumps(options.dumpDirectory) {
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

  /// A trial is one group, which already has its layouts and its schedule.
  enum class Source { Model, Trial };

  std::shared_ptr<Module> run(OwningOpRef<ModuleOp> module, Source source = Source::Model) {
    check(success(!!module));
    dumps.addIR("source", *module);
    OwningOpRef<ModuleOp> forDesktop;
    for (const PassInfo &pass :
         source == Source::Model ? pipeline() : passesFrom(chooseSchedules)) {
      if (pass.run == generateKernels && source == Source::Model)
        forDesktop = schedule::cloneForDesktop(*module, options);
      apply(pass, *module);
      dumps.addIR(pass.name, *module);
    }

    FailureOr<Plan> plan = makePlan(*module, options.target);
    check(plan);
    dumps.addSpirv(plan->header);
    if (forDesktop)
      addDesktopPlan(*plan, *forDesktop);
    auto [bytes, size] = writeModule(std::move(*plan), &context);
    if (options.target.backend == schema::Backend::Vulkan)
      return std::make_shared<Module>(bytes, size);

    FailureOr<cpu::HostCode> code = cpu::compileKernels(*module);
    check(code);
    return std::make_shared<cpu::HostModule>(bytes, size, std::move(*code));
  }

private:
  static ArrayRef<PassInfo> passesFrom(decltype(PassInfo::run) first) {
    return pipeline().drop_until([&](const PassInfo &pass) { return pass.run == first; });
  }

  void apply(const PassInfo &pass, ModuleOp module) {
    PassManager manager(&context);
    manager.addPass(createPass(pass, options));
    check(manager.run(module));
  }

  void addDesktopPlan(Plan &first, ModuleOp scheduled) {
    for (const PassInfo &pass : passesFrom(generateKernels))
      apply(pass, scheduled);
    FailureOr<Plan> plan = makePlan(scheduled, options.target);
    check(plan);
    auto isSame = [](const Plan::Weight &a, const Plan::Weight &b) {
      return OperationEquivalence::isEquivalentTo(a.op, b.op,
                                                  OperationEquivalence::IgnoreLocations);
    };
    if (!std::ranges::equal(first.weights, plan->weights, isSame))
      fail(Error::Kind::Internal, "the plan for desktop GPUs has other weights than the first");
    plan->header.needs->family = schema::Family::Desktop;
    first.alternative = std::move(plan->header);
  }

  void check(LogicalResult result) const {
    if (failed(result))
      throw error.value_or(Error(Error::Kind::Internal, "the compiler failed without a message"));
  }

  const CompileOptions &options;
  Dumps dumps;
  std::optional<Error> error;
  MLIRContext context;
};

} // namespace

std::shared_ptr<Module> compile(const OnnxModel &model, const CompileOptions &options) {
  Compilation compilation(options);
  return compilation.run(translateOnnx(model, compilation.getContext()));
}

std::shared_ptr<Module> compile(const std::filesystem::path &path, const CompileOptions &options) {
  Compilation compilation(options);
  return compilation.run(parseModel(path, compilation.getContext()));
}

std::shared_ptr<Module> compileTrial(const TuningTask &task, const std::string &schedule) {
  Compilation compilation(task.options);
  return compilation.run(tuning::buildTrial(task, schedule, compilation.getContext()),
                         Compilation::Source::Trial);
}

} // namespace pumice
