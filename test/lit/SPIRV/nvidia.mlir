// RUN: pumice-opt %s --lower --print-spirv -o /dev/null | FileCheck %s

// Checks the workarounds in lib/Target/Workarounds.cpp for NVIDIA's driver, which may load any
// module.

// Of two adjacent sizes, only the first has a constant address.
// CHECK: OpAccessChain %_ptr_Uniform_int %[[RECORD:[0-9]+]] %uint_0 %uint_0 %uint_0
// CHECK: OpAccessChain %_ptr_Uniform_uint %[[RECORD]] %uint_1
// CHECK: %[[VECTOR:[0-9]+]] = OpIAdd
// CHECK-NEXT: OpAccessChain %_ptr_Uniform_int %[[RECORD]] %uint_0 %[[VECTOR]] %uint_1

// A carried boolean that is the same in every iteration but the first has no phi.
// CHECK: %[[LATER:[0-9]+]] = OpULessThan %bool
// CHECK-NOT: OpPhi %bool
// CHECK: %[[IS_FIRST:[0-9]+]] = OpIEqual %bool
// CHECK-NEXT: OpSelect %bool %[[IS_FIRST]] %true %[[LATER]]
// CHECK-NOT: OpPhi %bool
module attributes {graph.symbols = [#graph.symbol<min = 1, max = 9, name = "m">, #graph.symbol<min = 1, max = 9, name = "n">]} {
  func.func @count(%result: memref<1xf32>)
      attributes {kernel.launch = #kernel.launch<threads = 1, groups = [1]>} {
    %m = kernel.size 0 from 1 to 9
    %n = kernel.size 1 from 1 to 9
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %true = arith.constant true
    %zero = arith.constant 0.0 : f32
    %one = arith.constant 1.0 : f32
    %later = arith.cmpi ult, %m, %n : index
    %last:2 = scf.for %i = %c0 to %n step %c1 iter_args(%counts = %true, %sum = %zero) -> (i1, f32) {
      %term = arith.select %counts, %one, %zero : f32
      %next = arith.addf %sum, %term : f32
      scf.yield %later, %next : i1, f32
    }
    kernel.store %last#1, %result[0] : f32 -> memref<1xf32>
    return
  }
  func.func @main() -> tensor<1xf32> {
    %0 = graph.dispatch @count() {sizes = affine_map<()[m, n] -> (m, n)>} : () -> tensor<1xf32>
    return %0 : tensor<1xf32>
  }
}
