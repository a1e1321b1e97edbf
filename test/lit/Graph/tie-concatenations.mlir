// RUN: pumice-opt %s --split-input-file --fuse --assign-layouts --tie-concatenations | FileCheck %s

// The first product has another reader, so its group stores it twice.
// CHECK-LABEL: @main
// CHECK: %[[A:.*]], %[[COPY:.*]] = graph.group contraction(%arg0)
// CHECK: %[[B:.*]] = graph.group contraction(%[[A]])
// CHECK-NOT: graph.concat
// CHECK: %[[WHOLE:.*]] = graph.assemble %[[COPY]], %[[B]] at [
// CHECK: graph.group contraction(%arg0, %[[WHOLE]])
!t = tensor<8x8xf32>
!wide = tensor<8x16xf32>
func.func @main(%x: !t) -> !wide {
  %a = graph.matmul %x, %x : (!t, !t) -> !t
  %b = graph.matmul %a, %a : (!t, !t) -> !t
  %c = graph.concat %a, %b along 1 : (!t, !t) -> !wide
  %y = graph.matmul %x, %c : (!t, !wide) -> !wide
  return %y : !wide
}

// -----

// Two kernels would store parts of one vec4.
// CHECK-LABEL: @main
// CHECK: graph.concat
// CHECK-NOT: graph.assemble
!t = tensor<6x6xf32>
!wide = tensor<6x12xf32>
func.func @main(%x: !t) -> !wide {
  %a = graph.matmul %x, %x : (!t, !t) -> !t
  %b = graph.matmul %a, %a : (!t, !t) -> !t
  %c = graph.concat %a, %b along 1 : (!t, !t) -> !wide
  %y = graph.matmul %x, %c : (!t, !wide) -> !wide
  return %y : !wide
}
