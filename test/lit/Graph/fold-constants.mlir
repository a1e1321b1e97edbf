// RUN: pumice-opt %s --split-input-file --fold-constants | FileCheck %s

// CHECK-LABEL: @main
// CHECK-NEXT: graph.constant dense<{{\[\[}}11, 23], [12, 24]]>
// CHECK-NEXT: return
func.func @main() -> tensor<2x2xi64> {
  %a = graph.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi64>
  %b = graph.constant dense<[10, 20]> : tensor<2xi64>
  %0 = graph.transpose %a [1, 0] : (tensor<2x2xi64>) -> tensor<2x2xi64>
  %1 = graph.map add %0, %b : (tensor<2x2xi64>, tensor<2xi64>) -> tensor<2x2xi64>
  return %1 : tensor<2x2xi64>
}

// -----

// Large constants compose into one lazy expression, and a large broadcast stays one.
// CHECK-LABEL: @main
// CHECK-NEXT: graph.weight : tensor<200x100xf32> {
// CHECK-NEXT: graph.constant dense_resource<big>
// CHECK-NEXT: graph.transpose
// CHECK-NEXT: graph.map neg
// CHECK-NEXT: graph.yield
// CHECK: graph.broadcast
func.func @main() -> tensor<8x200x100xf32> {
  %w = graph.constant dense_resource<big> : tensor<100x200xf32>
  %0 = graph.transpose %w [1, 0] : (tensor<100x200xf32>) -> tensor<200x100xf32>
  %1 = graph.map neg %0 : (tensor<200x100xf32>) -> tensor<200x100xf32>
  %2 = graph.broadcast %1 : (tensor<200x100xf32>) -> tensor<8x200x100xf32>
  return %2 : tensor<8x200x100xf32>
}

// -----

// CHECK-LABEL: @main
// CHECK-NEXT: graph.constant dense<1.000000e+00> : tensor<1x4xf32>
func.func @main(%x: tensor<0x4xf32>) -> tensor<1x4xf32> {
  %0 = graph.reduce mul %x along [0] : (tensor<0x4xf32>) -> tensor<1x4xf32>
  return %0 : tensor<1x4xf32>
}

// -----

// CHECK-LABEL: @main
// CHECK-NEXT: graph.constant dense<[0.000000e+00, 0.000000e+00, 2.000000e+00]>
func.func @main() -> tensor<3xf32> {
  %a = graph.constant dense<[-0., 0., -2.]> : tensor<3xf32>
  %0 = graph.map abs %a : (tensor<3xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}
