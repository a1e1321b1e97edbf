// An ONNX graph as the front end hands it over: checked, sorted, with local functions inlined and
// every input's dimensions fixed or bounded.

#ifndef PUMICE_IMPORT_ONNXMODEL_H
#define PUMICE_IMPORT_ONNXMODEL_H

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace pumice {

struct OnnxTensor {
  /// A TensorProto.DataType.
  int elementType = 0;
  std::vector<int64_t> shape;
  /// Row-major, little-endian, aligned to its elements and borrowed.
  std::span<const std::byte> data;
};

/// A size that may differ from run to run. Those of one name are equal, and have the same range.
struct OnnxDimension {
  std::string name;
  int64_t min = 0;
  int64_t max = 0;
};

struct OnnxInput {
  std::string name;
  /// A TensorProto.DataType.
  int elementType = 0;
  std::vector<std::variant<int64_t, OnnxDimension>> shape;
};

struct OnnxGraph;

using OnnxAttribute =
    std::variant<int64_t, float, std::string, std::vector<int64_t>, std::vector<float>,
                 std::vector<std::string>, OnnxTensor, std::shared_ptr<OnnxGraph>>;

struct OnnxNode {
  std::string name;
  /// Qualified outside the default domain: "Conv", but "com.microsoft.Attention".
  std::string opType;
  /// An empty name stands for an optional value that is left out.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, OnnxAttribute> attributes;
};

/// The graph in an attribute also sees the tensors around it, and its inputs need only names.
struct OnnxGraph {
  std::vector<OnnxInput> inputs;
  std::vector<std::pair<std::string, OnnxTensor>> initializers;
  std::vector<OnnxNode> nodes;
  std::vector<std::string> outputs;
};

struct OnnxModel {
  /// The version of the default domain's operator set.
  int64_t opset = 0;
  OnnxGraph graph;
};

/// The operators that can be imported, sorted.
std::vector<std::string> supportedOnnxOps();

} // namespace pumice

#endif // PUMICE_IMPORT_ONNXMODEL_H
