#include "Emitter.h"

#include "pumice/Support/Diagnostics.h"
#include "pumice/Target/Preferences.h"

namespace pumice::spirv {
namespace {

using enum spv::Op;

bool isSupported(Type type) {
  if (auto vector = dyn_cast<VectorType>(type))
    return vector.getRank() == 1 && vector.getNumElements() >= 2 && vector.getNumElements() <= 4 &&
           isSupported(vector.getElementType());
  return type.isF32() || type.isSignlessInteger(32) || type.isSignlessInteger(1) ||
         isa<IndexType, MemRefType, kernel::MatrixType>(type);
}

/// Returns whether `op` gets RelaxedPrecision, which lets a driver compute it in fp16. That applies
/// to arithmetic marked kernel.relaxed, and to the texels and components that only such arithmetic
/// uses. The decoration needs no device feature, and a driver may ignore it.
bool isRelaxed(Operation *op) {
  if (isa<arith::AddFOp, arith::MulFOp>(op))
    return op->hasAttr(kernel::kRelaxed);
  return isa<kernel::TextureLoadOp, kernel::TextureSampleOp, vector::ExtractOp, vector::BroadcastOp,
             vector::FromElementsOp>(op) &&
         !op->use_empty() && llvm::all_of(op->getUsers(), isRelaxed);
}

/// Returns whether `op` produces texels or components that are only multiplied, as in the inner
/// loop of a contraction.
bool isOnlyMultiplied(Operation *op) {
  return isa<kernel::TextureLoadOp, kernel::TextureSampleOp, vector::ExtractOp, vector::BroadcastOp,
             vector::FromElementsOp>(op) &&
         llvm::all_of(op->getUsers(), [](Operation *user) {
           return (isa<arith::MulFOp>(user) && !user->hasAttr(kernel::kExact)) ||
                  isOnlyMultiplied(user);
         });
}

bool isRelaxedSum(Value value) {
  if (auto loop = value.getDefiningOp<scf::ForOp>())
    return isRelaxedSum(loop.getYieldedValues()[cast<OpResult>(value).getResultNumber()]);
  return value.getDefiningOp<arith::AddFOp>() && isRelaxed(value.getDefiningOp());
}

} // namespace

FailureOr<Binary> emit(func::FuncOp kernel, const Target &target) {
  return Emitter(kernel, target).run();
}

FailureOr<Binary> Emitter::run() {
  // Cooperative matrices require the Vulkan memory model. Look for them first, because that model
  // changes how shared memory accesses are emitted.
  function.walk([&](Operation *op) {
    bool knowsLayout =
        isa<kernel::FragmentLoadOp, kernel::FragmentMulAddOp, kernel::SubgroupShuffleOp>(op);
    if (knowsLayout)
      binary.features.insert(schema::Feature::FragmentLayout);
    if (knowsLayout || llvm::any_of(op->getResultTypes(), llvm::IsaPred<kernel::MatrixType>)) {
      code.require(spv::Capability::VulkanMemoryModel);
      code.require("SPV_KHR_vulkan_memory_model");
    }
  });
  if (hasFeature(target, schema::Feature::SpecialFloats)) {
    code.require(spv::Capability::SignedZeroInfNanPreserve);
    code.require("SPV_KHR_float_controls");
  }
  if (failed(emitBlock(function.front())))
    return failure();

  kernel::LaunchAttr launch = kernel::launchOf(function);
  binary.words = code.finish(launch.getThreads());
  using enum schema::Feature;
  for (auto [capability, feature] :
       {std::pair(spv::Capability::Float16, Float16),
        {spv::Capability::VulkanMemoryModel, MemoryModel},
        {spv::Capability::CooperativeMatrixKHR, CooperativeMatrix},
        {spv::Capability::DotProduct, IntegerDot},
        {spv::Capability::SignedZeroInfNanPreserve, SpecialFloats},
        {spv::Capability::GroupNonUniformVote, SubgroupArithmetic},
        {spv::Capability::GroupNonUniformArithmetic, SubgroupArithmetic}})
    if (code.has(capability))
      binary.features.insert(feature);
  if (launch.getSubgroupSize() > 0)
    binary.features.insert(FixedSubgroupSize);

  if (std::optional<std::string> error = validate(binary.words))
    return function.emitOpError() << "gives invalid SPIR-V: " << *error;
  return binary;
}

/// Returns whether to give an image RelaxedPrecision, which loses nothing for an f16 image. But an
/// Adreno then converts each texel that feeds an fp32 accumulator, so there it pays only if all the
/// image's readers are relaxed. Outside contractions there is little to gain, and NVIDIA's driver
/// 580 rejects some such kernels.
bool Emitter::isRelaxedImage(Value argument) {
  auto [entry, isNew] = relaxedImages.try_emplace(argument);
  Layout layout = Layout::of(argument);
  if (isNew)
    entry->second =
        layout.isImage() && layout.getStorage().isF16() &&
        llvm::all_of(argument.getUsers(),
                     preferencesOf(target).wantsRelaxedImages ? isOnlyMultiplied : isRelaxed);
  return entry->second;
}

LogicalResult Emitter::emitBlock(Block &block) {
  for (Operation &op : block.without_terminator()) {
    if (!llvm::all_of(op.getResultTypes(), isSupported))
      return emitUnsupported(op.getLoc()) << "a kernel computes in f32, i64, i32, i1 and index, "
                                             "and in vectors of 2 to 4, not in "
                                          << op.getResultTypes();
    if (isa<scf::ForOp, scf::IfOp>(op)) {
      auto loop = dyn_cast<scf::ForOp>(op);
      if (failed(loop ? emitLoop(loop) : emitBranch(cast<scf::IfOp>(op))))
        return failure();
      continue;
    }
    std::optional<Result> result;
    for (auto family : {&Emitter::emitArithmetic, &Emitter::emitThreads, &Emitter::emitMemory,
                        &Emitter::emitMatrix})
      if (!result)
        result = (this->*family)(&op);
    if (!result)
      return emitUnsupported(op.getLoc())
             << "a kernel cannot use '" << op.getName() << "' like this\n"
             << "  docs/ir.md lists the ops that it can use";
    if (op.getNumResults() > 0)
      results[op.getResult(0)] = *result;
    bool fetches = isa<kernel::TextureLoadOp, kernel::TextureSampleOp>(op);
    if (isRelaxed(&op) || (fetches && isRelaxedImage(op.getOperand(0))))
      code.annotate(OpDecorate, {*result, spv::Decoration::RelaxedPrecision});
    if (op.hasAttr(kernel::kExact))
      code.annotate(OpDecorate, {*result, spv::Decoration::NoContraction});
  }
  return success();
}

LogicalResult Emitter::emitLoop(scf::ForOp loop) {
  Label before = code.getCurrentBlock(), header = code.newLabel(), body = code.newLabel(),
        latch = code.newLabel(), after = code.newLabel();
  code.emit(OpBranch, {header});

  code.beginBlock(header);
  Assembler::Phi counter = code.beginPhi((*this)[loop.getLowerBound()], before);
  results[loop.getInductionVar()] = counter.result;
  // NVIDIA's driver 580 crashes on the phi of a boolean whose next value is loop-invariant. Such a
  // value needs no phi: a select on the counter can tell the first iteration from the others.
  auto needsPhi = [&](Value next) {
    return !elementTypeOf(next).isInteger(1) || !loop.isDefinedOutsideOfLoop(next);
  };
  auto values = llvm::zip_equal(loop.getInitArgs(), loop.getRegionIterArgs(),
                                loop.getYieldedValues(), loop.getResults());
  SmallVector<std::pair<Assembler::Phi, Value>> carried;
  for (auto [first, inside, next, last] : values) {
    if (!needsPhi(next))
      continue;
    Assembler::Phi phi = code.beginPhi((*this)[first], before);
    carried.emplace_back(phi, next);
    results[inside] = phi.result;
    results[last] = phi.result;
    if (isRelaxedSum(last))
      code.annotate(OpDecorate, {phi.result, spv::Decoration::RelaxedPrecision});
  }
  for (auto [first, inside, next, last] : values) {
    if (needsPhi(next))
      continue;
    Result value = (*this)[next];
    if (first != next) {
      Result isFirst = code.emit(OpIEqual, typeOf(b.getI1Type()),
                                 {counter.result, (*this)[loop.getLowerBound()]});
      value =
          code.emit(OpSelect, value.type, {splat(isFirst, next.getType()), (*this)[first], value});
    }
    results[inside] = value;
    results[last] = value;
  }
  Result continues = code.emit(OpSLessThan, typeOf(b.getI1Type()),
                               {counter.result, (*this)[loop.getUpperBound()]});
  // The schedule has already unrolled what it wants. Mesa would unroll the rest, and take thirty
  // times as long to compile.
  code.emit(OpLoopMerge, {after, latch, spv::LoopControlMask::DontUnroll});
  code.emit(OpBranchConditional, {continues, body, after});

  code.beginBlock(body);
  if (failed(emitBlock(*loop.getBody())))
    return failure();
  code.emit(OpBranch, {latch});

  code.beginBlock(latch);
  Result next = code.emit(OpIAdd, counter.result.type, {counter.result, (*this)[loop.getStep()]});
  code.finishPhi(counter, next, latch);
  for (auto [phi, value] : carried)
    code.finishPhi(phi, (*this)[value], latch);
  code.emit(OpBranch, {header});
  code.beginBlock(after);
  return success();
}

LogicalResult Emitter::emitBranch(scf::IfOp branch) {
  Label after = code.newLabel(), whenTrue = code.newLabel();
  Label whenFalse = branch.elseBlock() ? code.newLabel() : after;
  // A branch with an empty else exists only to skip work, so the driver must not flatten it.
  bool skipsWork = branch.getNumResults() > 0 && branch.elseBlock()->without_terminator().empty();
  code.emit(OpSelectionMerge, {after, skipsWork ? spv::SelectionControlMask::DontFlatten
                                                : spv::SelectionControlMask::MaskNone});
  code.emit(OpBranchConditional, {(*this)[branch.getCondition()], whenTrue, whenFalse});

  SmallVector<Label, 2> ends;
  for (auto [label, block] :
       {std::pair(whenTrue, branch.thenBlock()), {whenFalse, branch.elseBlock()}}) {
    if (!block)
      continue;
    code.beginBlock(label);
    if (failed(emitBlock(*block)))
      return failure();
    ends.push_back(code.getCurrentBlock());
    code.emit(OpBranch, {after});
  }
  code.beginBlock(after);
  for (auto [position, result] : llvm::enumerate(branch.getResults())) {
    Result merged = code.emit(OpPhi, typeOf(result.getType()),
                              {(*this)[branch.thenYield().getOperand(position)], ends[0],
                               (*this)[branch.elseYield().getOperand(position)], ends[1]});
    results[result] = merged;
  }
  return success();
}

TypeId Emitter::typeOf(Type type) {
  if (auto vector = dyn_cast<VectorType>(type))
    return code.type(OpTypeVector, {typeOf(vector.getElementType()), vector.getNumElements()});
  if (auto matrix = dyn_cast<kernel::MatrixType>(type))
    return matrixType(matrix);
  if (type.isF16())
    code.require(spv::Capability::Float16);
  if (isa<FloatType>(type))
    return code.type(OpTypeFloat, {type.getIntOrFloatBitWidth()});
  return type.isInteger(1) ? code.type(OpTypeBool) : code.type(OpTypeInt, {32, /*signed=*/0});
}

Result Emitter::word(Word value) {
  return code.constant(OpConstant, typeOf(b.getI32Type()), {value});
}

Result Emitter::constant(TypedAttr value) {
  TypeId type = typeOf(value.getType());
  if (auto elements = dyn_cast<DenseElementsAttr>(value)) {
    Words components;
    for (Attribute component : elements.getValues<Attribute>())
      components.push_back(constant(cast<TypedAttr>(component)));
    return code.constant(OpConstantComposite, type, components);
  }
  if (auto real = dyn_cast<FloatAttr>(value))
    return code.constant(OpConstant, type, {real.getValue().bitcastToAPInt().getZExtValue()});
  if (auto truth = dyn_cast<BoolAttr>(value))
    return code.constant(truth.getValue() ? OpConstantTrue : OpConstantFalse, type);
  return word(cast<IntegerAttr>(value).getValue().getZExtValue());
}

} // namespace pumice::spirv
