// RUN: pumice-opt %s --split-input-file --lower-accesses --hoist-and-merge --verify-diagnostics | FileCheck %s

#launch = #kernel.launch<threads = 7, groups = [5]>
!buffer = memref<2x3x5x7x4xf32>
!texture = memref<2x3x5x7x4xf32, #graph.layout<"global.texture">>
!nhwc = memref<2x3x5x7x4xf32, #graph.layout<"global.texture-nhwc">>
!weight = memref<2x3x5x7x4xf32, #graph.layout<"global.texture-weight">>

// An access that is provably in range has no clamp and no mask.
// CHECK-LABEL: @scopes
// CHECK-NOT: arith.minui
// CHECK: %[[D:.*]] = kernel.thread_id
// CHECK: %[[C:.*]] = kernel.group_id 0
// CHECK: kernel.buffer_load %arg0[{{.*}} -> vector<4xf32>
// CHECK: kernel.texture2d_store %{{.*}}, %arg1[%[[D]], %[[C]], %c5]
// CHECK: kernel.texture2d_store %{{.*}}, %arg2[%{{.*}}, %c2, %c1]
// CHECK: kernel.texture2d_store %{{.*}}, %arg3[%{{.*}}, %c1, %c0]
func.func @scopes(%a: !buffer, %b: !texture, %c: !nhwc, %d: !weight) attributes {kernel.launch = #launch} {
  %x = kernel.thread_id
  %y = kernel.group_id 0
  %lane = kernel.lane
  %0 = kernel.load %a[1, 2, %y, %x, %lane] : !buffer -> vector<4xf32>
  kernel.store %0, %b[1, 2, %y, %x, %lane] : vector<4xf32> -> !texture
  kernel.store %0, %c[1, 2, %y, %x, %lane] : vector<4xf32> -> !nhwc
  kernel.store %0, %d[1, 2, %y, %x, %lane] : vector<4xf32> -> !weight
  return
}

// Elements of f16 are accessed as words. A load that may be out of range is clamped and masked, and
// such a store is guarded.
// CHECK-LABEL: @padded
// CHECK: arith.minui
// CHECK: kernel.buffer_load {{.*}} -> vector<2xi32>
// CHECK-COUNT-2: kernel.unpack_halves
// CHECK: arith.select
// CHECK: scf.if
// CHECK-COUNT-2: kernel.pack_halves
// CHECK: kernel.buffer_store {{.*}} : vector<2xi32>
!halves = memref<7x4xf32, #graph.layout<"global", storage = f16>>
func.func @padded(%a: !halves, %b: !halves) attributes {kernel.launch = #launch} {
  %x = kernel.thread_id
  %lane = kernel.lane
  %0 = kernel.load %a[%x - 1, %lane] else(0.0 : f32) : !halves -> vector<4xf32>
  kernel.store %0, %b[%x + 1, %lane] : vector<4xf32> -> !halves
  return
}

// An image's border pads the axes that end at it. Where any other axis is out of range, the sample
// is redirected to the border.
// CHECK-LABEL: @border
// CHECK-NOT: arith.{{minui|select}}
// CHECK: kernel.texture2d_sample
// CHECK: arith.select %{{.*}} : f32
// CHECK: kernel.texture2d_sample
// CHECK-NOT: arith.select
// CHECK: kernel.buffer_store
func.func @border(%a: !nhwc, %b: !buffer) attributes {kernel.launch = #launch} {
  %x = kernel.thread_id
  %y = kernel.group_id 0
  %lane = kernel.lane
  %0 = kernel.load %a[0, %y - 1, %y + 1, %x, %lane] else(0.0 : f32) : !nhwc -> vector<4xf32>
  %1 = kernel.load %a[0, 0, %y, %x + 1, %lane] else(0.0 : f32) : !nhwc -> vector<4xf32>
  %2 = arith.addf %0, %1 : vector<4xf32>
  kernel.store %2, %b[0, 0, %y, %x, %lane] : vector<4xf32> -> !buffer
  return
}

// A mirrored coordinate is clamped although it is in range: one driver needs that.
// CHECK-LABEL: @mirror
// CHECK: %[[X:.*]] = arith.minui %{{.*}}, %c6
// CHECK: kernel.texture2d_load %arg0[%[[X]],
func.func @mirror(%a: !texture, %b: !buffer) attributes {kernel.launch = #launch} {
  %x = kernel.thread_id
  %lane = kernel.lane
  %0 = kernel.load %a[0, 0, 0, 6 - %x, %lane] : !texture -> vector<4xf32>
  kernel.store %0, %b[0, 0, 0, %x, %lane] : vector<4xf32> -> !buffer
  return
}

// A column is gathered and scattered one component at a time.
// CHECK-LABEL: @column
// CHECK-COUNT-4: kernel.buffer_load {{.*}} -> f32
// CHECK-COUNT-4: kernel.buffer_store {{.*}} : f32
func.func @column(%a: memref<4x7xf32>, %b: memref<4x7xf32>) attributes {kernel.launch = #launch} {
  %x = kernel.thread_id
  %lane = kernel.lane
  %0 = kernel.load %a[%lane, %x] : memref<4x7xf32> -> vector<4xf32>
  kernel.store %0, %b[%lane, %x] : vector<4xf32> -> memref<4x7xf32>
  return
}

func.func @main() { return }

// -----

func.func @byte(%a: memref<8xi8>) attributes {kernel.launch = #kernel.launch<threads = 8, groups = [1]>} {
  %x = kernel.thread_id
  %one = arith.constant 1 : i32
  // expected-error @+1 {{must write a whole texel}}
  kernel.store %one, %a[%x] : i32 -> memref<8xi8>
  return
}

func.func @main() { return }
