// Emits the types and the ops of cooperative matrices.

#include "Emitter.h"

#include "pumice/Kernel/Fragments.h"

namespace pumice::spirv {

using namespace kernel;
using enum spv::Op;

namespace {

MatrixType fragmentType(StringRef role, Type sum) {
  mlir::Builder b(sum.getContext());
  Type operand = sum.isF32() ? Type(b.getF16Type()) : b.getI8Type();
  return MatrixType::get(sum.getContext(), role, kFragmentSide, kQuads, sum.isF32() ? 16 : 32,
                         role == "sum" ? sum : operand);
}

/// Returns where each of a fragment's words lies among the elements of its matrix. Those go row by
/// row, while the words of an lhs are in the order of the hardware's registers.
ArrayRef<uint32_t> wordOrder(MatrixType type) {
  static constexpr uint32_t kLhs[] = {0, 2, 1, 3}, kRhs[] = {0, 1}, kSum[] = {0, 1, 2, 3};
  return type.getRole() == "lhs" ? kLhs : type.getRole() == "rhs" ? ArrayRef(kRhs) : kSum;
}

uint32_t countPerWord(MatrixType type) { return 32 / type.getElement().getIntOrFloatBitWidth(); }

} // namespace

TypeId Emitter::componentType(Type element) {
  // A device offers matrices of bytes only if shaderInt8 is enabled.
  if (element.isInteger(8))
    code.require(spv::Capability::Int8);
  return element.isInteger() ? code.type(OpTypeInt, {element.getIntOrFloatBitWidth(), /*signed=*/1})
                             : typeOf(element);
}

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
  using enum spv::CooperativeMatrixUse;
  return code.type(OpTypeCooperativeMatrixKHR, {componentType(element), word(spv::Scope::Subgroup),
                                                word(isRhs ? matrix.getK() : matrix.getM()),
                                                word(isLhs ? matrix.getK() : matrix.getN()),
                                                word(isLhs   ? MatrixAKHR
                                                     : isRhs ? MatrixBKHR
                                                             : MatrixAccumulatorKHR)});
}

/// Loads from `further` vectors past the offset.
Result Emitter::loadMatrix(MatrixType type, Value tile, Value offset, int64_t stride,
                           bool isColumnMajor, int64_t further) {
  using enum spv::CooperativeMatrixLayout;
  Result position = (*this)[offset];
  if (further != 0)
    position = code.emit(OpIAdd, position.type, {position, word(further)});
  TypeId pointer = code.pointer(spv::StorageClass::Workgroup, typeOf(elementTypeOf(tile)));
  Words operands = {code.emit(OpAccessChain, pointer, {(*this)[tile], position}),
                    word(isColumnMajor ? ColumnMajorKHR : RowMajorKHR), word(stride)};
  operands.append(accessOperands(tile, /*writes=*/false));
  return code.emit(OpCooperativeMatrixLoadKHR, typeOf(type), operands);
}

Result Emitter::multiplyAdd(MatrixType type, Result lhs, Result rhs, Result sum) {
  Words operands = {lhs, rhs, sum};
  using enum spv::CooperativeMatrixOperandsMask;
  if (type.getElement().isInteger())
    operands.push_back(MatrixASignedComponentsKHR | MatrixBSignedComponentsKHR |
                       MatrixCSignedComponentsKHR | MatrixResultSignedComponentsKHR);
  return code.emit(OpCooperativeMatrixMulAddKHR, typeOf(type), operands);
}

/// A driver keeps a matrix in the registers that hold its words, so for floats this and
/// appendWords() cost no instruction. NVIDIA's driver 580 takes three for each word of bytes, or
/// nine if they come from a bitcast.
Result Emitter::toMatrix(Value words, MatrixType type) {
  TypeId element = componentType(type.getElement()), wordType = typeOf(elementTypeOf(words));
  uint32_t count = countPerWord(type);
  auto partOf = [&](Result whole, uint32_t i) {
    if (count == 1)
      return element == wordType ? whole : code.emit(OpBitcast, element, {whole});
    if (count == 2)
      return code.emit(
          OpCompositeExtract, element,
          {code.emit(OpBitcast, code.type(OpTypeVector, {element, count}), {whole}), i});
    return code.emit(OpSConvert, element,
                     {code.emit(OpShiftRightLogical, wordType, {whole, word(8 * i)})});
  };
  Result matrix = code.constant(OpConstantNull, typeOf(type));
  for (auto [number, place] : llvm::enumerate(wordOrder(type))) {
    Result whole = code.emit(OpCompositeExtract, wordType, {(*this)[words], number});
    for (uint32_t i : llvm::seq(count))
      matrix =
          code.emit(OpCompositeInsert, matrix.type, {partOf(whole, i), matrix, place * count + i});
  }
  return matrix;
}

