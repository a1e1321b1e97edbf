// RUN: pumice-opt %s --lower --print-spirv --precision=fp16 -o /dev/null | FileCheck %s --check-prefix=PORTABLE
// RUN: pumice-opt %s --lower --print-spirv --precision=fp16 %desktop -o /dev/null | FileCheck %s --check-prefix=DESKTOP

// On a portable target, fp16 needs no device feature.
// PORTABLE: OpCapability Shader
// PORTABLE-NOT: OpCapability
// PORTABLE: OpLoopMerge %{{.*}} %{{.*}} DontUnroll

// DESKTOP-DAG: OpCapability Float16
// DESKTOP-DAG: OpCapability CooperativeMatrixKHR
// DESKTOP: OpMemoryModel Logical Vulkan
// DESKTOP: OpCooperativeMatrixLoadKHR {{.*}} MakePointerVisible|NonPrivatePointer
// DESKTOP: OpCooperativeMatrixMulAddKHR
!t = tensor<256x256xf32>
func.func @main(%x: !t) -> !t {
  %0 = graph.matmul %x, %x : (!t, !t) -> !t
  return %0 : !t
}
