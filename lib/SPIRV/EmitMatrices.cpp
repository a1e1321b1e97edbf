// Emits the types and the ops of cooperative matrices.

#include "Emitter.h"

namespace pumice::spirv {

using namespace kernel;
using enum spv::Op;

TypeId Emitter::matrixType(MatrixType matrix) {
  code.require(spv::Capability::CooperativeMatrixKHR);
  code.require("SPV_KHR_cooperative_matrix");
  Type element = matrix.getElement();
  bool isLhs = matrix.getRole() == "lhs", isRhs = matrix.getRole() == "rhs";
  // The type of the sums tells that of the operands too.
  using enum schema::DataType;
  schema::MatrixShapeT shape{.m = static_cast<uint32_t>(matrix.getM()),
                             .n = static_cast<uint32_t>(matrix.getN()),
                             .k = static_cast<uint32_t>(matrix.getK()),
                             .operand = element.isInteger() ? I8 : F16,
                             .accumulator = element.isInteger() ? I32
                                            : element.isF16()   ? F16
                                                                : F32};
  if (!isLhs && !isRhs && !llvm::is_contained(binary.matrixShapes, shape))
    binary.matrixShapes.push_back(shape);
  // A device offers matrices of bytes only if shaderInt8 is enabled.
  if (element.isInteger(8))
    code.require(spv::Capability::Int8);
  TypeId component = element.isInteger()
                         ? code.type(OpTypeInt, {element.getIntOrFloatBitWidth(), /*signed=*/1})
                         : typeOf(element);
  using enum spv::CooperativeMatrixUse;
  return code.type(OpTypeCooperativeMatrixKHR, {component, word(spv::Scope::Subgroup),
                                                word(isRhs ? matrix.getK() : matrix.getM()),
                                                word(isLhs ? matrix.getK() : matrix.getN()),
                                                word(isLhs   ? MatrixAKHR
                                                     : isRhs ? MatrixBKHR
                                                             : MatrixAccumulatorKHR)});
}

std::optional<Result> Emitter::emitMatrix(Operation *op) {
  using enum spv::CooperativeMatrixLayout;
  auto start = [&](auto access) {
    return elementPointer(access.getTile(), access.getOffset(), elementTypeOf(access.getTile()));
  };
  return TypeSwitch<Operation *, std::optional<Result>>(op)
      .Case(
          [&](MatrixZeroOp zero) { return code.constant(OpConstantNull, typeOf(zero.getType())); })
      .Case([&](MatrixLoadOp load) {
        Words operands = {start(load), word(load.getColumnMajor() ? ColumnMajorKHR : RowMajorKHR),
                          word(load.getStride())};
        operands.append(accessOperands(load.getTile(), /*writes=*/false));
        return code.emit(OpCooperativeMatrixLoadKHR, typeOf(load.getType()), operands);
      })
      .Case([&](MatrixStoreOp store) {
        Words operands = {start(store), (*this)[store.getValue()], word(RowMajorKHR),
                          word(store.getStride())};
        operands.append(accessOperands(store.getTile(), /*writes=*/true));
        code.emit(OpCooperativeMatrixStoreKHR, operands);
        return Result();
      })
      .Case([&](MatrixScaleOp scale) {
        return code.emit(OpFMul, typeOf(scale.getType()),
                         {(*this)[scale.getValue()], (*this)[scale.getFactors()]});
      })
      .Case([&](MatrixConvertOp convert) {
        return code.emit(OpFConvert, typeOf(convert.getType()), {(*this)[convert.getValue()]});
      })
      .Case([&](MatrixMulAddOp product) {
        Words operands = {(*this)[product.getLhs()], (*this)[product.getRhs()],
                          (*this)[product.getSum()]};
        using enum spv::CooperativeMatrixOperandsMask;
        if (product.getType().getElement().isInteger())
          operands.push_back(MatrixASignedComponentsKHR | MatrixBSignedComponentsKHR |
                             MatrixCSignedComponentsKHR | MatrixResultSignedComponentsKHR);
        return code.emit(OpCooperativeMatrixMulAddKHR, typeOf(product.getType()), operands);
      })
      .Default([](Operation *) { return std::nullopt; });
}

/// Only the driver knows how many elements a thread holds. So each operand becomes a variable,
/// which a loop indexes. The driver unrolls that loop, and the variables stay in registers.
LogicalResult Emitter::emitMap(MatrixMapOp map) {
  constexpr auto kFunction = spv::StorageClass::Function;
  TypeId i32 = typeOf(b.getI32Type());
  auto declare = [&](Result first) {
    Result variable = code.variable(kFunction, first.type);
    code.emit(OpStore, {variable, first});
    return variable;
  };
  SmallVector<Result> variables =
      llvm::map_to_vector(map.getValues(), [&](Value value) { return declare((*this)[value]); });
  Type matrix = *llvm::find_if(map.getOperandTypes(), llvm::IsaPred<MatrixType>);
  Result length = code.emit(OpCooperativeMatrixLengthKHR, i32, {typeOf(matrix)});

  Label before = code.getCurrentBlock(), header = code.newLabel(), body = code.newLabel(),
        latch = code.newLabel(), after = code.newLabel();
  code.emit(OpBranch, {header});
  code.beginBlock(header);
  Assembler::Phi counter = code.beginPhi(word(0), before);
  Result continues = code.emit(OpULessThan, typeOf(b.getI1Type()), {counter.result, length});
  code.emit(OpLoopMerge, {after, latch, spv::LoopControlMask::Unroll});
  code.emit(OpBranchConditional, {continues, body, after});

  code.beginBlock(body);
  Block &block = *map.getBody();
  SmallVector<Result> places = variables;
  for (auto [place, type, element] :
       llvm::zip_equal(places, map.getOperandTypes(), block.getArguments())) {
    TypeId scalar = typeOf(element.getType());
    if (type == matrix)
      place = code.emit(OpAccessChain, code.pointer(kFunction, scalar), {place, counter.result});
    results[element] = code.emit(OpLoad, scalar, {place});
  }
  if (failed(emitBlock(block)))
    return failure();
  for (auto [place, element, next] :
       llvm::zip_equal(places, block.getArguments(), block.getTerminator()->getOperands()))
    if (next != element)
      code.emit(OpStore, {place, (*this)[next]});
  code.emit(OpBranch, {latch});

  code.beginBlock(latch);
  code.finishPhi(counter, code.emit(OpIAdd, i32, {counter.result, word(1)}), latch);
  code.emit(OpBranch, {header});
  code.beginBlock(after);
  for (auto [variable, result] : llvm::zip_equal(variables, map.getResults()))
    if (!result.use_empty())
      results[result] = code.emit(OpLoad, typeOf(result.getType()), {variable});
  return success();
}

} // namespace pumice::spirv
