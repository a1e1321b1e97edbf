#include "Assembler.h"

#include "pumice/Graph/Indices/Extent.h"

namespace pumice::spirv {
namespace {

using enum spv::Op;

/// SPIR-V 1.3 is the newest version that Vulkan 1.1 accepts.
constexpr uint32_t kVersion = 0x00010300;

Words literal(StringRef text) {
  Words words(text.size() / 4 + 1, 0);
  for (auto [position, character] : llvm::enumerate(text.bytes()))
    words[position / 4].bits |= uint32_t{character} << position % 4 * 8;
  return words;
}

} // namespace

void Assembler::append(Section &section, spv::Op op, ArrayRef<Word> operands) {
  section.push_back((operands.size() + 1) << spv::WordCountShift | Word(op).bits);
  for (Word operand : operands)
    section.push_back(operand.bits);
}

std::pair<uint32_t, bool> Assembler::intern(spv::Op op, ArrayRef<Word> before,
                                            ArrayRef<Word> after) {
  Section key;
  append(key, op, joined<Words>(before, after));
  auto [entry, isNew] = interned.try_emplace(key, nextId);
  if (isNew)
    append(globals, op, joined<Words>(before, {nextId++}, after));
  return {entry->second, isNew};
}

TypeId Assembler::type(spv::Op op, ArrayRef<Word> operands, function_ref<void(TypeId)> decorate) {
  auto [id, isNew] = intern(op, {}, operands);
  if (isNew && decorate)
    decorate(TypeId{id});
  return TypeId{id};
}

Result Assembler::constant(spv::Op op, TypeId type, ArrayRef<Word> operands) {
  return {intern(op, {type}, operands).first, type};
}

TypeId Assembler::pointer(spv::StorageClass storage, TypeId pointee) {
  return type(OpTypePointer, {storage, pointee});
}

Result Assembler::variable(spv::StorageClass storage, TypeId pointee) {
  TypeId type = pointer(storage, pointee);
  Result result{nextId++, type};
  append(storage == spv::StorageClass::Function ? locals : globals, OpVariable,
         {type, result, storage});
  if (storage == spv::StorageClass::Input)
    inputs.push_back(result);
  return result;
}

Result Assembler::emit(spv::Op op, TypeId type, ArrayRef<Word> operands) {
  Result result{nextId++, type};
  append(body, op, joined<Words>({type, result}, operands));
  return result;
}

Result Assembler::emit(GLSLstd450 function, TypeId type, ArrayRef<Word> operands) {
  return emit(OpExtInst, type, joined<Words>({kGlsl, function}, operands));
}

void Assembler::beginBlock(Label label) {
  emit(OpLabel, {label});
  currentBlock = label;
}

Assembler::Phi Assembler::beginPhi(Result first, Label from) {
  Result result = emit(OpPhi, first.type, {first, from, 0, 0});
  return {result, body.size() - 2};
}

void Assembler::finishPhi(Phi phi, Result second, Label from) {
  body[phi.secondOperand] = second.id;
  body[phi.secondOperand + 1] = Word(from).bits;
}

std::vector<uint32_t> Assembler::finish(uint32_t threads) {
  TypeId nothing = type(OpTypeVoid), signature = type(OpTypeFunction, {nothing});
  Section words = {spv::MagicNumber, kVersion, /*generator=*/0, nextId, /*schema=*/0};
  for (spv::Capability capability : capabilities)
    append(words, OpCapability, {capability});
  for (const std::string &extension : extensions)
    append(words, OpExtension, literal(extension));
  append(words, OpExtInstImport, joined<Words>({kGlsl}, literal("GLSL.std.450")));
  append(words, OpMemoryModel,
         {spv::AddressingModel::Logical, has(spv::Capability::VulkanMemoryModel)
                                             ? spv::MemoryModel::Vulkan
                                             : spv::MemoryModel::GLSL450});
  append(words, OpEntryPoint,
         joined<Words>({spv::ExecutionModel::GLCompute, kMain}, literal("main"), inputs));
  append(words, OpExecutionMode, {kMain, spv::ExecutionMode::LocalSize, threads, 1, 1});
  if (has(spv::Capability::SignedZeroInfNanPreserve))
    append(words, OpExecutionMode,
           {kMain, spv::ExecutionMode::SignedZeroInfNanPreserve, /*bits=*/32});
  llvm::append_range(words, annotations);
  llvm::append_range(words, globals);
  append(words, OpFunction, {nothing, kMain, spv::FunctionControlMask::MaskNone, signature});
  append(words, OpLabel, {kEntry});
  llvm::append_range(words, locals);
  llvm::append_range(words, body);
  append(words, OpReturn, {});
  append(words, OpFunctionEnd, {});
  return words;
}

} // namespace pumice::spirv
