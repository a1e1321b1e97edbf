// RUN: pumice-opt %s --split-bindings | FileCheck %s

// The portable target binds 128 MiB, which is 8388608 of these vectors.
// CHECK-LABEL: @last
// CHECK-SAME: %[[FIRST:[^:]*]]: memref<40000000xf32>, %{{[^:]*}}: memref<4xf32>,
// CHECK-SAME: %[[REST:[^:]*]]: memref<40000000xf32> {kernel.part = array<i64: 0, 134217728>})
// CHECK: %[[LENGTH:.*]] = arith.constant 8388608
// CHECK: arith.cmpi ult, %[[AT:.*]], %[[LENGTH]]
// CHECK: kernel.buffer_load %[[FIRST]][%[[AT]]]
// CHECK: else
// CHECK: %[[WITHIN:.*]] = arith.subi %[[AT]]
// CHECK: kernel.buffer_load %[[REST]][%[[WITHIN]]]
func.func @last(%x: memref<40000000xf32>, %y: memref<4xf32>) attributes {
    kernel.launch = #kernel.launch<threads = 1, groups = [1]>} {
  %at = kernel.thread_id
  %v = kernel.buffer_load %x[%at] : memref<40000000xf32> -> vector<4xf32>
  kernel.buffer_store %v, %y[%at] : vector<4xf32> -> memref<4xf32>
  return
}

func.func @main(%x: tensor<40000000xf32>) -> tensor<4xf32> {
  %0 = graph.dispatch @last(%x) : (tensor<40000000xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
