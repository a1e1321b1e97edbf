// RUN: pumice-opt %s --tie-appends | FileCheck %s

// The kernel has another use, so the append gets a copy of it, which reads the length.
// CHECK-LABEL: func.func @fill_0(%arg0: memref<10x4xf32,
// CHECK: %[[PAST:.*]] = kernel.size 0
// CHECK: scf.if
// CHECK: kernel.store {{.*}}%[[PAST]]
// CHECK-LABEL: func.func @fill(%arg0: memref<3x4xf32,
// CHECK-NOT: kernel.size
// CHECK-LABEL: func.func @main
// CHECK: graph.dispatch @fill()
// CHECK: %[[ROWS:.*]] = graph.dispatch @fill_0() {sizes = {{.*}} -> tensor<10x4xf32,
// CHECK: graph.append %[[ROWS]] to %{{[0-9]+}} :
#texels = #graph.layout<"global", packed = 1>
!rows = tensor<3x4xf32, #texels>
!cache = tensor<10x4xf32, #texels>
module attributes {graph.symbols = [#graph.symbol<min = 0, max = 9, name = "n">]} {
  func.func @fill(%rows: memref<3x4xf32, #texels>)
      attributes {kernel.launch = #kernel.launch<threads = 4, groups = [1]>} {
    %row = kernel.thread_id
    %lane = kernel.lane
    %ones = arith.constant dense<1.0> : vector<4xf32>
    kernel.store %ones, %rows[%row, %lane] : vector<4xf32> -> memref<3x4xf32, #texels>
    return
  }
  func.func @main() {
    %cache = graph.state "cache" : !cache
    %0 = graph.dispatch @fill() : () -> !rows
    %1 = graph.dispatch @fill() : () -> !rows
    %2 = graph.append %1 to %cache at affine_map<(i, j)[n] -> (i + n, j)> : (!rows, !cache) -> !cache
    return
  }
}
