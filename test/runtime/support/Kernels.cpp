#include "support/Kernels.h"

#include "core/plan/Plan.h"
#include "support/Testing.h"

#include <spirv-tools/libspirv.h>

namespace pumice {
namespace {

/// The text with a value in place of every "$" and of every "@".
template <typename Value>
std::string fill(std::string_view text, const Value &dollar, std::string_view at = "") {
  std::string result;
  for (char letter : text)
    result += letter == '$' ? concat(dollar) : letter == '@' ? concat(at) : concat(letter);
  return result;
}

constexpr std::string_view kPrologue = R"(
  OpCapability Shader
  OpMemoryModel Logical GLSL450
  OpEntryPoint GLCompute %main "main" %groupId %groupCount
  OpExecutionMode %main LocalSize 1 1 1
  OpDecorate %groupId BuiltIn WorkgroupId
  OpDecorate %groupCount BuiltIn NumWorkgroups
  OpDecorate %texels ArrayStride 16
  OpDecorate %block Block
  OpMemberDecorate %block 0 Offset 0)";

constexpr std::string_view kBinding = R"(
  OpDecorate %tensor$ DescriptorSet 0
  OpDecorate %tensor$ Binding $)";

constexpr std::string_view kTypes = R"(
  %void = OpTypeVoid
  %function = OpTypeFunction %void
  %uint = OpTypeInt 32 0
  %uint2 = OpTypeVector %uint 2
  %uint3 = OpTypeVector %uint 3
  %float = OpTypeFloat 32
  %float2 = OpTypeVector %float 2
  %texel = OpTypeVector %float 4
  %texels = OpTypeRuntimeArray %texel
  %block = OpTypeStruct %texels
  %blockPointer = OpTypePointer StorageBuffer %block
  %texelPointer = OpTypePointer StorageBuffer %texel
  %builtinPointer = OpTypePointer Input %uint3
  %groupId = OpVariable %builtinPointer Input
  %groupCount = OpVariable %builtinPointer Input
  %zero = OpConstant %uint 0
  %one = OpConstant %float 1
  %ones = OpConstantComposite %texel %one %one %one %one
  %sampled2D = OpTypeImage %float 2D 0 0 0 1 Unknown
  %sampledArray = OpTypeImage %float 2D 0 1 0 1 Unknown
  %combined2D = OpTypeSampledImage %sampled2D
  %combinedArray = OpTypeSampledImage %sampledArray)";

constexpr std::string_view kEntry = R"(
  %main = OpFunction %void None %function
  %entry = OpLabel
  %atArray = OpLoad %uint3 %groupId
  %at2D = OpVectorShuffle %uint2 %atArray %atArray 0 1
  %x = OpCompositeExtract %uint %atArray 0
  %y = OpCompositeExtract %uint %atArray 1
  %z = OpCompositeExtract %uint %atArray 2
  %grid = OpLoad %uint3 %groupCount
  %width = OpCompositeExtract %uint %grid 0
  %height = OpCompositeExtract %uint %grid 1
  %rowsAbove = OpIMul %uint %z %height
  %row = OpIAdd %uint %rowsAbove %y
  %rowStart = OpIMul %uint %row %width
  %index = OpIAdd %uint %rowStart %x)";

constexpr std::string_view kEpilogue = R"(
  OpReturn
  OpFunctionEnd)";

/// How the sum kernel declares and accesses binding "$", whose view is "@": 2D or Array.
struct BindingText {
  std::string_view declaration;
  std::string_view access;
};

/// In the order of BindingKind.
constexpr BindingText kBindingTexts[] = {{R"(
  %tensor$ = OpVariable %blockPointer StorageBuffer)",
                                          R"(
  %address$ = OpAccessChain %texelPointer %tensor$ %zero %index
  %value$ = OpLoad %texel %address$)"},
                                         {R"(
  %tensor$ = OpVariable %blockPointer StorageBuffer)",
                                          R"(
  %address$ = OpAccessChain %texelPointer %tensor$ %zero %index
  OpStore %address$ %sum$)"},
                                         {R"(
  %pointer$ = OpTypePointer UniformConstant %combined@
  %tensor$ = OpVariable %pointer$ UniformConstant)",
                                          R"(
  %both$ = OpLoad %combined@ %tensor$
  %image$ = OpImage %sampled@ %both$
  %value$ = OpImageFetch %texel %image$ %at@ Lod %zero)"},
                                         {R"(
  %pointer$ = OpTypePointer UniformConstant %storage
  %tensor$ = OpVariable %pointer$ UniformConstant)",
                                          R"(
  %image$ = OpLoad %storage %tensor$
  OpImageWrite %image$ %at@ %sum$)"}};

