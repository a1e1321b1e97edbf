// RUN: pumice-opt %s --split-input-file --fuse --order-dispatches | FileCheck %s

// Two chains take turns.
// CHECK-LABEL: @main
// CHECK: %[[A:.*]] = graph.group contraction(%arg0)
// CHECK: %[[B:.*]] = graph.group contraction(%arg1)
// CHECK: graph.group contraction(%[[A]])
// CHECK: graph.group contraction(%[[B]])
!t = tensor<8x8xf32>
func.func @main(%a: !t, %b: !t) -> (!t, !t) {
  %0 = graph.matmul %a, %a : (!t, !t) -> !t
  %1 = graph.matmul %0, %0 : (!t, !t) -> !t
  %2 = graph.matmul %b, %b : (!t, !t) -> !t
  %3 = graph.matmul %2, %2 : (!t, !t) -> !t
  return %1, %3 : !t, !t
}

// -----

// Not if that holds two large tensors at once.
// CHECK-LABEL: @main
// CHECK: %[[A:.*]] = graph.group contraction(%arg0, %arg1)
// CHECK: graph.group contraction(%[[A]], %arg0)
// CHECK: graph.group contraction(%arg2, %arg1)
!tall = tensor<4096x8xf32>
!wide = tensor<8x4096xf32>
!large = tensor<4096x4096xf32>
func.func @main(%a: !tall, %w: !wide, %b: !tall) -> (!tall, !tall) {
  %0 = graph.matmul %a, %w : (!tall, !wide) -> !large
  %1 = graph.matmul %0, %a : (!large, !tall) -> !tall
  %2 = graph.matmul %b, %w : (!tall, !wide) -> !large
  %3 = graph.matmul %2, %b : (!large, !tall) -> !tall
  return %1, %3 : !tall, !tall
}
