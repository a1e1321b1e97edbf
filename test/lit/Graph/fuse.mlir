// RUN: pumice-opt %s --split-input-file --fuse | FileCheck %s

// Bias, residual and activation join the deeper product. The shortcut keeps its own bias.
// CHECK-LABEL: @main
// CHECK: %[[FIRST:.*]] = graph.group contraction(%arg0, %arg1)
// CHECK: %[[SHORTCUT:.*]] = graph.group contraction(%arg0, %arg1, %arg2)
// CHECK: graph.matmul
// CHECK-NEXT: graph.map add
// CHECK-NEXT: graph.yield
// CHECK: graph.group contraction(%[[FIRST]], %arg1, %arg2, %[[SHORTCUT]])
// CHECK: graph.matmul
// CHECK-NEXT: graph.map add
// CHECK-NEXT: graph.map add
// CHECK-NEXT: graph.constant
// CHECK-NEXT: graph.map max
// CHECK-NOT: graph.group
!t = tensor<8x8xf32>
func.func @main(%x: !t, %w: !t, %b: tensor<8xf32>) -> !t {
  %zero = graph.constant dense<0.> : tensor<f32>
  %0 = graph.matmul %x, %w : (!t, !t) -> !t
  %1 = graph.matmul %0, %w : (!t, !t) -> !t
  %2 = graph.map add %1, %b : (!t, tensor<8xf32>) -> !t
  %3 = graph.matmul %x, %w : (!t, !t) -> !t
  %4 = graph.map add %3, %b : (!t, tensor<8xf32>) -> !t
  %5 = graph.map add %2, %4 : (!t, !t) -> !t
  %6 = graph.map max %5, %zero : (!t, tensor<f32>) -> !t
  return %6 : !t
}

// -----

// A spelled-out RMS norm is one group, so its squares are never stored. The view joins its reader.
// CHECK-LABEL: @main
// CHECK: graph.group
// CHECK: graph.transpose
// CHECK-NEXT: graph.matmul
// CHECK-NEXT: graph.yield
// CHECK: graph.group
// CHECK: graph.map mul
// CHECK-NEXT: graph.reduce
// CHECK-NEXT: graph.map sqrt
// CHECK-NEXT: graph.map div
// CHECK-NOT: graph.group
!t = tensor<8x8xf32>
!rows = tensor<8x1xf32>
func.func @main(%x: !t) -> !t {
  %t = graph.transpose %x [1, 0] : (!t) -> !t
  %0 = graph.matmul %x, %t : (!t, !t) -> !t
  %1 = graph.map mul %0, %0 : (!t, !t) -> !t
  %2 = graph.reduce add %1 along [1] : (!t) -> !rows
  %3 = graph.map sqrt %2 : (!rows) -> !rows
  %4 = graph.map div %0, %3 : (!t, !rows) -> !t
  return %4 : !t
}

// -----

// Reductions over different axes do not share a group.
// CHECK-LABEL: @main
// CHECK-COUNT-2: graph.group
// CHECK-NOT: graph.group
!t = tensor<8x8xf32>
func.func @main(%x: !t) -> !t {
  %0 = graph.reduce add %x along [0] : (!t) -> tensor<1x8xf32>
  %1 = graph.reduce add %x along [1] : (!t) -> tensor<8x1xf32>
  %2 = graph.map add %0, %1 : (tensor<1x8xf32>, tensor<8x1xf32>) -> !t
  return %2 : !t
}

// -----

// The portable target binds eight buffers.
// CHECK-LABEL: @main
// CHECK: %[[PART:.*]] = graph.group(%arg0, %arg1)
// CHECK: graph.group(%[[PART]], %arg2, %arg3, %arg4, %arg5, %arg6, %arg7)
!t = tensor<4xf32>
func.func @main(%a: !t, %b: !t, %c: !t, %d: !t, %e: !t, %f: !t, %g: !t, %h: !t) -> !t {
  %0 = graph.map add %a, %b : (!t, !t) -> !t
  %1 = graph.map add %0, %c : (!t, !t) -> !t
  %2 = graph.map add %1, %d : (!t, !t) -> !t
  %3 = graph.map add %2, %e : (!t, !t) -> !t
  %4 = graph.map add %3, %f : (!t, !t) -> !t
  %5 = graph.map add %4, %g : (!t, !t) -> !t
  %6 = graph.map add %5, %h : (!t, !t) -> !t
  return %6 : !t
}

// -----

// Under a view, a value that is read twice at the same coordinates is still computed once.
// CHECK-LABEL: @main
// CHECK: graph.group
// CHECK-NOT: graph.group
!t = tensor<8x8xf32>
func.func @main(%x: !t) -> !t {
  %0 = graph.map exp %x : (!t) -> !t
  %1 = graph.map tanh %0 : (!t) -> !t
  %2 = graph.map mul %0, %1 : (!t, !t) -> !t
  %3 = graph.transpose %2 [1, 0] : (!t) -> !t
  return %3 : !t
}

// -----

// A view does not tear a softmax apart.
// CHECK-LABEL: @main
// CHECK: graph.group
// CHECK-NEXT: ^bb0
// CHECK-NEXT: graph.map exp
// CHECK-NEXT: graph.reduce
// CHECK-NEXT: graph.map div
// CHECK: graph.group
// CHECK-NOT: graph.group
!t = tensor<8x8xf32>
func.func @main(%x: !t) -> !t {
  %0 = graph.map exp %x : (!t) -> !t
  %1 = graph.reduce add %0 along [1] : (!t) -> tensor<8x1xf32>
  %2 = graph.map div %0, %1 : (!t, tensor<8x1xf32>) -> !t
  %3 = graph.transpose %2 [1, 0] : (!t) -> !t
  return %3 : !t
}

// -----

// A small group computes a broadcast operand in place. A large one would do so too often.
// CHECK-LABEL: @main
// CHECK: graph.map exp
// CHECK-NEXT: graph.map add
// CHECK: graph.map tanh
// CHECK-NEXT: graph.yield
!row = tensor<64xf32>
!small = tensor<8x64xf32>
!large = tensor<8192x64xf32>
func.func @main(%row: !row, %small: !small, %large: !large) -> (!small, !large) {
  %0 = graph.map exp %row : (!row) -> !row
  %1 = graph.map add %small, %0 : (!small, !row) -> !small
  %2 = graph.map tanh %row : (!row) -> !row
  %3 = graph.map add %large, %2 : (!large, !row) -> !large
  return %1, %3 : !small, !large
}
