// RUN: pumice-opt %s --expand-divisions --hoist-and-merge --target=adreno-750 | FileCheck %s
// RUN: pumice-opt %s --expand-divisions --target=mali-g610 | FileCheck %s --check-prefix=MALI

// 7 * 293 is 2048 + 3, which is exact while 3 * x stays below 2048.
// CHECK-LABEL: @small
// CHECK: %[[M:.*]] = arith.constant 293
// CHECK: %[[P:.*]] = arith.muli %[[X:.*]], %[[M]]
// CHECK: %[[S:.*]] = arith.constant 11
// CHECK: %[[Q:.*]] = arith.shrui %[[P]], %[[S]]
// CHECK: %[[WHOLE:.*]] = arith.muli %[[Q]]
// CHECK: arith.subi %[[X]], %[[WHOLE]]
// MALI-LABEL: @small
// MALI: arith.divui
func.func @small(%a: memref<512xf32>, %b: memref<512xf32>) attributes {kernel.launch = #kernel.launch<threads = 64, groups = [8]>} {
  %t = kernel.thread_id
  %g = kernel.group_id 0
  %c7 = arith.constant 7 : index
  %c64 = arith.constant 64 : index
  %first = arith.muli %g, %c64 : index
  %x = arith.addi %first, %t : index
  %q = arith.divui %x, %c7 : index
  %r = arith.remui %x, %c7 : index
  %v = kernel.buffer_load %a[%q] : memref<512xf32> -> f32
  kernel.buffer_store %v, %b[%r] : f32 -> memref<512xf32>
  return
}

// The first product would overflow, and the second dividend may wrap around below zero.
// CHECK-LABEL: @kept
// CHECK: arith.divui
// CHECK: arith.remui
func.func @kept(%a: memref<512xf32>, %b: memref<512xf32>) attributes {kernel.launch = #kernel.launch<threads = 64, groups = [4096]>} {
  %t = kernel.thread_id
  %g = kernel.group_id 0
  %c7 = arith.constant 7 : index
  %c64 = arith.constant 64 : index
  %large = arith.muli %g, %c64 : index
  %negative = arith.subi %t, %c7 : index
  %q = arith.divui %large, %c7 : index
  %r = arith.remui %negative, %c7 : index
  %v = kernel.buffer_load %a[%q] : memref<512xf32> -> f32
  kernel.buffer_store %v, %b[%r] : f32 -> memref<512xf32>
  return
}

func.func @main() { return }
