// RUN: pumice-opt %s --fuse-attention %desktop | FileCheck %s
// RUN: pumice-opt %s --fuse-attention | FileCheck %s
// RUN: pumice-opt %s --fuse-attention --target=mali-g610 | FileCheck %s --check-prefix=MALI
// RUN: pumice-opt %s --lower %desktop --precision=fp16 | FileCheck %s --check-prefix=KERNEL

// The scale leaves the keys, the causal mask is computed in place, and the heads come out merged.
// CHECK: func.func @main(%[[Q:.*]]: tensor<4x512x64xf32>, %[[K:.*]]: tensor<4x512x64xf32>)
// CHECK-NEXT: graph.group attention(%[[Q]], %[[K]]) {store_map = {{.*}}} : {{.*}} -> tensor<512x4x64xf32>
// CHECK: graph.index
// CHECK: %[[PRODUCT:.*]] = graph.matmul
// CHECK: graph.map mul %[[PRODUCT]]
// CHECK: graph.matmul
// CHECK-NEXT: graph.transpose
// CHECK-NEXT: graph.yield

// MALI-NOT: graph.group

// The number of steps depends on the tile of queries, and the sums shrink in each.
// KERNEL: func.func @attention_0{{.*}}#schedule.attention_matrices<shape = [16, 16, 16]
// KERNEL: scf.for %{{.*}} = %c0 to %{{[0-9]+}} step
// KERNEL: kernel.matrix_scale
// KERNEL: graph.dispatch @attention_0
// KERNEL-NOT: graph.dispatch
!heads = tensor<4x512x64xf32>
!scores = tensor<4x512x512xf32>
!rows = tensor<4x512x1xf32>
func.func @main(%q: !heads, %k: !heads) -> tensor<512x4x64xf32> {
  %scale = graph.constant dense<0.125> : tensor<f32>
  %never = graph.constant dense<0xFF800000> : tensor<f32>
  %zero = graph.constant dense<0> : tensor<i32>
  %scaled = graph.map mul %k, %scale : (!heads, tensor<f32>) -> !heads
  %columns = graph.transpose %scaled [0, 2, 1] : (!heads) -> tensor<4x64x512xf32>
  %product = graph.matmul %q, %columns : (!heads, tensor<4x64x512xf32>) -> !scores
  %ahead = graph.index affine_map<(d0, d1) -> (d1 - d0)> : () -> tensor<512x512xi32>
  %seen = graph.map less_equal %ahead, %zero : (tensor<512x512xi32>, tensor<i32>) -> tensor<512x512xi1>
  %scores = graph.map select %seen, %product, %never : (tensor<512x512xi1>, !scores, tensor<f32>) -> !scores
  %peak = graph.reduce max %scores along [2] : (!scores) -> !rows
  %shifted = graph.map sub %scores, %peak : (!scores, !rows) -> !scores
  %powers = graph.map exp %shifted : (!scores) -> !scores
  %sum = graph.reduce add %powers along [2] : (!scores) -> !rows
  %weights = graph.map div %powers, %sum : (!scores, !rows) -> !scores
  %mixed = graph.matmul %weights, %k : (!scores, !heads) -> !heads
  %y = graph.transpose %mixed [1, 0, 2] : (!heads) -> tensor<512x4x64xf32>
  return %y : tensor<512x4x64xf32>
}
