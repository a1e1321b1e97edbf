// RUN: pumice-opt %s --split-input-file --trim-windows | FileCheck %s

// With a dilation of 7 on an input 8 high and 7 wide, all rows of the filter read the input, but
// only its middle column does.
// CHECK: graph.conv {{.*}} before [7, 0] : (tensor<1x4x8x7xf32>, tensor<4x4x3x1xf32>)
// With a single output, the first tap reads only padding, and the last two read the input.
// CHECK: graph.conv {{.*}} before [0, 0] : (tensor<1x4x8x7xf32>, tensor<4x4x2x2xf32>)
!map = tensor<1x4x8x7xf32>
!pixel = tensor<1x4x1x1xf32>
!filter = tensor<4x4x3x3xf32>
func.func @main(%x: !map) -> !pixel {
  %w = graph.constant dense<0.5> : !filter
  %v = graph.constant dense<0.25> : !filter
  %0 = graph.conv %x, %w strides [1, 1] dilations [7, 7] before [7, 7] : (!map, !filter) -> !map
  %1 = graph.conv %0, %v strides [8, 8] dilations [1, 1] before [1, 1] : (!map, !filter) -> !pixel
  return %1 : !pixel
}

// -----

// Negative padding skips input elements, so every tap reads the input.
// CHECK: graph.conv {{.*}} before [-2] : (tensor<1x4x8xf32>, tensor<4x4x3xf32>)
func.func @main(%x: tensor<1x4x8xf32>) -> tensor<1x4x4xf32> {
  %w = graph.constant dense<0.5> : tensor<4x4x3xf32>
  %0 = graph.conv %x, %w strides [1] dilations [1] before [-2] : (tensor<1x4x8xf32>, tensor<4x4x3xf32>) -> tensor<1x4x4xf32>
  return %0 : tensor<1x4x4xf32>
}
