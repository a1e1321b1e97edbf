// The compiler's front door. It shows no MLIR, and turns diagnostics into pumice::Error.

#ifndef PUMICE_COMPILER_H
#define PUMICE_COMPILER_H

#include "pumice/Import/OnnxModel.h"
#include "schema/Target_generated.h"

#include <filesystem>
#include <memory>

namespace pumice {

class Module;
class Tuning;

enum class Precision { Model, FP32, FP16 };
enum class Storage { Auto, Buffer, Texture };

struct CompileOptions {
  schema::TargetT target;
  Precision precision = Precision::Model;
  /// With FP16, products of fp16 tensors may be summed in fp16, on devices where that is faster.
  Precision accumulate = Precision::FP32;
  Storage storage = Storage::Auto;
  /// The names of nodes whose operands and results are never stored in fp16.
  std::vector<std::string> keepFp32;
  /// Whether the result of each of the model's dispatches is an output too: "#0", "#1" and so on.
  bool expose = false;
  /// If not empty, receives the IR after every stage and each kernel's SPIR-V disassembly.
  std::filesystem::path dumpDirectory;
  /// If not empty, a schedule in the text IR that replaces the policy's choice wherever it applies.
  std::string schedule;
  /// If not null, has schedules for particular groups, and notes which of them are used.
  std::shared_ptr<Tuning> tuning;
};

std::shared_ptr<Module> compile(const OnnxModel &model, const CompileOptions &options);

/// Compiles a file of Pumice's text IR.
std::shared_ptr<Module> compile(const std::filesystem::path &path, const CompileOptions &options);

/// The ONNX operators that can be imported, sorted.
std::vector<std::string> supportedOnnxOps();

std::string disassemble(std::span<const uint32_t> spirv);

} // namespace pumice

#endif // PUMICE_COMPILER_H
