// RUN: pumice-opt %s --split-input-file --hoist-slices | FileCheck %s

// Only the last row of a matmul of a norm is used. Both reads in the norm share one slice.
// CHECK-LABEL: @main
// CHECK-NEXT: %[[X:.*]] = graph.view %arg0 {{.*}} -> tensor<1x8xf32>
// CHECK-NEXT: %[[SUM:.*]] = graph.reduce add %[[X]]
// CHECK-NEXT: %[[NORM:.*]] = graph.map div %[[X]], %[[SUM]]
// CHECK-NEXT: %[[Y:.*]] = graph.matmul %[[NORM]], %arg1 {{.*}} -> tensor<1x5xf32>
// CHECK-NEXT: %[[ROW:.*]] = graph.view %[[Y]]
// CHECK-NEXT: return %[[ROW]]
func.func @main(%x: tensor<6x8xf32>, %w: tensor<8x5xf32>) -> tensor<5xf32> {
  %0 = graph.reduce add %x along [1] : (tensor<6x8xf32>) -> tensor<6x1xf32>
  %1 = graph.map div %x, %0 : (tensor<6x8xf32>, tensor<6x1xf32>) -> tensor<6x8xf32>
  %2 = graph.matmul %1, %w : (tensor<6x8xf32>, tensor<8x5xf32>) -> tensor<6x5xf32>
  %3 = graph.view %2 at affine_map<(n) -> (5, n)> : (tensor<6x5xf32>) -> tensor<5xf32>
  return %3 : tensor<5xf32>
}

// -----

// Another op reads all of the first matmul, so it and its epilogue are not sliced.
// CHECK-LABEL: @main
// CHECK-NEXT: graph.matmul {{.*}} -> tensor<6x8xf32>
// CHECK-NEXT: graph.map neg {{.*}} -> tensor<6x8xf32>
// CHECK-NEXT: graph.view {{.*}} -> tensor<2x8xf32>
// CHECK-NEXT: graph.matmul {{.*}} -> tensor<2x8xf32>
// CHECK-NEXT: return
!rows = tensor<6x8xf32>
func.func @main(%x: !rows, %w: tensor<8x8xf32>) -> (!rows, tensor<2x8xf32>) {
  %0 = graph.matmul %x, %w : (!rows, tensor<8x8xf32>) -> !rows
  %1 = graph.map neg %0 : (!rows) -> !rows
  %2 = graph.matmul %1, %w : (!rows, tensor<8x8xf32>) -> !rows
  %3 = graph.view %2 at affine_map<(m, n) -> (m + 3, n)> : (!rows) -> tensor<2x8xf32>
  return %0, %3 : !rows, tensor<2x8xf32>
}

// -----

// A slice of columns would cut the weight.
// CHECK-LABEL: @main
// CHECK-NEXT: graph.matmul %arg0, %arg1
!rows = tensor<6x8xf32>
func.func @main(%x: !rows, %w: tensor<8x8xf32>) -> tensor<6x2xf32> {
  %0 = graph.matmul %x, %w : (!rows, tensor<8x8xf32>) -> !rows
  %1 = graph.view %0 at affine_map<(m, n) -> (m, n + 2)> : (!rows) -> tensor<6x2xf32>
  return %1 : tensor<6x2xf32>
}

// -----

// A diagonal reads along two axes, so the slice stays below it.
// CHECK-LABEL: @main
// CHECK-NEXT: graph.view %arg0 {{.*}} -> tensor<6x8xf32>
// CHECK-NEXT: graph.view {{.*}} -> tensor<2x8xf32>
// CHECK-NEXT: graph.reduce {{.*}} -> tensor<2x1xf32>
// CHECK-NEXT: return
func.func @main(%x: tensor<6x6x8xf32>) -> tensor<2x1xf32> {
  %0 = graph.view %x at affine_map<(m, n) -> (m, m, n)> : (tensor<6x6x8xf32>) -> tensor<6x8xf32>
  %1 = graph.reduce add %0 along [1] : (tensor<6x8xf32>) -> tensor<6x1xf32>
  %2 = graph.view %1 at affine_map<(m, n) -> (m + 3, n)> : (tensor<6x1xf32>) -> tensor<2x1xf32>
  return %2 : tensor<2x1xf32>
}
