// DEFINE: %{choose} = pumice-opt %s --precision=fp16 --fuse --merge-prologues --assign-layouts \
// DEFINE:   --choose-schedules
// RUN: %{choose} %desktop | FileCheck %s --check-prefix=DESKTOP
// RUN: %{choose} --target=adreno-750 | FileCheck %s --check-prefix=PHONE
// RUN: %{choose} --generate-kernels %desktop | FileCheck %s

// Teams read the weights along the depth.
// DESKTOP: graph.weight : {{.*}}<"global", order = [1, 0], packed = 0, storage = f16>
// DESKTOP: #schedule.vectors<{{.*}}subgroup_size = 32, staged = true>
// PHONE: graph.weight : {{.*}}order = [1, 0], packed = 0, storage = f16>
// PHONE: #schedule.vectors<threads = 64,
// PHONE-NOT: subgroup_size

// The weights are on their way before the first barrier. The others stage the vector and add up.
// CHECK: func.func @{{.*}}matmul{{.*}}(%[[WEIGHTS:[^:]*]]: memref<512x2048xf32
// CHECK: kernel.load %[[WEIGHTS]]
// CHECK: kernel.subgroup_reduce add
// CHECK: kernel.barrier
// CHECK-NOT: kernel.load
// CHECK: kernel.barrier
// CHECK-NOT: kernel.load
// CHECK: kernel.barrier
// CHECK-NOT: kernel.barrier
// CHECK: kernel.store
!row = tensor<1x512xf32>
func.func @main(%x: !row) -> tensor<1x2048xf32> {
  %w = graph.constant dense_resource<w> : tensor<512x2048xf32>
  %0 = graph.reduce add %x along [1] : (!row) -> tensor<1x1xf32>
  %1 = graph.map div %x, %0 : (!row, tensor<1x1xf32>) -> !row
  %2 = graph.matmul %1, %w : (!row, tensor<512x2048xf32>) -> tensor<1x2048xf32>
  return %2 : tensor<1x2048xf32>
}
