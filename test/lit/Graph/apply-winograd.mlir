// RUN: pumice-opt %s --apply-winograd | FileCheck %s
// RUN: pumice-opt %s --apply-winograd %desktop | FileCheck %s --check-prefix=DESKTOP

// The 14 x 14 map has 49 patches. A strided convolution stays, and so does one with few patches.
// CHECK: %[[FILTER:.*]] = graph.weight : tensor<16x256x256xf32>
// CHECK: graph.matmul %{{.*}}, %[[FILTER]] : (tensor<1x16x49x256xf32>, {{.*}}) -> tensor<1x16x49x256xf32>
// CHECK-COUNT-2: graph.conv
// CHECK-NOT: graph.conv

// DESKTOP-COUNT-3: graph.conv
!large = tensor<1x256x14x14xf32>
!small = tensor<1x256x7x7xf32>
!filter = tensor<256x256x3x3xf32>
func.func @main(%x: !large) -> !small {
  %w = graph.constant dense<0.5> : !filter
  %0 = graph.conv %x, %w strides [1, 1] dilations [1, 1] before [1, 1] : (!large, !filter) -> !large
  %1 = graph.conv %0, %w strides [2, 2] dilations [1, 1] before [1, 1] : (!large, !filter) -> !small
  %2 = graph.conv %1, %w strides [1, 1] dilations [1, 1] before [1, 1] : (!small, !filter) -> !small
  return %2 : !small
}
