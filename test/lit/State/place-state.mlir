// RUN: pumice-opt %s --fuse --place-state --precision=fp16 --storage=buffer | FileCheck %s

// A cache that grows along its last axis is packed along another, and so are its rows. These are an
// input, so they are copied. The sum is carried as it is, in the layout of its state.
// CHECK-LABEL: @main
// CHECK: graph.state "cache" : tensor<6x10xf32, [[CACHE:.*packed = 0, storage = f16>]]>
// CHECK: graph.state "sum" : [[SUM:.*packed = 1, storage = f16>>]]
// CHECK: %[[ROWS:.*]] = graph.group(%arg0) : {{.*}} -> tensor<6x2xf32, [[CACHE]]>
// CHECK: graph.append %[[ROWS]] {{.*}} -> tensor<6x10xf32, [[CACHE]]>
// CHECK: %[[NEXT:.*]] = graph.group(%arg0, %{{.*}}) : {{.*}} -> [[SUM]]
// CHECK-NOT: graph.group
// CHECK: graph.carry %[[NEXT]]
!rows = tensor<6x2xf32>
!cache = tensor<6x10xf32>
module attributes {graph.symbols = [#graph.symbol<min = 0, max = 9, name = "n">]} {
  func.func @main(%x: !rows) {
    %cache = graph.state "cache" : !cache
    %sum = graph.state "sum" : !rows
    %0 = graph.append %x to %cache at affine_map<(i, j)[n] -> (i, j + n)> : (!rows, !cache) -> !cache
    %1 = graph.map add %x, %sum : (!rows, !rows) -> !rows
    graph.carry %1 to %sum : !rows, !rows
    return
  }
}
