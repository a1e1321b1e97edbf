// Runs the passes, and puts their results together as a module.
//
// 1. Each entry point is read into an MLIR module of its own. All are in one context.
// 2. For each target, copies of those modules go through the passes side by side. They meet three
//    times: to check their states, to agree on the states' layouts, and to agree on the weights'.
//    A target that borrows its weights joins in after the passes that rewrite those.
// 3. Their dispatches become one plan.
// 4. The weights of all plans are packed into the file, each once.

#include "pumice/Compiler.h"

#include "Dumps.h"
#include "ParseModel.h"
#include "Plan.h"
#include "SharedLayouts.h"
#include "TargetList.h"
#include "WriteModule.h"
#include "core/Support.h"
#include "pumice/CPU/HostModule.h"
#include "pumice/Codegen/Passes.h"
#include "pumice/Driver/Pipeline.h"
#include "pumice/Graph/Placement/Placement.h"
#include "pumice/Import/Passes.h"
#include "pumice/Import/Translate.h"
#include "pumice/Schedule/Passes.h"
#include "pumice/Schedule/Policies/Policies.h"
#include "pumice/State/Passes.h"
#include "pumice/Support/Diagnostics.h"
#include "pumice/Tuning.h"
#include "pumice/Tuning/Trial.h"

#include "llvm/Support/SaveAndRestore.h"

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

using graph::EntryModule;
using EntryModules = std::vector<EntryModule>;

EntryModules clone(ArrayRef<EntryModule> entries, const PlanTarget &each) {
  EntryModules copies;
  for (const EntryModule &entry : entries) {
    copies.push_back({entry.name, entry.module.get().clone(), entry.options});
    copies.back().options.target = each.target;
    copies.back().options.tuning = each.tuning;
  }
  return copies;
}

/// Copies the entry points for a target that borrows their weights. A kernel that reads those from
/// images is faster with its other operands there too, so the copies keep the lender's storage.
EntryModules lend(ArrayRef<EntryModule> entries, const PlanTarget &lender) {
  EntryModules copies = clone(entries, lender);
  for (EntryModule &entry : copies)
    entry.options.storage = graph::usesBuffers(entry.options) ? Storage::Buffer : Storage::Texture;
  return copies;
}

/// The passes from `first` on, up to but not including `end`. Null stands for the pipeline's ends.
ArrayRef<PassInfo> passesBetween(decltype(PassInfo::run) first, decltype(PassInfo::run) end) {
  return pipeline()
      .drop_until([&](const PassInfo &pass) { return !first || pass.run == first; })
      .take_until([&](const PassInfo &pass) { return pass.run == end; });
}

/// Kernels have far more ops than graphs. So they are verified once they are generated and once
/// they are lowered, but not after the passes in between.
bool isAmidLowering(const PassInfo &pass) {
  return &pass > passesBetween(generateKernels, nullptr).begin() && &pass != &pipeline().back();
}

/// One compilation. The first error that MLIR reports is thrown once its frames are left.
class Compilation {
public:
  Compilation(size_t entries, size_t targets)
      : hasSeveralEntries(entries > 1), classes(entries > 1 || targets > 1), weights(classes) {
    DialectRegistry registry;
    registerDialects(registry);
    context.appendDialectRegistry(registry);
    context.loadAllAvailableDialects();
    context.printOpOnDiagnostic(false);
    context.getDiagEngine().registerHandler([this](Diagnostic &diagnostic) {
      if (!error && diagnostic.getSeverity() == DiagnosticSeverity::Error)
        error.emplace(isUnsupported(diagnostic) ? Error::Kind::Unsupported : Error::Kind::BadInput,
                      subject + describe(diagnostic.getLocation()) + diagnostic.str());
    });
  }

  MLIRContext *getContext() { return &context; }

  EntryModule read(const EntrySource &source) {
    llvm::SaveAndRestore naming(subject, describeEntry(source.name));
    auto readModel = llvm::makeVisitor(
        [&](const OnnxModel *model) { return translateOnnx(*model, &context); },
        [&](const std::filesystem::path &path) { return parseModel(path, &context); });
    OwningOpRef<ModuleOp> module = std::visit(readModel, source.model);
    check(success(!!module));
    return {source.name, std::move(module), source.options};
  }

  void addPlans(ArrayRef<EntryModule> sources, ArrayRef<ListedTarget> targets) {
    EntryModules lent;
    for (auto [number, each] : llvm::enumerate(targets)) {
      if (each.plan == ListedTarget::Plan::IfLarge && llvm::none_of(lent, isLarge))
        continue;
      Dumps dumps(each.dumpFolder);
      EntryModules entries = clone(each.borrowsWeights ? ArrayRef(lent) : sources, each);
      if (!each.borrowsWeights) {
        layouts = {};
        for (const EntryModule &entry : entries)
          dump(dumps, "source", entry);
        runPasses(passesBetween(nullptr, expandSortScan), entries, dumps);
      }
      if (number + 1 < targets.size() && targets[number + 1].borrowsWeights)
        lent = lend(entries, each);
      runPasses(passesBetween(expandSortScan, specializeSizes), entries, dumps);
      // A plan that borrows adds to the files that phones get, so it has no classes of sizes.
      auto next = each.borrowsWeights ? shareLiterals : specializeSizes;
      if (each.plan != ListedTarget::Plan::Never)
        addPlan(entries, passesBetween(next, nullptr), dumps);
    }
  }

