// DEFINE: %{print} = pumice-opt %s --lower --print-spirv -o /dev/null
// RUN: %{print} --target=mali-g610 --precision=fp16 | FileCheck %s
// RUN: %{print} --target=mali-g610 --precision=fp32 | FileCheck %s --check-prefix=FULL
// RUN: %{print} --target=adreno-750 --precision=fp16 | FileCheck %s --check-prefix=FULL

// On a Mali, fp16 images are relaxed. An Adreno would convert each texel for its fp32 accumulators.
// CHECK: OpDecorate [[IMAGE:%[0-9]+]] RelaxedPrecision
// CHECK: [[IMAGE]] = OpVariable %{{.*}} UniformConstant

// FULL-NOT: RelaxedPrecision
// FULL: OpTypeImage
!t = tensor<64x64xf32>
func.func @main(%x: !t) -> !t {
  %0 = graph.matmul %x, %x : (!t, !t) -> !t
  %1 = graph.matmul %0, %0 : (!t, !t) -> !t
  return %1 : !t
}
