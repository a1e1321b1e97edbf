// Gives a model with open dimensions schedules that suit each run's size. The best tile for 16 rows
// takes twice as long as need be for 4,096, so the model is copied for a few classes of sizes:
//
//   @main  ->  @rows_32 {guard = rows < 64}, @rows_512 {guard = rows > 256}, @main
//
// 1. The rows are the M of the model's largest contraction, such as batch * length.
// 2. From their typical size, each class goes a factor of 4 further down, or of 2 further up.
// 3. The lowest classes are for matrix-vector products. A decoder gets one for twice their rows
//    too, since speculative decoding checks that many tokens in a step.
// 4. A class starts from its inner neighbour, and asks the policy anew. If that changes no
//    schedule, the neighbour serves for it too.
//
// The copies share the weights, the arena and all the kernels that did not change.

#include "pumice/Graph/IR/AttributeNames.h"
#include "pumice/Graph/IR/Groups.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Schedule/Passes.h"
#include "pumice/Schedule/Policies/Policies.h"

namespace pumice {
namespace {

using namespace schedule;

/// Few rows spend most of their time between dispatches, so their classes can lie further apart.
constexpr int64_t kRatioDown = 4, kMaxClassesDown = 3, kRatioUp = 2, kMaxClassesUp = 6;
/// Cooperative matrices have much the same tiles for fewer rows than this.
constexpr int64_t kFewRows = 32;
/// With fewer multiply-adds, a GPU spends its time between dispatches under any schedule.
constexpr double kLeastWork = 5e7;
/// Another kernel costs time to compile and to load, so it must be expected to save this share.
constexpr double kLeastGain = 0.1;

/// Returns the rows of the largest contraction whose rows follow the inputs' sizes.
std::optional<Extent> findRows(func::FuncOp model) {
  std::optional<Extent> rows;
  double largest = 0, total = 0;
  for (graph::GroupOp group : model.getOps<graph::GroupOp>()) {
    Workload work(group, Workload::Sizes::Bounds);
    if (!work.contraction)
      continue;
    Extent own = along(work.contraction->mAxes, work.extents).count();
    if (own.isFixed() || !graph::followsFromInputs(graph::toAttr({own}, work.context)))
      continue;
    double count = static_cast<double>(product(work.domain)) * product(work.reduction);
    total += count;
    if (count > largest) {
      largest = count;
      rows = own;
    }
  }
  return total < kLeastWork ? std::nullopt : rows;
}

/// Changes the typical sizes of the variables behind the rows, until it is destroyed.
class TypicalRows {
public:
  TypicalRows(const Extent &rows, MLIRContext *context)
      : rows(rows), context(context),
        variables(graph::variablesOf(graph::toAttr({rows}, context))) {
    for (Index variable : variables)
      before.push_back(graph::lookUpSymbol(variable).getTypical());
  }
  TypicalRows(const TypicalRows &) = delete;
  TypicalRows &operator=(const TypicalRows &) = delete;
  ~TypicalRows() {
    for (auto [variable, typical] : llvm::zip_equal(variables, before))
      graph::redefineVariable(variable, Extent(variable).range(), typical);
  }

  int64_t get() const { return sizeOf(rows); }

  /// Halves or doubles the variable that has the most room, until the rows reach `wanted`.
  void approach(int64_t wanted) {
    bool grows = wanted > get();
    auto room = [&](Index variable) {
      Interval range = Extent(variable).range();
      int64_t now = sizeOf(Extent(variable));
      return grows ? range.max - now : now - std::max<int64_t>(range.min, 1);
    };
    while (grows ? get() < wanted : get() > wanted) {
      Index variable = *std::ranges::max_element(variables, {}, room);
      if (room(variable) <= 0)
        return;
      Interval range = Extent(variable).range();
      int64_t now = sizeOf(Extent(variable));
      int64_t next = grows ? now * 2 : std::max(now / 2, now * wanted / get());
      graph::redefineVariable(variable, range, std::clamp(next, range.min, range.max));
    }
  }

private:
  int64_t sizeOf(const Extent &extent) const { return typicalSizes({extent}, context)[0]; }

  Extent rows;
  MLIRContext *context;
  Coordinates variables;
  SmallVector<std::optional<int64_t>> before;
};

/// Gives the groups the policy's schedules for the typical sizes. Returns whether any changed.
bool reschedule(func::FuncOp function, const CompileOptions &options) {
  bool hasChanged = false;
  for (graph::GroupOp group : function.getOps<graph::GroupOp>()) {
    Workload work(group, Workload::Sizes::Typical);
    Attribute old = group.getScheduleAttr(), chosen = applyPolicy(work, options);
    CostTerms from = costTermsOf(old, work, options.target),
              to = costTermsOf(chosen, work, options.target);
    bool gainsLittle =
        !from.empty() && !to.empty() && totalOf(to) > (1 - kLeastGain) * totalOf(from);
    // Register tiles read weights that are packed along N, and the other kinds along K.
    if (chosen == old || gainsLittle || isa<TilesAttr>(chosen) != isa<TilesAttr>(old) ||
        !work.prologue.empty() || !applies(chosen, work, options))
      continue;
    group.setScheduleAttr(chosen);
    group.removeTuningKeyAttr();
    hasChanged = true;
  }
  return hasChanged;
}

void addClasses(func::FuncOp model, const Extent &rows, bool grows, const CompileOptions &options) {
  TypicalRows typical(rows, model.getContext());
  func::FuncOp neighbour = model;
  bool isDecoder = model->hasAttr(graph::kLength);
  for (int64_t count = 0; !grows || count < kMaxClassesUp; ++count) {
    int64_t inner = typical.get();
    bool isFew = !grows && (inner <= kFewRows || count >= kMaxClassesDown);
    int64_t few = isDecoder && inner > 2 * kMaxVectorRows ? 2 * kMaxVectorRows : kMaxVectorRows;
    typical.approach(grows ? inner * kRatioUp : isFew ? few : inner / kRatioDown);
    int64_t own = typical.get();
    if (own == inner)
      return;
    OwningOpRef<func::FuncOp> copy = neighbour.clone();
    int64_t border = isFew ? own : std::llround(std::sqrt(static_cast<double>(own) * inner));
    if (!grows)
      (*copy)->setAttr(kMostRows, graph::toAttr({rows, border}, model.getContext()));
    if (!reschedule(*copy, options))
      continue;
    Extent guard = grows ? isLess(std::min(border, own - 1), rows) : isLess(rows, border + 1);
    copy->setName("rows_" + std::to_string(own));
    (*copy)->setAttr(graph::kGuard, graph::toAttr({guard}, model.getContext()));
    // A run takes the first specialization that applies, so the outer classes come first.
    neighbour = cast<func::FuncOp>(OpBuilder(neighbour).insert(copy.release()));
  }
}

} // namespace

LogicalResult specializeSizes(ModuleOp module, const CompileOptions &options) {
  func::FuncOp model = graph::getModel(module);
  // The function of a branch or a loop can have only one caller.
  bool hasControlFlow = llvm::any_of(model.front(), llvm::IsaPred<graph::BranchOp, graph::LoopOp>);
  if (!kernelPreferencesOf(options.target).wantsSizeClasses || !options.schedule.empty() ||
      hasControlFlow)
    return success();
  if (std::optional<Extent> rows = findRows(model))
    for (bool grows : {false, true})
      addClasses(model, *rows, grows, options);
  return success();
}

} // namespace pumice
