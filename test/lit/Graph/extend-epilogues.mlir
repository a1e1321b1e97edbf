// RUN: pumice-opt %s --split-input-file --extend-epilogues | FileCheck %s

// CHECK-LABEL: @main
// CHECK-NEXT: %[[PRODUCT:.*]] = graph.matmul
// CHECK-NEXT: %[[RESIDUAL:.*]] = graph.transpose %arg2 [0, 2, 1]
// CHECK-NEXT: %[[SUM:.*]] = graph.map add %[[PRODUCT]], %[[RESIDUAL]]
// CHECK-NEXT: %[[Y:.*]] = graph.transpose %[[SUM]] [0, 2, 1]
// CHECK-NEXT: return %[[Y]]
!x = tensor<2x3x5xf32>
!y = tensor<2x5x3xf32>
func.func @main(%x: !x, %w: tensor<5x5xf32>, %r: !y) -> !y {
  %0 = graph.matmul %x, %w : (!x, tensor<5x5xf32>) -> !x
  %1 = graph.transpose %0 [0, 2, 1] : (!x) -> !y
  %2 = graph.map add %1, %r : (!y, !y) -> !y
  return %2 : !y
}

// -----

// The addition does not move, because it is already the second matmul's epilogue.
// CHECK-LABEL: @main
// CHECK-NEXT: graph.matmul
// CHECK-NEXT: graph.transpose
// CHECK-NEXT: graph.matmul
// CHECK-NEXT: graph.map add
// CHECK-NEXT: return
!t = tensor<4x4xf32>
func.func @main(%x: !t, %w: !t) -> !t {
  %0 = graph.matmul %x, %w : (!t, !t) -> !t
  %1 = graph.transpose %0 [1, 0] : (!t) -> !t
  %2 = graph.matmul %w, %x : (!t, !t) -> !t
  %3 = graph.map add %1, %2 : (!t, !t) -> !t
  return %3 : !t
}
