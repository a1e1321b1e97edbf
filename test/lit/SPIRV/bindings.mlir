// RUN: pumice-opt "%S/../../../examples/blend.mlir" --lower --print-spirv -o /dev/null | FileCheck %s

// An image that is read is sampled, one that is written is a storage image, and neither needs more
// than Vulkan 1.1.
// CHECK-LABEL: ; Kernel: blend
// CHECK: ; Version: 1.3
// CHECK: OpCapability Shader
// CHECK-NOT: OpCapability
// CHECK: OpExecutionMode %{{.*}} LocalSize 64 1 1
// CHECK: Binding 0
// CHECK: Binding 1
// CHECK-NEXT: NonWritable
// CHECK: Binding 2
// CHECK-NEXT: NonReadable
// CHECK: OpTypeImage %float 2D 0 1 0 1 Unknown
// CHECK: OpTypeImage %float 2D 0 1 0 2 Rgba32f
// CHECK: OpImageFetch
// CHECK: OpImageWrite
