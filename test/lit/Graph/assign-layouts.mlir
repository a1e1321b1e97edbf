// RUN: pumice-opt %s --fuse --assign-layouts --precision=fp16 | FileCheck %s --check-prefixes=CHECK,IMAGE
// RUN: pumice-opt %s --fuse --assign-layouts %desktop | FileCheck %s --check-prefixes=CHECK,BUFFER

// A tensor that a window slides over has its channels packed. An output is dense, in its own type.
// IMAGE: -> tensor<1x6x8x8xf32, #graph.layout<"global.texture-nhwc", order = [0, 2, 3, 1], packed = 1, storage = f16>> {
// BUFFER: -> tensor<1x6x8x8xf32, #graph.layout<"global", order = [0, 2, 3, 1], packed = 1, storage = f32>> {
// CHECK: -> tensor<1x6x8x8xf32, #graph.layout<"global", storage = f32>> {
// One that fits no image stays in a buffer.
// CHECK: -> tensor<1x4x1x16385xf32, #graph.layout<"global", order = [0, 2, 3, 1], packed = 1
!small = tensor<1x6x8x8xf32>
!wide = tensor<1x4x1x16385xf32>
func.func @main(%x: !small, %y: !wide) -> (!small, !wide) {
  %0 = graph.map tanh %x : (!small) -> !small
  %1 = graph.pool max %0 window [1, 1] strides [1, 1] dilations [1, 1] before [0, 0] : (!small) -> !small
  %2 = graph.map tanh %y : (!wide) -> !wide
  %3 = graph.pool max %2 window [1, 1] strides [1, 1] dilations [1, 1] before [0, 0] : (!wide) -> !wide
  return %1, %3 : !small, !wide
}
