#ifndef PUMICE_LIB_SPIRV_EMITTER_H
#define PUMICE_LIB_SPIRV_EMITTER_H

#include "Assembler.h"
#include "pumice/SPIRV/Emit.h"

namespace pumice::spirv {

/// Translates one kernel to SPIR-V, op by op. Every integer and index is an unsigned 32-bit word,
/// and the instructions carry the signedness.
class Emitter {
public:
  Emitter(func::FuncOp function, const Target &target)
      : function(function), target(target), b(function.getContext()),
        flagsBinding(function.getNumArguments() + kernel::countSizeRecords(function)) {}

  FailureOr<Binary> run();

private:
  // Emitter.cpp: types, constants and control flow
  LogicalResult emitBlock(Block &block);
  LogicalResult emitLoop(scf::ForOp loop);
  LogicalResult emitBranch(scf::IfOp branch);
  bool isRelaxedImage(Value argument);
  TypeId typeOf(Type type);
  Result constant(TypedAttr value);
  Result word(Word value);
  Result operator[](Value value) const { return results.at(value); }

  // Each emit function below returns nothing for an op outside its family, and an empty Result for
  // an op without results.

  // EmitArithmetic.cpp
  std::optional<Result> emitArithmetic(Operation *op);
  Result splat(Result scalar, Type type);

  // EmitDevice.cpp
  std::optional<Result> emitThreads(Operation *op);
  std::optional<Result> emitMemory(Operation *op);
  Result builtin(spv::BuiltIn which, Type type);
  Result descriptor(int64_t binding, spv::StorageClass storage, TypeId type,
                    function_ref<void(Result)> decorate = {});
  Result size(int64_t number);
  void emitFlag(kernel::FlagOp flag);
  Result bind(Value argument, spv::StorageClass storage, TypeId type);
  Result elementPointer(Value buffer, Value position, Type type);
  Result image(Value argument, bool withSampler = false);
  template <typename Op>
  Result texelCoordinates(Op op);
  Words accessOperands(Value buffer, bool writes);

  // EmitMatrices.cpp
  std::optional<Result> emitMatrix(Operation *op);
  Result loadMatrix(kernel::MatrixType type, Value tile, Value offset, int64_t stride,
                    bool isColumnMajor, int64_t further = 0);
  Result multiplyAdd(kernel::MatrixType type, Result lhs, Result rhs, Result sum);
  Result toMatrix(Value words, kernel::MatrixType type);
  void appendWords(Words &words, Result matrix, kernel::MatrixType type);
  TypeId componentType(Type element);
  TypeId matrixType(kernel::MatrixType matrix);

  func::FuncOp function;
  const Target &target;
  mlir::Builder b;
  /// The flags of run-time checks are bound after the arguments and the size records.
  int64_t flagsBinding;
  Assembler code;
  Binary binary;
  DenseMap<Value, Result> results;
  DenseMap<Value, bool> relaxedImages;
  std::map<spv::BuiltIn, Result> builtins;
  /// A binding has one variable for each type that it is accessed as.
  std::map<std::pair<int64_t, TypeId>, Result> descriptors;
};

} // namespace pumice::spirv

#endif // PUMICE_LIB_SPIRV_EMITTER_H
