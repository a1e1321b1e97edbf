// RUN: pumice-opt %s --split-input-file --expand-sort-scan | FileCheck %s

// A long row is scanned in blocks, and equal scans share their kernels.
// CHECK-LABEL: @main
// CHECK: %[[TOTALS:.*]] = graph.dispatch @totals_add(%arg0) {{.*}} -> tensor<2x15x3xf32>
// CHECK: %[[BEFORE:.*]] = graph.dispatch @[[SHORT:scan_add[_0-9]*]](%[[TOTALS]])
// CHECK: %[[ONCE:.*]] = graph.dispatch @[[LONG:scan_add[_0-9]*]](%arg0, %[[BEFORE]])
// CHECK: graph.dispatch @totals_add(%[[ONCE]])
// CHECK: graph.dispatch @[[SHORT]](
// CHECK: graph.dispatch @[[LONG]](%[[ONCE]],
!t = tensor<2x1000x3xf32>
func.func @main(%x: !t) -> !t {
  %0 = sort_scan.scan add %x : (!t) -> !t
  %1 = sort_scan.scan add %0 : (!t) -> !t
  return %1 : !t
}

// -----

// Each pass keeps only as many keys of a run as the result has.
// CHECK-LABEL: @main
// CHECK: graph.dispatch @sort(%arg0) {{.*}} -> (tensor<1x80xi64>, tensor<1x80xi32>)
// CHECK: graph.dispatch @merge({{.*}} -> (tensor<1x10xi64>, tensor<1x10xi32>)
// CHECK: graph.dispatch @merge{{.*}} -> (tensor<1x5xi64>, tensor<1x5xi32>)
// CHECK-NEXT: return
func.func @main(%x: tensor<1x1000xi64>) -> tensor<1x5xi32> {
  %keys, %positions = sort_scan.sort %x : (tensor<1x1000xi64>) -> (tensor<1x5xi64>, tensor<1x5xi32>)
  return %positions : tensor<1x5xi32>
}

// -----

// A short row takes one pass. The search is binary.
// CHECK-LABEL: func.func @search
// CHECK: %[[STEPS:.*]] = arith.constant 8 : index
// CHECK: scf.for {{.*}} to %[[STEPS]]
// CHECK-LABEL: @main
// CHECK-NEXT: %[[SORTED:.*]]:2 = graph.dispatch @sort(%arg0)
// CHECK-NEXT: graph.dispatch @search(%[[SORTED]]#0)
!t = tensor<3x200xi32>
func.func @main(%x: !t) -> tensor<3x9xi32> {
  %keys, %positions = sort_scan.sort %x : (!t) -> (!t, !t)
  %0 = sort_scan.search %keys : (!t) -> tensor<3x9xi32>
  return %0 : tensor<3x9xi32>
}

// -----

// The host loops over the blocks of boxes, and after each one reads back whether to continue.
// CHECK: graph.loop @[[BODY:[a-z0-9]*]]
// CHECK: func.func private @[[BODY]]
// CHECK: graph.dispatch @overlaps
// CHECK: graph.dispatch @choose
// CHECK: graph.dispatch @sweep
// CHECK: graph.read_size
func.func @main(%boxes: tensor<2x9000x4xf32>, %limits: tensor<2x9000xf32>, %most: tensor<i32>)
    -> tensor<2x9000xi1> {
  %0 = sort_scan.suppress %boxes beyond %limits keeping %most
      : (tensor<2x9000x4xf32>, tensor<2x9000xf32>, tensor<i32>) -> tensor<2x9000xi1>
  return %0 : tensor<2x9000xi1>
}
