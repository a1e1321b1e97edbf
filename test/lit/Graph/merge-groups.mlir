// RUN: pumice-opt %s --split-input-file --fuse --merge-groups | FileCheck %s

// A sum that is needed later is stored by its norm.
// CHECK-LABEL: @main
// CHECK-NEXT: %[[FIRST:.*]], %[[SECOND:.*]] = graph.group reduction(%arg0, %arg1)
// CHECK: %[[SUM:.*]] = graph.map add
// CHECK: %[[NORM:.*]] = graph.map div
// CHECK-NEXT: graph.yield %[[SUM]], %[[NORM]]
// CHECK: return %[[FIRST]], %[[SECOND]]
!t = tensor<8x8xf32>
func.func @main(%a: !t, %b: !t) -> (!t, !t) {
  %0 = graph.map add %a, %b : (!t, !t) -> !t
  %1 = graph.reduce add %0 along [1] : (!t) -> tensor<8x1xf32>
  %2 = graph.map div %0, %1 : (!t, tensor<8x1xf32>) -> !t
  return %0, %2 : !t, !t
}

// -----

// What only the merged groups read is no longer stored.
// CHECK-LABEL: @main
// CHECK-NEXT: graph.group(%arg0) : (tensor<8x8xf32>) -> (tensor<8x8xf32>, tensor<8x8xf32>)
// CHECK-NOT: graph.group
!t = tensor<8x8xf32>
func.func @main(%x: !t) -> (!t, !t) {
  %0 = graph.map exp %x : (!t) -> !t
  %1 = graph.map cos %0 : (!t) -> !t
  %2 = graph.map sin %0 : (!t) -> !t
  return %1, %2 : !t, !t
}

// -----

// A thread does not have the product's elements at other coordinates.
// CHECK-LABEL: @main
// CHECK-COUNT-2: graph.group
!t = tensor<8x8xf32>
func.func @main(%x: !t) -> (!t, !t) {
  %0 = graph.matmul %x, %x : (!t, !t) -> !t
  %1 = graph.transpose %0 [1, 0] : (!t) -> !t
  return %0, %1 : !t, !t
}

// -----

// The last group needs the product, which needs the first.
// CHECK-LABEL: @main
// CHECK-COUNT-3: graph.group
!t = tensor<8x8xf32>
func.func @main(%x: !t) -> !t {
  %0 = graph.map exp %x : (!t) -> !t
  %1 = graph.matmul %0, %x : (!t, !t) -> !t
  %2 = graph.transpose %1 [1, 0] : (!t) -> !t
  %3 = graph.map add %0, %2 : (!t, !t) -> !t
  return %3 : !t
}
