// DEFINE: %{print} = pumice-opt %s --lower --print-spirv --precision=fp16 -o /dev/null
// RUN: %{print} --target=adreno-750 | FileCheck %s --implicit-check-not='{{OpSpecConstant|OpFunctionCall|Fma|OpGroupNonUniform|%v4float .* N(Max|Min)}}'
// RUN: %{print} %desktop | FileCheck %s --check-prefix=DESKTOP

// Checks the workarounds in lib/Target/Workarounds.cpp for Qualcomm's driver.
// CHECK: OpExecutionMode {{.*}} LocalSize 64 1 1
// CHECK: OpExtInst %float {{.*}} NMax

// DESKTOP: OpExtInst %v4float {{.*}} NMax
!t = tensor<64x64xf32>
func.func @main(%x: !t) -> !t {
  %0 = graph.matmul %x, %x : (!t, !t) -> !t
  %1 = graph.map max %0, %x : (!t, !t) -> !t
  return %1 : !t
}
