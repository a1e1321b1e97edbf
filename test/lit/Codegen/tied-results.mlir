// RUN: pumice-opt %s --choose-schedules --generate-kernels | FileCheck %s

// Two groups compute the same. One is tied to a cache, so it gets a kernel of its own, which reads
// the cache's length.
// CHECK-LABEL: func.func @neg_0(%arg0: memref<3x4xf32{{.*}}, %arg1: memref<3x4xf32,
// CHECK-NOT: kernel.size
// CHECK-LABEL: func.func @neg_1(%arg0: memref<3x4xf32{{.*}}, %arg1: memref<10x4xf32,
// CHECK: %[[PAST:.*]] = kernel.size 0
// CHECK: kernel.store {{.*}}%[[PAST]]
// CHECK-LABEL: func.func @main
// CHECK: graph.dispatch @neg_0(%arg0)
// CHECK: %[[ROWS:.*]] = graph.dispatch @neg_1(%arg0) {{.*}} -> tensor<10x4xf32,
// CHECK: graph.append %[[ROWS]] to %{{[0-9]+}} :
#packed = #graph.layout<"global", packed = 1>
!t = tensor<3x4xf32>
!rows = tensor<3x4xf32, #packed>
!cache = tensor<10x4xf32, #packed>
module attributes {graph.symbols = [#graph.symbol<min = 0, max = 7, name = "n">]} {
  func.func @main(%x: !t) {
    %cache = graph.state "cache" : !cache
    %0 = graph.group(%x) : (!t) -> !rows {
    ^bb0(%a: !t):
      %y = graph.map neg %a : (!t) -> !t
      graph.yield %y : !t
    }
    %1 = graph.group(%x) : (!t) -> !rows {
    ^bb0(%a: !t):
      %y = graph.map neg %a : (!t) -> !t
      graph.yield %y : !t
    }
    %2 = graph.append %1 to %cache at affine_map<(i, j)[n] -> (i + n, j)> : (!rows, !cache) -> !cache
    return
  }
}