  /// Runs the remaining passes, and adds a plan of their results.
  void addPlan(ArrayRef<EntryModule> entries, ArrayRef<PassInfo> passes, Dumps &dumps) {
    runPasses(passes, entries, dumps);
    const Target &target = entries[0].options.target;
    PlanBuilder builder(target, weights);
    for (const EntryModule &entry : entries) {
      llvm::SaveAndRestore naming(subject, describeEntry(entry.name));
      check(builder.addEntry(entry.name, *entry.module, hasSeveralEntries ? entry.name + "/" : ""));
      if (target.backend == schema::Backend::LLVM)
        addHostCode(*entry.module);
    }
    dumps.addSpirv(append(header.plans, builder.take()));
  }

  std::shared_ptr<Module> finish(const Metadata &metadata = {}) {
    for (const auto &[key, value] : metadata)
      append(header.metadata, {.key = key, .value = value});
    auto [bytes, size] = writeModule(header, weights);
    if (header.plans[0]->needs->backend == schema::Backend::Vulkan)
      return std::make_shared<Module>(bytes, size);
    return std::make_shared<cpu::HostModule>(bytes, size, std::move(hostCode));
  }

  void check(LogicalResult result) const {
    if (failed(result))
      throw error.value_or(Error(Error::Kind::Internal, "the compiler failed without a message"));
  }

private:
  std::string describeEntry(const std::string &name) const {
    return hasSeveralEntries ? "entry point '" + name + "': " : "";
  }

  void dump(Dumps &dumps, StringRef pass, const EntryModule &entry) const {
    dumps.addIR(hasSeveralEntries ? StringRef(entry.name) : "", pass, *entry.module);
  }

  void runPasses(ArrayRef<PassInfo> passes, ArrayRef<EntryModule> entries, Dumps &dumps) {
    for (const PassInfo &pass : passes) {
      auto apply = [&](const EntryModule &entry) {
        llvm::SaveAndRestore naming(subject, describeEntry(entry.name));
        PassManager manager(&context);
        manager.enableVerifier(!isAmidLowering(pass));
        manager.addPass(createPass(pass, entry.options));
        check(manager.run(*entry.module));
      };
      if (pass.run == chooseSchedules)
        layouts.schedule(entries, classes, apply);
      else
        llvm::for_each(entries, apply);
      if (pass.run == importOnnx)
        check(graph::checkStates(entries));
      if (pass.run == placeState && hasSeveralEntries)
        graph::shareStateLayouts(entries);
      for (const EntryModule &entry : entries)
        dump(dumps, pass.name, entry);
    }
  }

  void addHostCode(ModuleOp module) {
    FailureOr<cpu::HostCode> code = cpu::compileKernels(module);
    check(code);
    llvm::append_range(hostCode.kernels, code->kernels);
    llvm::append_range(hostCode.owners, code->owners);
  }

  /// It is destroyed last, after the ops that the members below hold.
  MLIRContext context;
  bool hasSeveralEntries;
  /// What each error starts with.
  std::string subject;
  std::optional<Error> error;
  EqualWeights classes;
  SharedLayouts layouts;
  PackedWeights weights;
  schema::ModuleT header;
  cpu::HostCode hostCode;
};

} // namespace

std::shared_ptr<Module> compile(const std::vector<EntrySource> &sources,
                                const std::vector<PlanTarget> &targets, const Metadata &metadata) {
  std::vector<ListedTarget> list = listTargets(targets, sources[0].options);
  Compilation compilation(sources.size(), targets.size());
  EntryModules entries;
  for (const EntrySource &source : sources)
    entries.push_back(compilation.read(source));
  compilation.addPlans(entries, list);
  return compilation.finish(metadata);
}

std::shared_ptr<Module> compileTrial(const TuningTask &task, const std::string &schedule) {
  Compilation compilation(/*entries=*/1, /*targets=*/1);
  EntryModule trial{"main", tuning::buildTrial(task, schedule, compilation.getContext()),
                    task.options};
  compilation.check(success(!!trial.module));
  // A trial is one group, which already has its layouts and its schedule.
  Dumps dumps(task.options.dumpDirectory);
  compilation.addPlan(trial, passesBetween(chooseSchedules, nullptr), dumps);
  return compilation.finish();
}

std::map<std::string, std::pair<double, double>> listCostTerms(const TuningTask &task,
                                                               const std::string &schedule) {
  Compilation compilation(/*entries=*/1, /*targets=*/1);
  OwningOpRef<ModuleOp> trial = tuning::buildTrial(task, schedule, compilation.getContext());
  compilation.check(success(!!trial));
  std::map<std::string, std::pair<double, double>> terms;
  trial->walk([&](graph::GroupOp group) {
    schedule::Workload work(group, schedule::Workload::Sizes::Typical);
    if (Attribute own = group.getScheduleAttr())
      for (auto [name, microseconds, count] : costTermsOf(own, work, task.options.target))
        terms[name.str()] = {microseconds, count};
  });
  return terms;
}

} // namespace pumice
