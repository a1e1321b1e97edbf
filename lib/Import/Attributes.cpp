#include "Attributes.h"

namespace pumice::onnx {
namespace {

/// Attributes that a rule may leave unread. Both fields are space-separated lists of names.
struct Harmless {
  StringRef operators, attributes;
};

constexpr Harmless kHarmless[] = {
    // These choose the precision of intermediate values, which Pumice always computes in f32.
    {"Attention", "softmax_precision"},
    {"GroupNormalization RMSNormalization Range SimplifiedLayerNormalization", "stash_type"},
    {"com.microsoft.MatMulNBits", "accuracy_level"},

    // These repeat what the inputs already say, or allow a freedom that Pumice does not use.
    {"Attention", "q_num_heads kv_num_heads"},
    {"Optional", "type"},
    {"SequenceEmpty", "dtype"},
    {"TopK", "sorted"},
    {"com.microsoft.MatMulBnb4", "training_mode"},
    {"com.microsoft.EmbedLayerNormalization com.microsoft.QEmbedLayerNormalization",
     "mask_index_type"},
    {"com.microsoft.GatherBlockQuantized", "bits"},

    // These matter only for modes, types, inputs or outputs that are refused anyway.
    {"BatchNormalization", "momentum"},
    {"Cast CastLike QuantizeLinear", "saturate round_mode"},
    {"com.microsoft.Attention", "rotary_embedding_dim"},
    {"com.microsoft.GroupQueryAttention", "qk_output kv_cache_bit_width"},

    // These apply only in some cases, which other attributes or the inputs decide. The rule reads
    // them in those cases.
    {"AffineGrid", "align_corners"},
    {"com.microsoft.GroupQueryAttention", "qk_norm_epsilon q_norm_epsilon k_norm_epsilon"},
    {"AveragePool Conv ConvInteger ConvTranspose LpPool MaxPool QLinearConv "
     "com.microsoft.FusedConv com.microsoft.QLinearAveragePool",
     "pads ceil_mode"},
    {"Dropout", "ratio seed"},
    {"GRU LSTM RNN com.microsoft.DynamicQuantizeLSTM", "clip input_forget linear_before_reset"},
    {"Gemm com.microsoft.FusedGemm", "beta activation_alpha activation_beta activation_gamma"},
    {"If Loop Scan SequenceMap", "then_branch else_branch body"},
    {"MaxPool", "storage_order"},
    {"NonMaxSuppression", "center_point_box"},
    {"Pad", "value"},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSum ReduceSumSquare",
     "noop_with_empty_axes"},
    {"Reshape", "allowzero"},
    {"Resize", "antialias cubic_coeff_a exclude_outside extrapolation_value "
               "keep_aspect_ratio_policy nearest_mode"},
    {"SplitToSequence", "keepdims"},
    {"com.microsoft.Attention com.microsoft.MultiHeadAttention com.microsoft.QAttention",
     "mask_filter_value"},
    {"com.microsoft.FusedConv", "activation_params"},
    {"com.microsoft.FusedMatMul", "transA transB transBatchA transBatchB"},
    {"com.microsoft.GroupQueryAttention", "rotary_interleaved smooth_softmax"},
};

bool isHarmless(StringRef kind, StringRef name) {
  auto lists = [](StringRef list, StringRef word) {
    return llvm::is_contained(llvm::split(list, ' '), word);
  };
  // ONNX reserves names that start with two underscores for the annotations of tools.
  return name.starts_with("__") || name == kHasNibbles ||
         llvm::any_of(kHarmless, [&](const Harmless &entry) {
           return lists(entry.operators, kind) && lists(entry.attributes, name);
         });
}

} // namespace

void refuseUnreadAttributes(graph::OnnxOp op, const Node &n) {
  if (DictionaryAttr settings = op.getSettingsAttr())
    for (NamedAttribute setting : settings)
      if (StringRef name = setting.getName(); !n.hasRead(name) && !isHarmless(op.getKind(), name))
        unsupported("with the attribute '" + name + "'");
}

} // namespace pumice::onnx
