// RUN: pumice-opt %s --split-input-file --merge-products %desktop | FileCheck %s --check-prefixes=CHECK,BUFFER
// RUN: pumice-opt %s --split-input-file --merge-products | FileCheck %s --check-prefixes=CHECK,IMAGE

// The weights stay lazy. A missing bias is zero, and the activation is shared.
// CHECK-LABEL: @main
// CHECK: %[[W:.*]] = graph.weight : tensor<512x24xf32> {
// CHECK: graph.concat
// CHECK: graph.matmul %arg0, %[[W]]
// CHECK: graph.constant dense<[1.0{{.*}}8.000000e+00, -0.000000e+00
// CHECK-NEXT: graph.map add
// CHECK-NEXT: %[[ALL:.*]] = graph.map tanh
// CHECK-NEXT: graph.view %[[ALL]] {{.*}} -> tensor<3x8xf32>
// CHECK-NEXT: graph.view %[[ALL]] {{.*}} -> tensor<3x16xf32>
// CHECK-NOT: graph.matmul
!x = tensor<3x512xf32>
!a = tensor<3x8xf32>
!b = tensor<3x16xf32>
func.func @main(%x: !x) -> tensor<3x24xf32> {
  %v = graph.constant dense_resource<v> : tensor<512x8xf32>
  %0 = graph.matmul %x, %v : (!x, tensor<512x8xf32>) -> !a
  %bias = graph.constant dense<[1., 2., 3., 4., 5., 6., 7., 8.]> : tensor<8xf32>
  %1 = graph.map add %0, %bias : (!a, tensor<8xf32>) -> !a
  %2 = graph.map tanh %1 : (!a) -> !a
  %w = graph.constant dense_resource<w> : tensor<512x16xf32>
  %3 = graph.matmul %x, %w : (!x, tensor<512x16xf32>) -> !b
  %4 = graph.map tanh %3 : (!b) -> !b
  %5 = graph.concat %4, %2 along 1 : (!b, !a) -> tensor<3x24xf32>
  return %5 : tensor<3x24xf32>
}

// -----

// A gate's columns are interleaved. A kernel cannot store half a texel, so with images the matmuls
// stay separate, each with its share of the gate as an epilogue.
// CHECK-LABEL: @main
// BUFFER: graph.constant dense<{{\[\[}}1.000000e+00, 2.000000e+00, 1.000000e+00, 2.000000e+00
// BUFFER-NEXT: %[[BOTH:.*]] = graph.matmul {{.*}} -> tensor<3x16xf32>
// BUFFER-NEXT: graph.view %[[BOTH]]
// BUFFER-NEXT: graph.view %[[BOTH]]
// IMAGE-COUNT-2: graph.matmul {{.*}} -> tensor<3x8xf32>
// CHECK-NOT: graph.matmul
!x = tensor<3x2xf32>
!w = tensor<2x8xf32>
!y = tensor<3x8xf32>
func.func @main(%x: !x) -> !y {
  %gate = graph.constant dense<1.> : !w
  %up = graph.constant dense<2.> : !w
  %0 = graph.matmul %x, %gate : (!x, !w) -> !y
  %1 = graph.map tanh %0 : (!y) -> !y
  %2 = graph.matmul %x, %up : (!x, !w) -> !y
  %3 = graph.map mul %1, %2 : (!y, !y) -> !y
  return %3 : !y
}