BindingKind getBindingKind(const schema::TensorT &tensor, bool isResult) {
  if (isImage(tensor))
    return isResult ? BindingKind::StorageImage : BindingKind::SampledImage;
  return isResult ? BindingKind::WriteBuffer : BindingKind::ReadBuffer;
}

} // namespace

std::vector<uint32_t> assemble(std::string_view text) {
  std::unique_ptr<spv_context_t, decltype(&spvContextDestroy)> context(
      spvContextCreate(SPV_ENV_VULKAN_1_1), spvContextDestroy);
  spv_binary binary = nullptr;
  spv_diagnostic diagnostic = nullptr;
  if (spvTextToBinary(context.get(), text.data(), text.size(), &binary, &diagnostic) != SPV_SUCCESS)
    fail(Internal, "line ", diagnostic->position.line, ": ", diagnostic->error, "\n", text);
  std::vector<uint32_t> words(binary->code, binary->code + binary->wordCount);
  spvBinaryDestroy(binary);
  return words;
}

schema::KernelT makeSumKernel(std::span<const schema::TensorT *const> tensors) {
  schema::KernelT kernel{.name = concat("sum", tensors.size() - 1), .workgroupSize = 1};
  std::string decorations, declarations, body = "\n%sum0 = OpCopyObject %texel %ones";
  for (size_t binding = 0; binding < tensors.size(); ++binding) {
    const schema::TensorT &tensor = *tensors[binding];
    BindingKind kind = getBindingKind(tensor, binding + 1 == tensors.size());
    kernel.bindings.push_back(kind);

    if (kind == BindingKind::StorageImage)
      declarations += fill("\n%storage = OpTypeImage %float 2D 0 $ 0 2 @", tensor.layers != 1,
                           tensor.type == DataType::F16 ? "Rgba16f" : "Rgba32f");
    const BindingText &text = kBindingTexts[static_cast<size_t>(kind)];
    std::string_view view = tensor.layers == 1 ? "2D" : "Array";
    decorations += fill(kBinding, binding);
    declarations += fill(text.declaration, binding, view);
    body += fill(text.access, binding, view);
    if (!isWrite(kind))
      body += fill("\n%sum@ = OpFAdd %texel %sum$ %value$", binding, concat(binding + 1));
  }
  kernel.spirv =
      assemble(concat(kPrologue, decorations, kTypes, declarations, kEntry, body, kEpilogue));
  return kernel;
}

schema::KernelT makeBorderKernel() {
  constexpr std::string_view kDeclarations = R"(
    %imagePointer = OpTypePointer UniformConstant %combined2D
    %tensor0 = OpVariable %imagePointer UniformConstant
    %tensor1 = OpVariable %blockPointer StorageBuffer
    %second = OpConstant %uint 1
    %level = OpConstant %float 0
    %nearMiddle = OpConstant %float 0.45
    %outside = OpConstant %float -0.1
    %inner = OpConstantComposite %float2 %nearMiddle %nearMiddle
    %outer = OpConstantComposite %float2 %outside %nearMiddle)";
  constexpr std::string_view kBody = R"(
    %image = OpLoad %combined2D %tensor0
    %innerValue = OpImageSampleExplicitLod %texel %image %inner Lod %level
    %outerValue = OpImageSampleExplicitLod %texel %image %outer Lod %level
    %innerAddress = OpAccessChain %texelPointer %tensor1 %zero %zero
    %outerAddress = OpAccessChain %texelPointer %tensor1 %zero %second
    OpStore %innerAddress %innerValue
    OpStore %outerAddress %outerValue)";
  return {.name = "border",
          .spirv = assemble(concat(kPrologue, fill(kBinding, 0), fill(kBinding, 1), kTypes,
                                   kDeclarations, kEntry, kBody, kEpilogue)),
          .bindings = {BindingKind::SampledImage, BindingKind::WriteBuffer},
          .workgroupSize = 1};
}

