// The runtime's one kernel of its own. It samples each texel of the image at binding 0, and stores
// it as RGBA bytes in the buffer at binding 1. The specialization constants 0 and 1 are the width
// and the height. It is kept assembled, so that building the runtime needs no shader compiler.

#ifndef PUMICE_VULKAN_MEMORY_SAMPLINGKERNEL_H
#define PUMICE_VULKAN_MEMORY_SAMPLINGKERNEL_H

#include <cstdint>

namespace pumice::vulkan {

/// The side of a workgroup's square of texels.
constexpr uint32_t kSamplingTile = 8;

// clang-format off
constexpr uint32_t kSamplingKernel[] = {
    0x7230203, 0x10300, 0, 50, 0,                // SPIR-V 1.3
    0x20011, 1,                                  // OpCapability Shader
    0x6000b, 1, 0x4c534c47, 0x6474732e, 0x3035342e, 0, // %glsl = OpExtInstImport "GLSL.std.450"
    0x3000e, 0, 1,                               // OpMemoryModel Logical GLSL450
    0x6000f, 5, 2, 0x6e69616d, 0, 3,             // OpEntryPoint GLCompute %main "main" %id
    0x60010, 2, 17, 8, 8, 1,                     // OpExecutionMode %main LocalSize 8 8 1
    0x40047, 3, 11, 28,                          // OpDecorate %id BuiltIn GlobalInvocationId
    0x40047, 4, 1, 0,                            // OpDecorate %width SpecId 0
    0x40047, 5, 1, 1,                            // OpDecorate %height SpecId 1
    0x40047, 6, 34, 0,                           // OpDecorate %source DescriptorSet 0
    0x40047, 6, 33, 0,                           // OpDecorate %source Binding 0
    0x40047, 7, 34, 0,                           // OpDecorate %texels DescriptorSet 0
    0x40047, 7, 33, 1,                           // OpDecorate %texels Binding 1
    0x40047, 8, 6, 4,                            // OpDecorate %words ArrayStride 4
    0x50048, 9, 0, 35, 0,                        // OpMemberDecorate %block 0 Offset 0
    0x30047, 9, 2,                               // OpDecorate %block Block
    0x20013, 10,                                 // %void = OpTypeVoid
    0x30021, 11, 10,                             // %function = OpTypeFunction %void
    0x20014, 12,                                 // %bool = OpTypeBool
    0x40015, 13, 32, 0,                          // %uint = OpTypeInt 32 0
    0x30016, 14, 32,                             // %float = OpTypeFloat 32
    0x40017, 15, 12, 2,                          // %bool2 = OpTypeVector %bool 2
    0x40017, 16, 13, 2,                          // %uint2 = OpTypeVector %uint 2
    0x40017, 17, 13, 3,                          // %uint3 = OpTypeVector %uint 3
    0x40017, 18, 14, 2,                          // %float2 = OpTypeVector %float 2
    0x40017, 19, 14, 4,                          // %float4 = OpTypeVector %float 4
    0x90019, 20, 14, 1, 0, 0, 0, 1, 0,           // %image = OpTypeImage %float 2D 0 0 0 1 Unknown
    0x3001b, 21, 20,                             // %sampled = OpTypeSampledImage %image
    0x3001d, 8, 13,                              // %words = OpTypeRuntimeArray %uint
    0x3001e, 9, 8,                               // %block = OpTypeStruct %words
    0x40020, 22, 1, 17,                          // %toId = OpTypePointer Input %uint3
    // %toSampled = OpTypePointer UniformConstant %sampled
    0x40020, 23, 0, 21,
    0x40020, 24, 12, 9,                          // %toBlock = OpTypePointer StorageBuffer %block
    0x40020, 25, 12, 13,                         // %toWord = OpTypePointer StorageBuffer %uint
    0x4002b, 13, 26, 0,                          // %zero = OpConstant %uint 0
    0x4002b, 14, 27, 0,                          // %level = OpConstant %float 0
    0x4002b, 14, 28, 0x3f000000,                 // %half = OpConstant %float 0.5
    // %halves = OpConstantComposite %float2 %half %half
    0x5002c, 18, 29, 28, 28,
    0x40032, 13, 4, 1,                           // %width = OpSpecConstant %uint 1
    0x40032, 13, 5, 1,                           // %height = OpSpecConstant %uint 1
    // %size = OpSpecConstantComposite %uint2 %width %height
    0x50033, 16, 30, 4, 5,
    0x4003b, 22, 3, 1,                           // %id = OpVariable %toId Input
    0x4003b, 23, 6, 0,                           // %source = OpVariable %toSampled UniformConstant
    0x4003b, 24, 7, 12,                          // %texels = OpVariable %toBlock StorageBuffer
    0x50036, 10, 2, 0, 11,                       // %main = OpFunction %void None %function
    0x200f8, 31,                                 // %start = OpLabel
    0x4003d, 17, 32, 3,                          // %xyz = OpLoad %uint3 %id
    0x7004f, 16, 33, 32, 32, 0, 1,               // %xy = OpVectorShuffle %uint2 %xyz %xyz 0 1
    0x500b0, 15, 34, 33, 30,                     // %below = OpULessThan %bool2 %xy %size
    0x4009b, 12, 35, 34,                         // %inside = OpAll %bool %below
    0x300f7, 36, 0,                              // OpSelectionMerge %end None
    0x400fa, 35, 37, 36,                         // OpBranchConditional %inside %body %end
    0x200f8, 37,                                 // %body = OpLabel
    0x40070, 18, 38, 33,                         // %corner = OpConvertUToF %float2 %xy
    0x50081, 18, 39, 38, 29,                     // %center = OpFAdd %float2 %corner %halves
    0x40070, 18, 40, 30,                         // %extent = OpConvertUToF %float2 %size
    0x50088, 18, 41, 39, 40,                     // %uv = OpFDiv %float2 %center %extent
    0x4003d, 21, 42, 6,                          // %sampler = OpLoad %sampled %source
    // %color = OpImageSampleExplicitLod %float4 %sampler %uv Lod %level
    0x70058, 19, 43, 42, 41, 2, 27,
    // %bytes = OpExtInst %uint %glsl PackUnorm4x8 %color
    0x6000c, 13, 44, 1, 55, 43,
    0x50051, 13, 45, 33, 0,                      // %x = OpCompositeExtract %uint %xy 0
    0x50051, 13, 46, 33, 1,                      // %y = OpCompositeExtract %uint %xy 1
    0x50084, 13, 47, 46, 4,                      // %row = OpIMul %uint %y %width
    0x50080, 13, 48, 47, 45,                     // %index = OpIAdd %uint %row %x
    // %word = OpAccessChain %toWord %texels %zero %index
    0x60041, 25, 49, 7, 26, 48,
    0x3003e, 49, 44,                             // OpStore %word %bytes
    0x200f9, 36,                                 // OpBranch %end
    0x200f8, 36,                                 // %end = OpLabel
    0x100fd,                                     // OpReturn
    0x10038,                                     // OpFunctionEnd
};
// clang-format on

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_MEMORY_SAMPLINGKERNEL_H
