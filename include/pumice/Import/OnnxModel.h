// An ONNX graph as the front end provides it: validated and topologically sorted, with local
// functions inlined, and every input's dimensions fixed or bounded.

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
  /// The elements are row-major, little-endian and aligned to their size. The memory is borrowed.
  std::span<const std::byte> data;
};

/// A size that may differ from run to run. Dimensions with the same name are equal, and have the
/// same range.
struct OnnxDimension {
  std::string name;
  int64_t min = 0;
  int64_t max = 0;
  int64_t multipleOf = 1;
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
  /// The name has a domain prefix outside the default domain: "Conv", but
  /// "com.microsoft.Attention".
  std::string opType;
  /// An empty name means that an optional value is omitted.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, OnnxAttribute> attributes;
};

/// A subgraph in an attribute can also use the tensors of enclosing graphs. Its inputs need only
/// names.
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
  /// The file's own, which the caller may hand on to compile().
  std::map<std::string, std::string> metadata = {};
};

/// Returns the names of the operators that can be imported, in sorted order.
std::vector<std::string> supportedOnnxOps();

} // namespace pumice

#endif // PUMICE_IMPORT_ONNXMODEL_H