schema::KernelT makeSizesKernel() {
  constexpr std::string_view kDecorations = R"(
    OpDecorate %quads ArrayStride 16
    OpDecorate %record Block
    OpMemberDecorate %record 0 Offset 0)";
  constexpr std::string_view kDeclarations = R"(
    %five = OpConstant %uint 5
    %quad = OpTypeVector %uint 4
    %quads = OpTypeArray %quad %five
    %record = OpTypeStruct %quads
    %recordPointer = OpTypePointer Uniform %record
    %quadPointer = OpTypePointer Uniform %quad
    %tensor0 = OpVariable %recordPointer Uniform
    %tensor1 = OpVariable %blockPointer StorageBuffer)";
  constexpr std::string_view kBody = R"(
    %source = OpAccessChain %quadPointer %tensor0 %zero %index
    %words = OpLoad %quad %source
    %bits = OpBitcast %texel %words
    %destination = OpAccessChain %texelPointer %tensor1 %zero %index
    OpStore %destination %bits)";
  return {.name = "sizes",
          .spirv = assemble(concat(kPrologue, fill(kBinding, 0), fill(kBinding, 1), kDecorations,
                                   kTypes, kDeclarations, kEntry, kBody, kEpilogue)),
          .bindings = {BindingKind::Sizes, BindingKind::WriteBuffer},
          .workgroupSize = 1};
}

schema::KernelT makeMatrixKernel(uint32_t n, uint32_t subgroupSize) {
  constexpr std::string_view kText = R"(
    OpCapability Shader
    OpCapability Float16
    OpCapability VulkanMemoryModel
    OpCapability CooperativeMatrixKHR
    OpExtension "SPV_KHR_vulkan_memory_model"
    OpExtension "SPV_KHR_cooperative_matrix"
    OpMemoryModel Logical Vulkan
    OpEntryPoint GLCompute %main "main"
    OpExecutionMode %main LocalSize @ 1 1
    OpDecorate %floats ArrayStride 4
    OpDecorate %block Block
    OpMemberDecorate %block 0 Offset 0
    OpDecorate %result DescriptorSet 0
    OpDecorate %result Binding 0
    %void = OpTypeVoid
    %function = OpTypeFunction %void
    %uint = OpTypeInt 32 0
    %half = OpTypeFloat 16
    %float = OpTypeFloat 32
    %floats = OpTypeRuntimeArray %float
    %block = OpTypeStruct %floats
    %blockPointer = OpTypePointer StorageBuffer %block
    %floatPointer = OpTypePointer StorageBuffer %float
    %result = OpVariable %blockPointer StorageBuffer
    %zero = OpConstant %uint 0
    %useB = OpConstant %uint 1
    %useSum = OpConstant %uint 2
    %subgroup = OpConstant %uint 3
    %n = OpConstant %uint $
    %A = OpTypeCooperativeMatrixKHR %half %subgroup %n %n %zero
    %B = OpTypeCooperativeMatrixKHR %half %subgroup %n %n %useB
    %Sum = OpTypeCooperativeMatrixKHR %float %subgroup %n %n %useSum
    %two = OpConstant %half 2
    %nothing = OpConstant %float 0
    %a = OpConstantComposite %A %two
    %b = OpConstantComposite %B %two
    %zeros = OpConstantComposite %Sum %nothing
    %main = OpFunction %void None %function
    %entry = OpLabel
    %product = OpCooperativeMatrixMulAddKHR %Sum %a %b %zeros
    %address = OpAccessChain %floatPointer %result %zero %zero
    OpCooperativeMatrixStoreKHR %address %product %zero %n)";
  return {.name = "matrix",
          .spirv = assemble(concat(fill(kText, n, concat(subgroupSize)), kEpilogue)),
          .bindings = {BindingKind::WriteBuffer},
          .workgroupSize = subgroupSize,
          .subgroupSize = subgroupSize};
}

} // namespace pumice
