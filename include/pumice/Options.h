// What the user asks of a compilation. Every pass may read this.

#ifndef PUMICE_OPTIONS_H
#define PUMICE_OPTIONS_H

#include "pumice/Target/Target.h"

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace pumice {

class Tuning;

enum class Precision { Model, FP32, FP16 };
enum class Storage { Auto, Buffer, Texture };

/// How weights of floats are rounded to integers.
struct Quantization {
  /// 4 or 8, or 0 to leave them as they are.
  int64_t bits = 0;
  /// This many neighbours along a product's depth share a scale. It is a multiple of 8.
  int64_t groupSize = 32;
  /// Otherwise each group has a zero point too.
  bool isSymmetric = true;
  /// The names of nodes whose weights stay floats.
  std::vector<std::string> skip;
  /// Whether a matmul of many rows by quantized weights may round its rows to 8 bits, by block.
  bool roundsActivations = false;
  /// The widths of particular nodes' weights, in place of `bits`.
  std::map<std::string, int64_t> overrides;
  /// `Nearest` takes a group's scale from its range, and `Search` looks for the one with the least
  /// error. `Nonuniform` does too, with 4-bit levels that lie closer together near 0.
  enum class Method { Nearest, Search, Nonuniform } method = Method::Nearest;
};

struct CompileOptions {
  Target target;
  Precision precision = Precision::Model;
  /// With FP16, products of fp16 tensors may be summed in fp16, on devices where that is faster.
  Precision accumulate = Precision::FP32;
  Storage storage = Storage::Auto;
  /// The names of nodes whose operands and results are never stored in fp16.
  std::vector<std::string> keepFp32;
  /// Bounds each size or number of stacked iterations that depends on data, where the graph does
  /// not.
  std::optional<int64_t> maxSize;
  /// The same for single nodes, by name. These also lower a bound that the graph gives.
  std::map<std::string, int64_t> maxSizes;
  /// The inputs that stay on the device, each with the output that gives its next value.
  std::map<std::string, std::string> state;
  Quantization quantize;
  /// Whether the result of each of the model's dispatches is an output too: "#0", "#1" and so on.
  bool expose = false;
  /// If not empty, receives the IR after every stage and each kernel's SPIR-V disassembly.
  std::filesystem::path dumpDirectory;
  /// If not empty, a schedule in the text IR that replaces the policy's choice wherever it applies.
  std::string schedule;
  /// If not null, has schedules for particular groups, and notes which of them are used.
  std::shared_ptr<Tuning> tuning;
};

} // namespace pumice

#endif // PUMICE_OPTIONS_H
