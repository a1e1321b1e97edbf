// Emits the ops of the arith, math and vector dialects.

#include "Emitter.h"

namespace pumice::spirv {
namespace {

using enum spv::Op;
using Instruction = std::variant<spv::Op, GLSLstd450>;

const llvm::StringMap<Instruction> &numberInstructions() {
  static const llvm::StringMap<Instruction> table = {
      {"arith.addf", OpFAdd},
      {"arith.addi", OpIAdd},
      {"arith.andi", OpBitwiseAnd},
      {"arith.bitcast", OpBitcast},
      {"arith.divf", OpFDiv},
      {"arith.divsi", OpSDiv},
      {"arith.divui", OpUDiv},
      {"arith.fptosi", OpConvertFToS},
      {"arith.fptoui", OpConvertFToU},
      {"arith.index_cast", OpCopyObject},
      {"arith.maxnumf", GLSLstd450NMax},
      {"arith.maxsi", GLSLstd450SMax},
      {"arith.maxui", GLSLstd450UMax},
      {"arith.minnumf", GLSLstd450NMin},
      {"arith.minsi", GLSLstd450SMin},
      {"arith.minui", GLSLstd450UMin},
      {"arith.mulf", OpFMul},
      {"arith.muli", OpIMul},
      {"arith.negf", OpFNegate},
      {"arith.ori", OpBitwiseOr},
      {"arith.remui", OpUMod},
      {"arith.shli", OpShiftLeftLogical},
      {"arith.shrsi", OpShiftRightArithmetic},
      {"arith.shrui", OpShiftRightLogical},
      {"arith.sitofp", OpConvertSToF},
      {"arith.subf", OpFSub},
      {"arith.subi", OpISub},
      {"arith.uitofp", OpConvertUToF},
      {"arith.xori", OpBitwiseXor},
      {"kernel.pack_halves", GLSLstd450PackHalf2x16},
      {"kernel.unpack_halves", GLSLstd450UnpackHalf2x16},
      {"math.absf", GLSLstd450FAbs},
      {"math.absi", GLSLstd450SAbs},
      {"math.ceil", GLSLstd450Ceil},
      {"math.exp", GLSLstd450Exp},
      {"math.floor", GLSLstd450Floor},
      {"math.fma", GLSLstd450Fma},
      {"math.log", GLSLstd450Log},
      {"math.roundeven", GLSLstd450RoundEven},
      {"math.rsqrt", GLSLstd450InverseSqrt},
      {"math.sqrt", GLSLstd450Sqrt},
  };
  return table;
}

std::optional<Instruction> booleanInstruction(Operation *op) {
  if (auto compare = dyn_cast<arith::CmpIOp>(op)) {
    if (compare.getPredicate() > arith::CmpIPredicate::ne)
      return std::nullopt;
    return compare.getPredicate() == arith::CmpIPredicate::eq ? OpLogicalEqual : OpLogicalNotEqual;
  }
  return TypeSwitch<Operation *, std::optional<Instruction>>(op)
      .Case([](arith::AndIOp) { return OpLogicalAnd; })
      .Case([](arith::OrIOp) { return OpLogicalOr; })
      .Case([](arith::XOrIOp) { return OpLogicalNotEqual; })
      .Default([](Operation *) { return std::nullopt; });
}

std::optional<Instruction> instructionFor(Operation *op) {
  // This table is indexed by arith::CmpIPredicate.
  static constexpr std::array kIntegerComparisons = {
      OpIEqual,       OpINotEqual,         OpSLessThan, OpSLessThanEqual,
      OpSGreaterThan, OpSGreaterThanEqual, OpULessThan, OpULessThanEqual,
      OpUGreaterThan, OpUGreaterThanEqual};
  static const std::map<arith::CmpFPredicate, spv::Op> kFloatComparisons = {
      {arith::CmpFPredicate::OEQ, OpFOrdEqual},
      {arith::CmpFPredicate::OGE, OpFOrdGreaterThanEqual},
      {arith::CmpFPredicate::OGT, OpFOrdGreaterThan},
      {arith::CmpFPredicate::OLE, OpFOrdLessThanEqual},
      {arith::CmpFPredicate::OLT, OpFOrdLessThan},
      {arith::CmpFPredicate::UNE, OpFUnordNotEqual}};

  if (op->getNumOperands() > 0 && elementTypeOf(op->getOperand(0)).isInteger(1))
    return booleanInstruction(op);
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return kIntegerComparisons[static_cast<size_t>(compare.getPredicate())];
  if (auto compare = dyn_cast<arith::CmpFOp>(op);
      compare && kFloatComparisons.contains(compare.getPredicate()))
    return kFloatComparisons.at(compare.getPredicate());
  auto found = numberInstructions().find(op->getName().getStringRef());
  return found == numberInstructions().end() ? std::nullopt : std::optional(found->second);
}

} // namespace

Result Emitter::splat(Result scalar, Type type) {
  auto vector = dyn_cast<VectorType>(type);
  if (!vector)
    return scalar;
  return code.emit(OpCompositeConstruct, typeOf(type), Words(vector.getNumElements(), scalar));
}

std::optional<Result> Emitter::emitArithmetic(Operation *op) {
  if (op->getNumResults() == 0)
    return std::nullopt;
  Type type = op->getResult(0).getType();
  auto operands = [&] {
    return llvm::map_to_vector<8>(op->getOperands(), [&](Value v) -> Word { return (*this)[v]; });
  };
  if (std::optional<Instruction> instruction = instructionFor(op))
    return std::visit([&](auto which) { return code.emit(which, typeOf(type), operands()); },
                      *instruction);

  return TypeSwitch<Operation *, std::optional<Result>>(op)
      .Case([&](arith::ConstantOp value) { return constant(value.getValue()); })
      .Case([&](arith::SelectOp select) {
        // Before SPIR-V 1.4, selecting a vector needs a vector condition.
        Words words = operands();
        Value condition = select.getCondition();
        if (auto vector = dyn_cast<VectorType>(type); vector && condition.getType().isInteger(1))
          words[0] = splat((*this)[condition], vector.clone(b.getI1Type()));
        return code.emit(OpSelect, typeOf(type), words);
      })
      .Case([&](arith::ExtUIOp) {
        return code.emit(OpSelect, typeOf(type),
                         {operands()[0], splat(word(1), type), splat(word(0), type)});
      })
      .Case([&](kernel::DotOp dot) {
        code.require("SPV_KHR_integer_dot_product");
        code.require(spv::Capability::DotProduct);
        code.require(spv::Capability::DotProductInput4x8BitPacked);
        return code.emit(dot.getSignedLhs() ? OpSDot : OpSUDot, typeOf(type),
                         {(*this)[dot.getRhs()], (*this)[dot.getLhs()],
                          spv::PackedVectorFormat::PackedVectorFormat4x8Bit});
      })
      .Case([&](arith::MulUIExtendedOp product) {
        TypeId half = typeOf(type);
        Result both = code.emit(OpUMulExtended, code.type(OpTypeStruct, {half, half}), operands());
        results[product.getHigh()] = code.emit(OpCompositeExtract, half, {both, 1});
        return code.emit(OpCompositeExtract, half, {both, 0});
      })
      .Case([&](vector::BroadcastOp broadcast) {
        Result source = (*this)[broadcast.getSource()];
        return broadcast.getSourceType() == type ? source : splat(source, type);
      })
      .Case([&](vector::FromElementsOp) {
        return code.emit(OpCompositeConstruct, typeOf(type), operands());
      })
      .Case([&](vector::ExtractOp extract) {
        Result source = (*this)[extract.getVector()];
        TypeId element = typeOf(type);
        if (extract.hasDynamicPosition())
          return code.emit(OpVectorExtractDynamic, element,
                           {source, (*this)[extract.getDynamicPosition()[0]]});
        if (extract.getStaticPosition().empty())
          return source;
        return code.emit(OpCompositeExtract, element, {source, extract.getStaticPosition()[0]});
      })
      .Default([](Operation *) { return std::nullopt; });
}

} // namespace pumice::spirv
