// RUN: pumice-opt %s --split-input-file --keep-state | FileCheck %s

// The product will write its result straight into the heads of the cache.
// CHECK-DAG: #[[AT:.*]] = affine_map<(d0, d1)[s0] -> (d1 floordiv 8, d0 + s0, d1 mod 8)>
// CHECK-DAG: #[[LENGTH:.*]] = affine_map<()[s0] -> (s0, s0 + 3)>
// CHECK: @main(%arg0: tensor<3x16xf32>, %arg1: tensor<16x16xf32>) -> tensor<2x1x8xf32>
// CHECK-SAME: graph.length = #[[LENGTH]]
// CHECK-NEXT: %[[CACHE:.*]] = graph.state "past" : tensor<2x10x8xf32>
// CHECK-NEXT: %[[ROWS:.*]] = graph.matmul
// CHECK-NEXT: %[[GROWN:.*]] = graph.append %[[ROWS]] to %[[CACHE]] at #[[AT]]
// CHECK-NEXT: %[[PRESENT:.*]] = graph.view %[[GROWN]]
// CHECK-NEXT: graph.reduce add %[[PRESENT]]
!past = tensor<2x9x8xf32, #graph.extents<affine_map<()[n] -> (2, n, 8)>>>
!present = tensor<2x12x8xf32, #graph.extents<affine_map<()[n] -> (2, n + 3, 8)>>>
module attributes {graph.symbols = [#graph.symbol<min = 0, max = 9, name = "n">]} {
  func.func @main(%x: tensor<3x16xf32>, %w: tensor<16x16xf32>,
                  %past: !past {graph.name = "past", graph.next = "present",
                                graph.capacities = array<i64: 0, 10, 0>})
      -> (!present {graph.name = "present"}, tensor<2x1x8xf32>) {
    %0 = graph.matmul %x, %w : (tensor<3x16xf32>, tensor<16x16xf32>) -> tensor<3x16xf32>
    %1 = graph.reshape %0 : (tensor<3x16xf32>) -> tensor<3x2x8xf32>
    %2 = graph.transpose %1 [1, 0, 2] : (tensor<3x2x8xf32>) -> tensor<2x3x8xf32>
    %3 = graph.concat %past, %2 along 1 : (!past, tensor<2x3x8xf32>) -> !present
    %4 = graph.reduce add %3 along [1] : (!present) -> tensor<2x1x8xf32>
    return %3, %4 : !present, tensor<2x1x8xf32>
  }
}

// -----

// CHECK: @main(%arg0: tensor<4xf32>) {
// CHECK-NEXT: %[[STATE:.*]] = graph.state "h" : tensor<4xf32>
// CHECK-NEXT: %[[SUM:.*]] = graph.map add %arg0, %[[STATE]]
// CHECK-NEXT: graph.carry %[[SUM]] to %[[STATE]]
!t = tensor<4xf32>
func.func @main(%x: !t, %h: !t {graph.name = "h", graph.next = "next"})
    -> (!t {graph.name = "next"}) {
  %0 = graph.map add %x, %h : (!t, !t) -> !t
  return %0 : !t
}
