// RUN: pumice-opt %s --split-input-file --isolate-ports | FileCheck %s

// CHECK-LABEL: @main
// CHECK: %[[COPY:.*]] = graph.map cast %arg0
// CHECK: %[[POOL:.*]] = graph.pool max %[[COPY]]
// CHECK: %[[AGAIN:.*]] = graph.map cast %[[POOL]]
// CHECK: %[[INPUT:.*]] = graph.map cast %arg0
// CHECK: return %[[POOL]], %[[AGAIN]], %[[INPUT]]
!t = tensor<1x4x8xf32>
func.func @main(%x: !t) -> (!t, !t, !t) {
  %0 = graph.pool max %x window [3] strides [1] dilations [1] before [1] : (!t) -> !t
  return %0, %0, %x : !t, !t, !t
}

// -----

// CHECK-LABEL: @main
// CHECK-SAME: -> (tensor<15xi1> {graph.port = tensor<3x5xi1>})
// CHECK: graph.reshape {{.*}} -> tensor<15xi1>
// CHECK-NEXT: graph.map cast
// CHECK-NEXT: return
func.func @main(%x: tensor<3x5xf32>) -> tensor<3x5xi1> {
  %0 = graph.map less %x, %x : (tensor<3x5xf32>, tensor<3x5xf32>) -> tensor<3x5xi1>
  return %0 : tensor<3x5xi1>
}

// -----

// CHECK-DAG: #[[FLAT:.*]] = affine_map<()[s0] -> (s0 * 3)>
// CHECK: @main(%arg0: tensor<24xf32, #graph.extents<#[[FLAT]]>> {graph.port = tensor<3x8xf32
// CHECK-NEXT: graph.reshape %arg0
// CHECK-NEXT: graph.map neg
// CHECK-NEXT: graph.reshape {{.*}} -> tensor<24xf32, #graph.extents<#[[FLAT]]>>
!t = tensor<3x8xf32, #graph.extents<affine_map<()[n] -> (3, n)>>>
module attributes {graph.symbols = [#graph.symbol<min = 1, max = 8, name = "n">]} {
  func.func @main(%x: !t) -> !t {
    %0 = graph.map neg %x : (!t) -> !t
    return %0 : !t
  }
}
