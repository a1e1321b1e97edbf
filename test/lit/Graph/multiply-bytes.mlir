// RUN: pumice-opt %s --multiply-bytes --target=%S/../Inputs/integer-dot.json | FileCheck %s
// RUN: pumice-opt %s --lower --print-spirv --target=%S/../Inputs/integer-dot.json | FileCheck %s --check-prefix=SPIRV
// RUN: pumice-opt %s --multiply-bytes | FileCheck %s --check-prefix=PORTABLE

// Each weight is 1, so the correction for the zero point is 3 * 128.
// CHECK: %[[X:.*]] = graph.quantize %arg0, {{.*}} bits 8 along 1 {{.*}} -> tensor<2x32xi32>
// CHECK: %[[W:.*]] = graph.constant dense<16843009> : tensor<32x64xi32>
// CHECK: %[[SUMS:.*]] = graph.matmul %[[X]], %[[W]] {bytes}
// CHECK: %[[CORRECTION:.*]] = graph.constant dense<384>
// CHECK: graph.map sub %[[SUMS]], %[[CORRECTION]]
// SPIRV: OpExtension "SPV_KHR_integer_dot_product"
// SPIRV: OpSUDot {{.*}} PackedVectorFormat4x8Bit
// PORTABLE-NOT: bytes
func.func @main(%x: tensor<2x128xui8>) -> tensor<2x64xi32> {
  %words = graph.constant dense<0x81818181> : tensor<32x64xi32>
  %one = graph.constant dense<1> : tensor<i32>
  %middle = graph.constant dense<128> : tensor<ui8>
  %zero = graph.constant dense<3> : tensor<i32>
  %w = graph.dequantize %words, %one, %middle bits 8 along 0 groups [1, 1] : (tensor<32x64xi32>, tensor<i32>, tensor<ui8>) -> tensor<128x64xi32>
  %0 = graph.map cast %x : (tensor<2x128xui8>) -> tensor<2x128xi32>
  %1 = graph.map sub %0, %zero : (tensor<2x128xi32>, tensor<i32>) -> tensor<2x128xi32>
  %2 = graph.matmul %1, %w : (tensor<2x128xi32>, tensor<128x64xi32>) -> tensor<2x64xi32>
  return %2 : tensor<2x64xi32>
}
