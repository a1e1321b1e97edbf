// RUN: pumice-opt %s --split-input-file --verify-diagnostics

func.func @main(%x: tensor<4xi32>) {
  // expected-error @+1 {{needs floating-point operands}}
  %0 = graph.map exp %x : (tensor<4xi32>) -> tensor<4xi32>
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs a coordinate for each axis}}
  %0 = graph.view %x at affine_map<(d0) -> (d0, 1)> : (tensor<4xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{needs operands of [..., m, k] and [..., k, n]}}
  %0 = graph.matmul %x, %x : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{which is no kernel}}
  %0 = graph.dispatch @missing(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%x: tensor<2x3xf32>, %y: tensor<2x4xf32>) {
  // expected-error @+1 {{needs operands that differ only along the axis}}
  %0 = graph.concat %x, %y along 0 : (tensor<2x3xf32>, tensor<2x4xf32>) -> tensor<4x3xf32>
  return
}
