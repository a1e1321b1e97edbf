// RUN: pumice-opt %s --lower-accesses --split-int64 --hoist-and-merge | FileCheck %s --implicit-check-not='{{: i64|<4xi64>$}}'

// CHECK-LABEL: @power
// CHECK: kernel.buffer_load {{.*}} -> vector<2xi32>
// CHECK: scf.for {{.*}} -> (i32, i32)
// CHECK: arith.mului_extended
// CHECK: kernel.buffer_store {{.*}} : vector<2xi32>
func.func @power(%a: memref<8xi64>, %b: memref<8xi64>) attributes {kernel.launch = #kernel.launch<threads = 8, groups = [1]>} {
  %i = kernel.thread_id
  %x = kernel.load %a[%i] : memref<8xi64> -> i64
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %power = scf.for %step = %c0 to %i step %c1 iter_args(%partial = %x) -> i64 {
    %next = arith.muli %partial, %x : i64
    scf.yield %next : i64
  }
  kernel.store %power, %b[%i] : i64 -> memref<8xi64>
  return
}

func.func @main() { return }
