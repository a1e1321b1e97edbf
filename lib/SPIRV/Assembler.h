// Assembles the words of a SPIR-V 1.3 module. It knows the binary format, but nothing about
// kernels.

#ifndef PUMICE_LIB_SPIRV_ASSEMBLER_H
#define PUMICE_LIB_SPIRV_ASSEMBLER_H

#include "pumice/Support/MLIR.h"

#include <spirv/unified1/GLSL.std.450.h>
#include <spirv/unified1/spirv.hpp11>

namespace pumice::spirv {

enum class TypeId : uint32_t {};
enum class Label : uint32_t {};

/// The result of an instruction.
struct Result {
  uint32_t id = 0;
  TypeId type{};
};

/// An operand: an id, an enumerant or a literal.
struct Word {
  Word(Result result) : bits(result.id) {}
  template <typename T>
    requires std::is_enum_v<T> || std::is_integral_v<T>
  Word(T value) : bits(static_cast<uint32_t>(value)) {}

  uint32_t bits;
};
using Words = SmallVector<Word, 8>;

class Assembler {
public:
  void require(spv::Capability capability) { capabilities.insert(capability); }
  void require(StringRef extension) { extensions.insert(extension.str()); }
  bool has(spv::Capability capability) const { return capabilities.contains(capability); }

  /// Types and constants are deduplicated. `decorate` is called only when a type is new.
  TypeId type(spv::Op op, ArrayRef<Word> operands = {}, function_ref<void(TypeId)> decorate = {});
  Result constant(spv::Op op, TypeId type, ArrayRef<Word> operands = {});
  TypeId pointer(spv::StorageClass storage, TypeId pointee);
  Result variable(spv::StorageClass storage, TypeId pointee);
  void annotate(spv::Op op, ArrayRef<Word> operands) { append(annotations, op, operands); }

  // These append to the body of the entry point, which is the only function.

  Result emit(spv::Op op, TypeId type, ArrayRef<Word> operands);
  void emit(spv::Op op, ArrayRef<Word> operands) { append(body, op, operands); }
  Result emit(GLSLstd450 function, TypeId type, ArrayRef<Word> operands);

  Label newLabel() { return Label{nextId++}; }
  void beginBlock(Label label);
  Label getCurrentBlock() const { return currentBlock; }

  /// An OpPhi with two incoming values. The second can be filled in later, as a loop's back edge
  /// needs.
  struct Phi {
    Result result;
    size_t secondOperand;
  };
  Phi beginPhi(Result first, Label from);
  void finishPhi(Phi phi, Result second, Label from);

  std::vector<uint32_t> finish(uint32_t threads);

private:
  using Section = std::vector<uint32_t>;
  static void append(Section &section, spv::Op op, ArrayRef<Word> operands);
  /// Returns the id of a type or a constant, and whether this call declared it.
  std::pair<uint32_t, bool> intern(spv::Op op, ArrayRef<Word> before, ArrayRef<Word> after);

  static constexpr uint32_t kGlsl = 1, kMain = 2;
  static constexpr Label kEntry{3};
  uint32_t nextId = 4;
  Label currentBlock = kEntry;

  std::set<spv::Capability> capabilities = {spv::Capability::Shader};
  std::set<std::string> extensions;
  Words inputs;
  Section annotations, globals, locals, body;
  std::map<Section, uint32_t> interned;
};

} // namespace pumice::spirv

#endif // PUMICE_LIB_SPIRV_ASSEMBLER_H
