// RUN: pumice-opt %s --hoist-and-merge | FileCheck %s

// CHECK-LABEL: @rows
// CHECK: %[[ROW:.*]] = arith.muli
// CHECK-NEXT: scf.for
// CHECK-NEXT: arith.addi %[[ROW]]
// CHECK-NEXT: %[[X:.*]] = kernel.buffer_load
// CHECK-NEXT: arith.mulf %[[X]], %[[X]]
// CHECK-NEXT: kernel.buffer_store
func.func @rows(%a: memref<64xf32>, %b: memref<64xf32>) attributes {kernel.launch = #kernel.launch<threads = 8, groups = [1]>} {
  %t = kernel.thread_id
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  scf.for %i = %c0 to %c8 step %c1 {
    %row = arith.muli %t, %c8 : index
    %at = arith.addi %row, %i : index
    %x = kernel.buffer_load %a[%at] : memref<64xf32> -> f32
    %again = kernel.buffer_load %a[%at] : memref<64xf32> -> f32
    %unused = kernel.buffer_load %a[%i] : memref<64xf32> -> f32
    %square = arith.mulf %x, %again : f32
    kernel.buffer_store %square, %b[%at] : f32 -> memref<64xf32>
  }
  return
}

func.func @main() { return }
