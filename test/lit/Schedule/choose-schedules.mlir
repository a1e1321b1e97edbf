// DEFINE: %{choose} = pumice-opt %s --fuse --assign-layouts --choose-schedules
// RUN: %{choose} --precision=fp16 | FileCheck %s --check-prefix=PORTABLE
// RUN: %{choose} --precision=fp16 %desktop | FileCheck %s --check-prefix=DESKTOP
// RUN: %{choose} %desktop | FileCheck %s --check-prefix=FP32
// RUN: %{choose} --precision=fp16 --target=mali-g610 | FileCheck %s --check-prefix=MALI
// RUN: %{choose} --target=llvm | FileCheck %s --check-prefix=HOST

// Tiles read texels of output channels, and matrices read lines of input channels.
// PORTABLE: graph.weight : {{.*}}<"global.texture-weight", order = [1, 2, 3, 0], packed = 0, storage = f16>
// PORTABLE: #schedule.tiles<threads = 64, columns = 8, rows = 4, texels = 2, unroll = 4, split = 1, peel = true>
// PORTABLE: #schedule.rows<threads = 64, team = 32>

// MALI: #schedule.tiles<{{.*}}rows = 4, texels = 1, unroll = 4, split = 1, peel = true>
// MALI: #schedule.rows<threads = 64, team = 1>

// DESKTOP: graph.weight : {{.*}}<"global", order = [0, 2, 3, 1], packed = 1, storage = f16>
// DESKTOP: #schedule.matrices<shape = [16, 16, 16]
// DESKTOP: #schedule.rows<threads = 128, team = 64, subgroup_size = 32>

// FP32-NOT: #schedule.matrices
// FP32: #schedule.tiles<threads = 128, columns = 8, rows = 4, texels = 2

// HOST: #schedule.tiles<{{.*}}rows = 1, texels = 1, unroll = 4, split = 1>
// HOST: #schedule.rows<threads = 128, team = 1>
!map = tensor<1x64x56x56xf32>
!filter = tensor<64x64x3x3xf32>
func.func @main(%x: !map, %y: tensor<128x256xf32>) -> (!map, tensor<128x1xf32>) {
  %w = graph.constant dense_resource<filter> : !filter
  %0 = graph.conv %x, %w strides [1, 1] dilations [1, 1] before [1, 1] : (!map, !filter) -> !map
  %1 = graph.reduce max %y along [1] : (tensor<128x256xf32>) -> tensor<128x1xf32>
  return %0, %1 : !map, tensor<128x1xf32>
}
