// RUN: pumice-opt %s --split-input-file --verify-diagnostics

!t = tensor<1x8x1xf32>
func.func @main(%x: !t) -> !t {
  // expected-error @+1 {{combines by add, mul, max or min}}
  %0 = sort_scan.scan sub %x : (!t) -> !t
  return %0 : !t
}

// -----

!t = tensor<1x9xi32>
func.func @main(%x: tensor<1x8xi32>) -> !t {
  // expected-error @+1 {{at most its length}}
  %0, %1 = sort_scan.sort %x : (tensor<1x8xi32>) -> (!t, !t)
  return %0 : !t
}

// -----

func.func @main(%x: tensor<1x0xi32>) -> tensor<1x3xi32> {
  // expected-error @+1 {{that is not empty}}
  %0 = sort_scan.search %x : (tensor<1x0xi32>) -> tensor<1x3xi32>
  return %0 : tensor<1x3xi32>
}

// -----

!s = tensor<f32>
!y = tensor<1x3x1x1x2xf32>
func.func @main(%x: tensor<3x2xf32>, %r: tensor<1x2x2xf32>, %h: tensor<1x1x1x2xf32>) -> !y {
  // expected-error @+1 {{needs a cell that computes each state}}
  %0 = sort_scan.recur %x, %r from %h forward 1 {
  ^cell(%input: !s, %sum: !s, %last: !s, %time: !s):
    sort_scan.yield %sum, %last : !s, !s
  } : (tensor<3x2xf32>, tensor<1x2x2xf32>, tensor<1x1x1x2xf32>) -> !y
  return %0 : !y
}
