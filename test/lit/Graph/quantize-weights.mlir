// RUN: pumice-opt %s --split-input-file --fold-constants --quantize-weights --quantize=4 --mlir-elide-elementsattrs-if-larger=16 | FileCheck %s

// A table and its transpose share one dequantization.
// CHECK-LABEL: @main
// CHECK: %[[W:.*]] = graph.dequantize {{.*}} bits 4 along 1 groups [1, 32] : (tensor<80x8xi32>, tensor<80x2xf16>, tensor<ui8>)
// CHECK-NOT: graph.dequantize
// CHECK: %[[HEAD:.*]] = graph.transpose %[[W]]
// CHECK: %[[ROWS:.*]] = graph.gather %[[W]]
// CHECK: graph.matmul %[[ROWS]], %[[HEAD]]
func.func @main(%ids: tensor<3x1xi32>) -> tensor<3x80xf32> {
  %table = graph.weight : tensor<80x64xf32> {
    %few = graph.constant dense<[1., -2., 3.]> : tensor<3xf32>
    %all = graph.view %few at affine_map<(i, j) -> ((i + j) mod 3)> : (tensor<3xf32>) -> tensor<80x64xf32>
    graph.yield %all : tensor<80x64xf32>
  }
  %head = graph.transpose %table [1, 0] : (tensor<80x64xf32>) -> tensor<64x80xf32>
  %0 = graph.gather %table at affine_map<(i, j) -> (0, j)> with [%ids] along [0] : (tensor<80x64xf32>, tensor<3x1xi32>) -> tensor<3x64xf32>
  %1 = graph.matmul %0, %head : (tensor<3x64xf32>, tensor<64x80xf32>) -> tensor<3x80xf32>
  return %1 : tensor<3x80xf32>
}

// -----

// Large dequantizations are joined, and never folded.
// CHECK-LABEL: @main
// CHECK: %[[W:.*]] = graph.dequantize {{.*}} : (tensor<4x512xi32>, tensor<4x1xf32>, tensor<ui8>) -> tensor<4x4096xf32>
// CHECK-NEXT: return %[[W]]
func.func @main() -> tensor<4x4096xf32> {
  %words = graph.constant dense<7> : tensor<2x512xi32>
  %zero = graph.constant dense<8> : tensor<ui8>
  %s = graph.constant dense<[[1.], [2.]]> : tensor<2x1xf32>
  %t = graph.constant dense<[[3.], [4.]]> : tensor<2x1xf32>
  %0 = graph.dequantize %words, %s, %zero bits 4 along 1 groups [1, 4096] : (tensor<2x512xi32>, tensor<2x1xf32>, tensor<ui8>) -> tensor<2x4096xf32>
  %1 = graph.dequantize %words, %t, %zero bits 4 along 1 groups [1, 4096] : (tensor<2x512xi32>, tensor<2x1xf32>, tensor<ui8>) -> tensor<2x4096xf32>
  %2 = graph.concat %0, %1 along 0 : (tensor<2x4096xf32>, tensor<2x4096xf32>) -> tensor<4x4096xf32>
  return %2 : tensor<4x4096xf32>
}

// -----

// The first code is in the lowest bits: 0xf3 holds 3, then 15.
// CHECK-LABEL: @main
// CHECK-NEXT: graph.constant dense<[-2.500000e+00, 3.500000e+00]>
func.func @main() -> tensor<2xf32> {
  %words = graph.constant dense<0xf3> : tensor<1xi32>
  %scale = graph.constant dense<0.5> : tensor<f32>
  %zero = graph.constant dense<8> : tensor<ui8>
  %0 = graph.dequantize %words, %scale, %zero bits 4 along 0 groups [1] : (tensor<1xi32>, tensor<f32>, tensor<ui8>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
