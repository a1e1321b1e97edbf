// The compiler and its inputs. An OnnxModel borrows its weights from Python's arrays, so each
// constructor keeps alive the arguments that lead to one.

#include "pumice/Compiler.h"
#include "Bindings.h"
#include "core/module/Module.h"
#include "pumice/Tuning.h"

#include <nanobind/stl/optional.h>

namespace pumice::python {
namespace {

using namespace nb::literals;

void bindOnnxModel(nb::module_ &scope) {
  using Names = std::vector<std::string>;

  nb::class_<OnnxTensor>(scope, "OnnxTensor")
      .def(nb::init<int, std::vector<int64_t>>())
      .def(
          "__init__",
          [](OnnxTensor *self, int elementType, std::vector<int64_t> shape, const Bytes &data) {
            new (self) OnnxTensor{elementType, std::move(shape),
                                  std::as_bytes(std::span(data.data(), data.size()))};
          },
          "element_type"_a, "shape"_a, "data"_a.noconvert(), nb::keep_alive<1, 4>());

  nb::class_<OnnxNode>(scope, "OnnxNode")
      .def(nb::init<std::string, std::string, Names, Names, decltype(OnnxNode::attributes)>(),
           "name"_a, "op_type"_a, "inputs"_a, "outputs"_a, "attributes"_a, nb::keep_alive<1, 6>());

  nb::class_<OnnxDimension>(scope, "OnnxDimension")
      .def(nb::init<std::string, int64_t, int64_t, int64_t>(), "name"_a, "min"_a, "max"_a,
           "multiple_of"_a);

  nb::class_<OnnxInput>(scope, "OnnxInput")
      .def(nb::init<std::string, int, decltype(OnnxInput::shape)>(), "name"_a, "element_type"_a,
           "shape"_a);

  nb::class_<OnnxGraph>(scope, "OnnxGraph")
      .def(nb::init<std::vector<OnnxInput>, decltype(OnnxGraph::initializers),
                    std::vector<OnnxNode>, Names>(),
           "inputs"_a, "initializers"_a, "nodes"_a, "outputs"_a, nb::keep_alive<1, 3>(),
           nb::keep_alive<1, 4>());

  nb::class_<OnnxModel>(scope, "OnnxModel")
      .def(nb::init<int64_t, OnnxGraph>(), "opset"_a, "graph"_a, nb::keep_alive<1, 3>())
      .def_rw("metadata", &OnnxModel::metadata);
}

void bindOptions(nb::module_ &scope) {
  nb::enum_<Precision>(scope, "Precision")
      .value("MODEL", Precision::Model)
      .value("FP32", Precision::FP32)
      .value("FP16", Precision::FP16);

  nb::enum_<Storage>(scope, "Storage")
      .value("auto", Storage::Auto)
      .value("buffer", Storage::Buffer)
      .value("texture", Storage::Texture);

  nb::enum_<Quantization::Method>(scope, "Method")
      .value("nearest", Quantization::Method::Nearest)
      .value("search", Quantization::Method::Search)
      .value("nonuniform", Quantization::Method::Nonuniform);
  nb::class_<Quantization>(scope, "Quantization")
      .def_rw("overrides", &Quantization::overrides)
      .def_rw("method", &Quantization::method)
      .def_rw("rounds_activations", &Quantization::roundsActivations)
      .def(nb::init<int64_t, int64_t, bool, std::vector<std::string>>(), "bits"_a, "group_size"_a,
           "symmetric"_a, "skip"_a);

  nb::class_<CompileOptions>(scope, "CompileOptions")
      .def(nb::init<>())
      .def_rw("precision", &CompileOptions::precision)
      .def_rw("accumulate", &CompileOptions::accumulate)
      .def_rw("storage", &CompileOptions::storage)
      .def_rw("keep_fp32", &CompileOptions::keepFp32)
      .def_rw("max_size", &CompileOptions::maxSize)
      .def_rw("max_sizes", &CompileOptions::maxSizes)
      .def_rw("state", &CompileOptions::state)
      .def_rw("quantize", &CompileOptions::quantize)
      .def_rw("expose", &CompileOptions::expose)
      .def_rw("dump_directory", &CompileOptions::dumpDirectory)
      .def_rw("schedule", &CompileOptions::schedule);

  nb::class_<EntrySource>(scope, "EntrySource")
      .def(nb::init<std::string, decltype(EntrySource::model), CompileOptions>(),
           nb::keep_alive<1, 3>());

  nb::class_<PlanTarget>(scope, "PlanTarget")
      .def(nb::init<Target, std::shared_ptr<Tuning>>(), "target"_a, "tuning"_a.none());
}

} // namespace

void bindCompiler(nb::module_ &scope) {
  bindOnnxModel(scope);
  bindOptions(scope);
  scope.def("compile", &compile, ReleaseGil());
  scope.def("supported_onnx_ops", &supportedOnnxOps);
}

} // namespace pumice::python
