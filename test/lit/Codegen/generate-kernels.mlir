// DEFINE: %{generate} = pumice-opt %s --split-input-file --fuse --assign-layouts --choose-schedules --generate-kernels
// RUN: %{generate} --precision=fp16 | FileCheck %s --check-prefixes=CHECK,PORTABLE
// RUN: %{generate} --precision=fp16 %desktop | FileCheck %s --check-prefixes=CHECK,DESKTOP

// The two products in the middle are alike, and share a kernel.
// CHECK-LABEL: func.func @matmul_1(
// PORTABLE-NOT: kernel.matrix
// PORTABLE: kernel.load
// DESKTOP: kernel.buffer_load {{.*}}storage = f16>> -> vector<4xi32>
// DESKTOP: kernel.barrier
// DESKTOP: kernel.matrix_mul_add
// DESKTOP: kernel.matrix_store
// CHECK: kernel.store
// CHECK-LABEL: func.func @main
// CHECK-NEXT: graph.dispatch @matmul_0
// CHECK-NEXT: graph.dispatch @matmul_1
// CHECK-NEXT: graph.dispatch @matmul_1
// CHECK-NEXT: graph.dispatch @matmul_2
!t = tensor<64x64xf32>
func.func @main(%x: !t) -> !t {
  %0 = graph.matmul %x, %x : (!t, !t) -> !t
  %1 = graph.matmul %0, %0 : (!t, !t) -> !t
  %2 = graph.matmul %1, %1 : (!t, !t) -> !t
  %3 = graph.matmul %2, %2 : (!t, !t) -> !t
  return %3 : !t
}

// -----

// A row is read once, and stays in registers for the second pass.
// CHECK-LABEL: func.func @reduce_max_sub_0(
// CHECK: kernel.load
// PORTABLE: kernel.barrier
// DESKTOP-NOT: kernel.barrier
// DESKTOP: kernel.subgroup_reduce max
// CHECK-NOT: kernel.load
// CHECK: kernel.store
!t = tensor<8x128xf32>
func.func @main(%x: !t) -> !t {
  %0 = graph.reduce max %x along [1] : (!t) -> tensor<8x1xf32>
  %1 = graph.map sub %x, %0 : (!t, tensor<8x1xf32>) -> !t
  return %1 : !t
}

// -----

// More than 65,535 groups fold onto a second axis.
// CHECK-LABEL: func.func @neg_0(
// PORTABLE-SAME: #kernel.launch<threads = 64, groups = [43691, 3]>
// DESKTOP-SAME: #kernel.launch<threads = 128, groups = [16384, 1]>
!t = tensor<33554432xf32>
func.func @main(%x: !t) -> !t {
  %0 = graph.map neg %x : (!t) -> !t
  return %0 : !t
}

// -----

// The two groups in the middle differ only in a check, so they share no kernel.
// CHECK-LABEL: func.func @neg_1(
// CHECK: kernel.flag
// CHECK-LABEL: func.func @neg_2(
// CHECK-NOT: kernel.flag
// CHECK-LABEL: func.func @exp_3(
!t = tensor<8xf16>
func.func @main(%x: !t) -> (!t, !t, !t, !t) {
  %0 = graph.map abs %x : (!t) -> !t
  %1 = graph.map neg %0 {graph.if_infinite = "it is infinite"} : (!t) -> !t
  %2 = graph.map neg %1 : (!t) -> !t
  %3 = graph.map exp %2 : (!t) -> !t
  return %0, %1, %2, %3 : !t, !t, !t, !t
}
