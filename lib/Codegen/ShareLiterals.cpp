// The layers of a quantized network differ in their scales and zero points, which are literals. So
// each would get a kernel of its own, which the driver must compile and the GPU must fetch. This
// pass moves the literals that differ into a small weight, so that layers of one shape share a
// kernel:
//
//   group(%x) { %x * 0.03 }, group(%y) { %y * 0.05 }  ->  group(%x, [0.03]), group(%y, [0.05])
//
// On an H100, a kernel's first dispatch in a run takes 0.5 us longer than its later ones.

#include "KernelKeys.h"
#include "pumice/Codegen/Passes.h"
#include "pumice/Graph/Constants/Constants.h"
#include "pumice/Graph/Fusion/FusionBudget.h"
#include "pumice/Graph/IR/Groups.h"
#include "pumice/Graph/IR/Layout.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Schedule/Schedule.h"
#include "pumice/Target/Preferences.h"

namespace pumice {
namespace {

using namespace graph;

/// Returns a literal as an f32, or nothing if it is of another type or would be rounded.
std::optional<float> asFloat(TypedAttr literal) {
  if (literal.getType().isF32())
    return cast<FloatAttr>(literal).getValue().convertToFloat();
  auto whole = dyn_cast<IntegerAttr>(literal);
  if (literal.getType().isSignlessInteger(32) && llvm::isInt<24>(whole.getInt()))
    return static_cast<float>(whole.getInt());
  return std::nullopt;
}

/// A group, and the terms and factors in it that a kernel may as well load.
struct Layer {
  /// Gives each use of a literal a constant of its own, because equal ones share theirs by chance.
  explicit Layer(GroupOp group) : group(group) {
    for (Operation &op : *group.getBody())
      for (OpOperand &use : op.getOpOperands()) {
        TypedAttr literal = literalOf(use.get());
        if (!literal)
          continue;
        Operation *shared = use.get().getDefiningOp();
        auto own = cast<ConstantOp>(OpBuilder(&op).clone(*shared));
        use.set(own);
        if (shared->use_empty())
          shared->erase();
        auto map = dyn_cast<MapOp>(op);
        if (map && asFloat(literal) &&
            llvm::is_contained(
                {Function::Add, Function::Sub, Function::Mul, Function::Max, Function::Min},
                map.getFunction()))
          literals.push_back(own);
      }
  }

  /// Returns the kernel's key as it would be without those literals.
  Attribute findKey() {
    SmallVector<ElementsAttr> values =
        llvm::map_to_vector(literals, [](ConstantOp op) -> ElementsAttr {
          ElementsAttr value = op.getValue();
          op.setValueAttr(cast<DenseElementsAttr>(mlir::Builder(op).getZeroAttr(value.getType())));
          return value;
        });
    Attribute key = codegen::KernelKey(group).key;
    for (auto [op, value] : llvm::zip_equal(literals, values))
      op.setValueAttr(value);
    return key;
  }

  /// Replaces the literals at these positions by the elements of a new weight.
  void load(ArrayRef<size_t> positions) {
    OpBuilder builder(group);
    Location location = group.getLoc();
    SmallVector<float> values = llvm::map_to_vector(
        positions, [&](size_t position) { return *asFloat(literalOf(literals[position])); });
    Type f32 = builder.getF32Type();
    auto type = RankedTensorType::get(std::ssize(values), f32);
    auto elements =
        builder.create<ConstantOp>(location, DenseElementsAttr::get(type, ArrayRef(values)));
    WeightOp weight = toWeight(builder, elements);
    elements.erase();
    Layout::packedAlong(type.getShape(), f32, 0).applyTo(weight);

    Value argument = argumentFor(group, weight);
    for (auto [number, position] : llvm::enumerate(positions)) {
      ConstantOp literal = literals[position];
      builder.setInsertionPoint(literal);
      Index element = builder.getAffineConstantExpr(static_cast<int64_t>(number));
      Value loaded = builder.create<ViewOp>(location, tensorType(extentsOf(literal), f32), argument,
                                            toMap(rankOf(literal), {element}, builder.getContext()),
                                            TypedAttr());
      if (elementTypeOf(literal) != f32)
        loaded = builder.create<MapOp>(location, literal.getType(), Function::Cast, loaded);
      IRRewriter(builder).replaceOp(literal, loaded);
    }
  }

  GroupOp group;
  SmallVector<ConstantOp> literals;
};

/// Elsewhere, literals also prove that a result fits f16, or that a driver cannot lose a NaN.
bool isQuantizedLayer(GroupOp group, const CompileOptions &options) {
  SmallVector<Value> inputs(group.getInputs());
  // The first result stands in for the weight. Partial results take a binding too.
  inputs.push_back(group.getResult());
  return group.getKind() == GroupKind::Contraction &&
         elementTypeOf(group.getResult()).isInteger(8) && group.getOthers().empty() &&
         schedule::splitsOf(group.getScheduleAttr()) == 1 &&
         FusionBudget(options).hasBindings(inputs, group.getResults());
}

} // namespace

LogicalResult shareLiterals(ModuleOp module, const CompileOptions &options) {
  if (!kernelPreferencesOf(options.target).sharesQuantizedKernels)
    return success();
  llvm::MapVector<Attribute, std::vector<Layer>> byKey;
  for (GroupOp group : groupsOf(module))
    if (isQuantizedLayer(group, options)) {
      Layer layer(group);
      byKey[layer.findKey()].push_back(layer);
    }
  for (std::vector<Layer> &layers : llvm::make_second_range(byKey)) {
    SmallVector<size_t> differing;
    for (size_t position : llvm::seq(layers[0].literals.size()))
      if (!llvm::all_equal(llvm::map_range(
              layers, [&](Layer &layer) { return literalOf(layer.literals[position]); })))
        differing.push_back(position);
    if (!differing.empty())
      for (Layer &layer : layers)
        layer.load(differing);
  }
  return success();
}

} // namespace pumice
