// An ONNX graph as the front end hands it over: checked, sorted, with local functions inlined and
// every input's shape fixed.

#ifndef PUMICE_IMPORT_ONNXMODEL_H
#define PUMICE_IMPORT_ONNXMODEL_H

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace pumice {

struct OnnxTensor {
  /// A TensorProto.DataType.
  int elementType = 0;
  std::vector<int64_t> shape;
  /// Row-major, little-endian, aligned to its elements and borrowed. A graph input has none.
  std::span<const std::byte> data;
};

using OnnxAttribute =
    std::variant<int64_t, float, std::string, std::vector<int64_t>, std::vector<float>, OnnxTensor>;

struct OnnxNode {
  std::string name;
  /// Qualified outside the default domain: "Conv", but "com.microsoft.Attention".
  std::string opType;
  /// An empty name stands for an optional value that is left out.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, OnnxAttribute> attributes;
};

struct OnnxModel {
  /// The version of the default domain's operator set.
  int64_t opset = 0;
  std::vector<std::pair<std::string, OnnxTensor>> inputs;
  std::vector<std::pair<std::string, OnnxTensor>> initializers;
  std::vector<OnnxNode> nodes;
  std::vector<std::string> outputs;
};

} // namespace pumice

#endif // PUMICE_IMPORT_ONNXMODEL_H
