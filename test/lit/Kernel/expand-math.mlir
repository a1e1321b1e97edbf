// RUN: pumice-opt %s --expand-math | FileCheck %s --implicit-check-not='math.{{erf|tanh|sin|cos|powf}}'

// CHECK-LABEL: @functions
// CHECK-COUNT-2: math.exp
// CHECK-COUNT-7: math.floor
// CHECK: kernel.buffer_store
func.func @functions(%a: memref<4xf32>) attributes {kernel.launch = #kernel.launch<threads = 4, groups = [1]>} {
  %i = kernel.thread_id
  %x = kernel.buffer_load %a[%i] : memref<4xf32> -> f32
  %0 = math.erf %x : f32
  %1 = math.tanh %0 : f32
  %2 = math.sin %1 : f32
  %3 = math.cos %2 : f32
  %4 = math.powf %3, %x : f32
  kernel.buffer_store %4, %a[%i] : f32 -> memref<4xf32>
  return
}

func.func @main() { return }
