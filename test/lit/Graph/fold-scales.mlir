// RUN: pumice-opt %s --split-input-file --fold-scales | FileCheck %s

// Batch norm after a convolution with a bias.
// CHECK-LABEL: @main
// CHECK: %[[W:.*]] = graph.constant dense<{{.*}}1.000000e+01{{.*}}4.000000e+01
// CHECK: %[[CONV:.*]] = graph.conv %arg0, %[[W]]
// CHECK: %[[B:.*]] = graph.constant dense<{{.*}}3.100000e+01{{.*}}8.200000e+01
// CHECK: %[[SUM:.*]] = graph.map add %[[CONV]], %[[B]]
// CHECK-NEXT: return %[[SUM]]
!out = tensor<1x2x5xf32>
!channels = tensor<2x1xf32>
func.func @main(%x: tensor<1x1x5xf32>) -> !out {
  %w = graph.constant dense<[[[1.]], [[2.]]]> : tensor<2x1x1xf32>
  %bias = graph.constant dense<[[3.], [4.]]> : !channels
  %scale = graph.constant dense<[[10.], [20.]]> : !channels
  %shift = graph.constant dense<[[1.], [2.]]> : !channels
  %0 = graph.conv %x, %w strides [1] dilations [1] before [0] : (tensor<1x1x5xf32>, tensor<2x1x1xf32>) -> !out
  %1 = graph.map add %0, %bias : (!out, !channels) -> !out
  %2 = graph.map mul %1, %scale : (!out, !channels) -> !out
  %3 = graph.map add %2, %shift : (!out, !channels) -> !out
  return %3 : !out
}

// -----

// CHECK-LABEL: @main
// CHECK-NEXT: graph.constant dense<{{\[\[}}5.000000e-01, 1.000000e+00],
// CHECK-NEXT: graph.matmul
// CHECK-NEXT: graph.transpose
// CHECK-NEXT: return
func.func @main(%x: tensor<3x2xf32>) -> tensor<2x3xf32> {
  %w = graph.constant dense<[[1., 2.], [1., 2.]]> : tensor<2x2xf32>
  %half = graph.constant dense<0.5> : tensor<f32>
  %0 = graph.matmul %x, %w : (tensor<3x2xf32>, tensor<2x2xf32>) -> tensor<3x2xf32>
  %1 = graph.transpose %0 [1, 0] : (tensor<3x2xf32>) -> tensor<2x3xf32>
  %2 = graph.map mul %1, %half : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  return %2 : tensor<2x3xf32>
}

// -----

// A per-row scale cannot fold into the weights.
// CHECK-LABEL: @main
// CHECK: %[[PRODUCT:.*]] = graph.matmul
// CHECK: graph.map mul %[[PRODUCT]]
func.func @main(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %w = graph.constant dense<[[1., 2.], [1., 2.]]> : tensor<2x2xf32>
  %scale = graph.constant dense<[[3.], [4.]]> : tensor<2x1xf32>
  %0 = graph.matmul %x, %w : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %1 = graph.map mul %0, %scale : (tensor<2x2xf32>, tensor<2x1xf32>) -> tensor<2x2xf32>
  return %1 : tensor<2x2xf32>
}

// -----

// Two scales of a large, transposed weight end up in one flat expression.
// CHECK-LABEL: @main
// CHECK-NEXT: graph.weight
// CHECK-NOT: graph.weight
// CHECK: graph.transpose
// CHECK: graph.map mul
// CHECK: graph.yield
// CHECK: graph.matmul
// CHECK-NEXT: return
!t = tensor<99x99xf32>
func.func @main(%x: !t) -> !t {
  %w = graph.weight : !t {
    %stored = graph.constant dense_resource<big> : !t
    %0 = graph.transpose %stored [1, 0] : (!t) -> !t
    graph.yield %0 : !t
  }
  %half = graph.constant dense<0.5> : tensor<f32>
  %0 = graph.matmul %x, %w : (!t, !t) -> !t
  %1 = graph.map mul %0, %half : (!t, tensor<f32>) -> !t
  %2 = graph.map mul %1, %half : (!t, tensor<f32>) -> !t
  return %2 : !t
}

// -----

// CHECK-LABEL: @main
// CHECK-NEXT: graph.map mul %arg0, %arg1
// CHECK-NEXT: return
func.func @main(%column: tensor<3x1xf32>, %row: tensor<1x5xf32>) -> tensor<3x5xf32> {
  %0 = graph.matmul %column, %row : (tensor<3x1xf32>, tensor<1x5xf32>) -> tensor<3x5xf32>
  return %0 : tensor<3x5xf32>
}
