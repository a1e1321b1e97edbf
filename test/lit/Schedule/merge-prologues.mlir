// DEFINE: %{merge} = pumice-opt %s --split-input-file --fuse --merge-prologues
// RUN: %{merge} %desktop | FileCheck %s
// RUN: %{merge} --target=llvm | FileCheck %s --check-prefix=HOST

// Both products compute the norm. The CPU only marks it.
// CHECK-LABEL: @main
// CHECK-COUNT-2: graph.reduce add{{.*[[:space:]].*}}graph.map div{{.*[[:space:]].*}}graph.matmul
// CHECK-NOT: graph.group
// HOST-LABEL: @main
// HOST: graph.group reduction(%arg0) {inlined}
// HOST-NOT: inlined
// HOST: return
!row = tensor<1x256xf32>
!matrix = tensor<256x256xf32>
func.func @main(%x: !row) -> (!row, !row) {
  %w = graph.constant dense_resource<w> : !matrix
  %v = graph.constant dense_resource<v> : !matrix
  %0 = graph.reduce add %x along [1] : (!row) -> tensor<1x1xf32>
  %1 = graph.map div %x, %0 : (!row, tensor<1x1xf32>) -> !row
  %2 = graph.matmul %1, %w : (!row, !matrix) -> !row
  %3 = graph.matmul %1, %v : (!row, !matrix) -> !row
  return %2, %3 : !row, !row
}

// -----

// What the epilogue reads too stays a group.
// CHECK-LABEL: @main
// CHECK: %[[STORED:.*]] = graph.group(%arg0)
// CHECK: graph.group contraction(%[[STORED]],
!row = tensor<1x256xf32>
!matrix = tensor<256x256xf32>
func.func @main(%x: !row) -> !row {
  %w = graph.constant dense_resource<w> : !matrix
  %0 = graph.map exp %x : (!row) -> !row
  %1 = graph.matmul %0, %w : (!row, !matrix) -> !row
  %2 = graph.map add %1, %0 : (!row, !row) -> !row
  return %2 : !row
}

// -----

// A squeeze joins its excitation. The product before it is too large to be computed again.
// CHECK-LABEL: @main
// CHECK: graph.group contraction(%arg0
// CHECK-NEXT: ^bb0
// CHECK-NEXT: graph.matmul
// CHECK-NEXT: graph.yield
// CHECK: graph.group
// CHECK-NEXT: ^bb0
// CHECK-NEXT: graph.matmul
// CHECK-NEXT: graph.matmul
!row = tensor<1x512xf32>
func.func @main(%x: !row) -> !row {
  %u = graph.constant dense_resource<u> : tensor<512x512xf32>
  %v = graph.constant dense_resource<v> : tensor<512x16xf32>
  %w = graph.constant dense_resource<w> : tensor<16x512xf32>
  %0 = graph.matmul %x, %u : (!row, tensor<512x512xf32>) -> !row
  %1 = graph.matmul %0, %v : (!row, tensor<512x16xf32>) -> tensor<1x16xf32>
  %2 = graph.matmul %1, %w : (tensor<1x16xf32>, tensor<16x512xf32>) -> !row
  return %2 : !row
}
