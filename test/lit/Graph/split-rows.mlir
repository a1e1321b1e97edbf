// RUN: pumice-opt %s --split-input-file --split-rows %desktop | FileCheck %s

// The last part is padded with the combiner's identity.
// CHECK-LABEL: @main
// CHECK: graph.view %arg0 {{.*}}else(0xFF800000 : f32){{.*}} -> tensor<1x63x2040xf32>
// CHECK: graph.reduce max {{.*}} along [2]
// CHECK: graph.reduce max {{.*}} along [1] : (tensor<1x63xf32>) -> tensor<1x1xf32>
func.func @main(%x: tensor<1x128256xf32>) -> tensor<1x1xf32> {
  %0 = graph.reduce max %x along [1] : (tensor<1x128256xf32>) -> tensor<1x1xf32>
  return %0 : tensor<1x1xf32>
}

// -----

// A feature map is split into bands of whole rows, and the partial sums stay in f32.
// CHECK-LABEL: @main
// CHECK: graph.reduce add {{.*}} along [3, 4] : (tensor<1x32x23x5x112xf32>)
// CHECK: graph.reduce add {{.*}} along [2] : (tensor<1x32x23x1xf32>)
func.func @main(%x: tensor<1x32x112x112xf16>) -> tensor<1x32x1x1xf16> {
  %0 = graph.reduce add %x along [2, 3] : (tensor<1x32x112x112xf16>) -> tensor<1x32x1x1xf16>
  return %0 : tensor<1x32x1x1xf16>
}

// -----

// Many rows fill the GPU as they are, and a norm stays one kernel.
// CHECK-LABEL: @main
// CHECK-NOT: graph.view
!row = tensor<1x16384xf32>
func.func @main(%x: tensor<512x16384xf32>, %y: !row) -> (tensor<512x1xf32>, !row) {
  %0 = graph.reduce add %x along [1] : (tensor<512x16384xf32>) -> tensor<512x1xf32>
  %1 = graph.reduce add %y along [1] : (!row) -> tensor<1x1xf32>
  %2 = graph.map div %y, %1 : (!row, tensor<1x1xf32>) -> !row
  return %0, %2 : tensor<512x1xf32>, !row
}