void Emitter::appendWords(Words &words, Result matrix, MatrixType type) {
  TypeId element = componentType(type.getElement());
  uint32_t count = countPerWord(type);
  for (uint32_t place : wordOrder(type)) {
    Words parts;
    for (uint32_t i : llvm::seq(count))
      parts.push_back(code.emit(OpCompositeExtract, element, {matrix, place * count + i}));
    if (count > 1)
      parts = {code.emit(OpCompositeConstruct, code.type(OpTypeVector, {element, count}), parts)};
    words.push_back(
        type.getElement().isF32() ? parts[0] : code.emit(OpBitcast, typeOf(b.getI32Type()), parts));
  }
}

std::optional<Result> Emitter::emitMatrix(Operation *op) {
  return TypeSwitch<Operation *, std::optional<Result>>(op)
      .Case(
          [&](MatrixZeroOp zero) { return code.constant(OpConstantNull, typeOf(zero.getType())); })
      .Case([&](MatrixLoadOp load) {
        return loadMatrix(load.getType(), load.getTile(), load.getOffset(), load.getStride(),
                          load.getColumnMajor());
      })
      .Case([&](MatrixStoreOp store) {
        Value tile = store.getTile();
        Words operands = {elementPointer(tile, store.getOffset(), elementTypeOf(tile)),
                          (*this)[store.getValue()],
                          word(spv::CooperativeMatrixLayout::RowMajorKHR), word(store.getStride())};
        operands.append(accessOperands(tile, /*writes=*/true));
        code.emit(OpCooperativeMatrixStoreKHR, operands);
        return Result();
      })
      .Case([&](MatrixScaleOp scale) {
        return code.emit(OpFMul, typeOf(scale.getType()),
                         {(*this)[scale.getValue()], (*this)[scale.getFactors()]});
      })
      .Case([&](MatrixMulAddOp product) {
        return multiplyAdd(product.getType(), (*this)[product.getLhs()], (*this)[product.getRhs()],
                           (*this)[product.getSum()]);
      })
      .Case([&](ScaleHalvesOp scale) {
        TypeId pair = code.type(OpTypeVector, {typeOf(b.getF16Type()), 2});
        auto halves = [&](Value word) { return code.emit(OpBitcast, pair, {(*this)[word]}); };
        Result result = halves(scale.getValue());
        for (auto [step, other] :
             {std::pair(OpFSub, scale.getOffset()), {OpFMul, scale.getScale()}}) {
          result = code.emit(step, pair, {result, halves(other)});
          code.annotate(OpDecorate, {result, spv::Decoration::NoContraction});
        }
        return code.emit(OpBitcast, typeOf(scale.getType()), {result});
      })
      .Case([&](FragmentLoadOp load) {
        MatrixType type = fragmentType(load.getRhs() ? "rhs" : "lhs", b.getF32Type());
        int64_t stride = load.getStride(), second = load.getTransposed() ? 1 : kQuads * stride;
        Words words;
        for (int64_t half : llvm::seq(load.getRhs() ? 2 : 1))
          appendWords(words,
                      loadMatrix(type, load.getTile(), load.getOffset(), stride,
                                 load.getRhs() && !load.getTransposed(), half * second),
                      type);
        return code.emit(OpCompositeConstruct, typeOf(load.getType()), words);
      })
      .Case([&](FragmentMulAddOp product) {
        Type element = elementTypeOf(product.getSum());
        MatrixType type = fragmentType("sum", element);
        Result lhs = toMatrix(product.getLhs(), fragmentType("lhs", element));
        Result rhs = toMatrix(product.getRhs(), fragmentType("rhs", element));
        Words words;
        appendWords(words, multiplyAdd(type, lhs, rhs, toMatrix(product.getSum(), type)), type);
        return code.emit(OpCompositeConstruct, typeOf(product.getType()), words);
      })
      .Default([](Operation *) { return std::nullopt; });
}

} // namespace pumice::spirv
